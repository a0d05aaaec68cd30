package faucet

import (
	"cmp"
	"strings"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/dialect"
)

// endpoint starts a native block with what the web connectors share.
func (k *keys) endpoint(entry *setting.Value, kind, urlKey string) dialect.Block {
	k.need(urlKey)
	k.tuning("connect_timeout")
	native := typed(entry, kind).Set("url", k.text(urlKey))
	k.logIn(native)
	return native.Set("timeout", around("", k.numberOr("timeout", 30), "s"))
}

func (c sourceConfig) rest() source {
	c.tuning("name", "primary_keys", "schema", "schema_sample_size=100", "partition_concurrency", "request_concurrency")
	c.refuse("Give each its own matrix row.", "partitions", "requests")
	c.refuse(removeIt, "response_format=json", "csv_delimiter=44", "csv_has_headers=true", "csv_quote", "csv_null_values", "excel_sheet", "excel_header_row=0", "odata", "drop_key_prefixes",
		"decode", "async_job", "window", "discovery", "record_ancestors", "records_multi", "op_field", "persist_cursor=false", "trusted_hosts")
	native := c.endpoint(c.entry, "rest", "base_url")
	c.clientCertificate(native)
	if path := c.text("path"); strings.Trim(textOf(path), "/") != "" {
		native.Set("path", path)
	}
	method := c.text("method")
	if body := c.value("body"); method == nil || method.Text == "GET" {
		c.tuning("body")
	} else {
		native.Set("method", method).Set("body", body)
	}
	native.Set("query_params", c.queryParams()).Set("retries", c.numberOr("max_retries", 3)).Set("retry_wait", around("", c.numberOr("retry_backoff", 1), "s"))
	if pause := c.count("request_delay", 0); pause > 0 {
		native.Set("rate", dialect.Float(c.where("request_delay"), 1/float64(pause)))
	}
	for _, status := range c.texts("tolerated_http_errors") {
		if status.Text == "404" {
			native.Set("on_not_found", dialect.Text(status, "empty"))
		} else {
			c.differs(status, "this status fails the row; only 404 is taken for an empty page").Suggest("Remove it.")
		}
	}
	// null lifts the limit that a missing key has.
	if c.written("max_pages") == nil {
		native.Set("max_pages", dialect.Int(c.at, 100))
	}
	native.Set("pagination", c.restPages())
	return c.records(native, cmp.Or(c.text("records_path"), dialect.Text(c.at, "$")), c.restBind)
}

func (c sourceConfig) queryParams() *setting.Value {
	params := dialect.NewBlock(c.where("query_params"))
	params.Entries = append(params.Entries, entriesOf(c.mapping("query_params"))...)
	for _, entry := range entriesOf(c.mapping("query_params_multi")) {
		if single := params.Get(entry.Key); single != nil {
			entry.Value = dialect.List(entry.Value, append([]*setting.Value{single}, entry.Value.Items...)...)
		}
		params.Set(entry.Key, entry.Value)
	}
	return unlessEmpty(params)
}

func (c sourceConfig) graphQL() source {
	c.need("query")
	native := c.endpoint(c.entry, "rest", "endpoint")
	c.clientCertificate(native)
	body := dialect.NewBlock(c.at).Set("query", c.text("query")).Set("variables", cmp.Or(c.mapping("variables"), dialect.NewBlock(c.at).Value))
	native.SetText("method", "POST").Set("body", body.Value).Set("pagination", c.graphQLPages())
	return c.records(native, cmp.Or(c.text("records_path"), dialect.Text(c.at, "$.data")), func(k *keys, native dialect.Block) {
		k.need("variable")
		native.SetText("cursor_in", "body").Set("cursor_param", around("variables.", k.bodyField("variable"), ""))
	})
}

// records translates how records are found and which are new. bind says where the bookmark goes in a request.
func (c sourceConfig) records(native dialect.Block, path *setting.Value, bind func(*keys, dialect.Block)) source {
	c.tuning("state_key", "retry_on_response", "replication_key_ordered")
	c.refuse("Remove it. A record without the key fails the row.", "on_missing_key=fail")
	native.Set("records", path).Set("records_optional", dialect.Bool(c.at, true)).Set("max_pages", c.number("max_pages"))
	read := source{native: native.Value}
	if !c.incremental() {
		c.tuning("replication_key", "start_replication_value", "replication_bind")
		return read
	}
	c.need("replication_key")
	key, start, binding := c.word("replication_key"), c.text("start_replication_value"), c.value("replication_bind")
	if key == nil {
		return read
	}
	steps := pathOf(key.Text)
	if strings.HasPrefix(key.Text, "/") {
		steps = pointerSteps(key.Text)
	}
	if steps == nil {
		steps = []string{key.Text}
	}
	if read.resumes = c.stateful || (binding != nil && start != nil); start != nil {
		// faucet passes over the records at the start too, and a native read only over those below it.
		cell := cellOf(steps...)
		operator := ">"
		if read.resumes {
			operator = "!="
		}
		read.steps = []*setting.Value{filterStep(start, cell+" == nil || "+c.compared(cell, operator, start))}
	}
	if !read.resumes {
		c.differs(c.where("replication_method"), "without state, each run fetches every page again, as in faucet").Suggest("Add a state block to keep a position.")
		return read
	} else if !c.stateful {
		c.differs(binding, "with replication_bind a position is kept, although the file has no state").Suggest("Add a state block, which says so, or send the start in query_params.")
	}
	if len(steps) > 1 {
		key = dialect.Text(key, "$['"+strings.Join(steps, "']['")+"']")
	}
	if native.SetText("read", "incremental").Set("cursor", key).Set("cursor_start", start); binding != nil {
		k := c.open(binding)
		bind(k, native)
		k.refuse(removeIt, "value_type=string")
		if template := k.text("template"); template != nil && template.Text != "${bookmark}" {
			native.Set("cursor_text", dialect.Text(template, strings.ReplaceAll(template.Text, "${bookmark}", "{cursor}")))
		}
		native.Set("cursor_format", k.text("format"))
	}
	return read
}

func (c sourceConfig) incremental() bool {
	switch method := c.value("replication_method"); {
	case method == nil:
		return false
	case isScalar(method):
		return strings.EqualFold(c.pick("replication_method", "FullTable", "Incremental", "full_table", "incremental"), "incremental")
	}
	return c.block("replication_method").variant([]string{"FullTable", "Incremental"}) == "Incremental"
}

func (sourceConfig) restBind(k *keys, native dialect.Block) {
	into := k.choice("into", "query", "header", "body", "path")
	if into == "path" {
		k.unsupported(k.where("into"), "the bookmark cannot go into the path").Suggest("Remove replication_bind: every page is then fetched, and the old records are dropped.")
	}
	name := k.text("name")
	if into == "body" {
		name = cmp.Or(k.bodyField("path"), k.bodyField("name"))
	}
	if name == nil {
		k.need("name")
	}
	native.SetText("cursor_in", into).Set("cursor_param", name)
}

func (c sinkConfig) http() dialect.Block {
	native := c.endpoint(c.entry, "http", "url").Set("method", c.text("method")).Set("retries", c.numberOr("max_retries", 0))
	if c.value("batch_mode") == nil || c.block("batch_mode").variant([]string{"Individual", "Array"}) != "Array" {
		c.tuning("batch_size=1000")
		return native.Set("concurrency", dialect.Int(c.where("concurrency"), min(max(c.count("concurrency", 10), 1), maxConcurrency)))
	}
	c.tuning("concurrency=10")
	size := cmp.Or(c.count("batch_size", 0), 1000)
	if size == 1 {
		c.unsupported(c.where("batch_size"), "an array of one record cannot be sent").Suggest("Raise batch_size, or use the batch_mode Individual.")
	}
	return native.Set("batch_size", dialect.Int(c.where("batch_size"), size))
}

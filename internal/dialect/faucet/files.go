package faucet

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/dialect"
)

const blanksType = "blanks"

// format gives the native name, or "" for one that goes by the extension.
func (k *keys) format(name, usual string) string {
	format := k.choice(name, usual, "auto", "json_lines", "json_array", "csv", "parquet", "xlsx", "xml", "avro", "orc", "raw_text")
	native, known := map[string]string{"auto": "", "json_lines": "jsonl", "json_array": "json", "csv": "csv", "parquet": "parquet", "xlsx": "xlsx"}[format]
	if !known {
		k.unsupported(k.where(name), "the format %s is not supported", format).Suggest("Use json_lines, json_array, csv or parquet.")
	}
	return native
}

// extensionOf passes over that of a compression.
func extensionOf(name string) string {
	return strings.ToLower(path.Ext(strings.TrimSuffix(strings.TrimSuffix(name, ".gz"), ".zst")))
}

// coding sets a native block's format and compression.
func (k *keys) coding(native dialect.Block, format string) {
	if format != "" {
		native.SetText("format", format)
	}
	if compression := k.choice("compression", "auto", "none", "gzip", "zstd"); compression != "auto" {
		native.Set("compression", k.value("compression"))
	}
	k.tuning("batch_size=1000")
	k.refuse(removeIt, "encryption", "xml", "avro", "orc")
}

// delimiter is a byte's number in the csv connectors, and a character in a csv block.
func (k *keys) delimiter() *setting.Value {
	v := k.text("delimiter")
	if v != nil && v.Shape == setting.Number {
		return dialect.Text(v, string(rune(k.count("delimiter", ','))))
	}
	return cmp.Or(v, dialect.Text(k.at, ","))
}

func (k *keys) usualQuote() {
	if quote := k.text("quote"); quote != nil && quote.Text != "34" && quote.Text != `"` {
		k.unsupported(quote, "only the double quote can quote a cell").Suggest("Remove quote, if the file has no cell that is quoted in that way.")
	}
}

// readCSV keeps every cell as text, and guesses nothing about the file.
func (k *keys) readCSV(native dialect.Block) (steps []*setting.Value) {
	k.usualQuote()
	k.unusual([]string{"flexible=false"}, func(_ string, v *setting.Value) {
		k.unsupported(v, "a row with too many or too few cells is never reshaped").Suggest("Remove flexible. With a dlq, such rows become dead letters.")
	})
	k.tuning("on_unknown_field=widen")
	native.Set("delimiter", k.delimiter()).Set("infer", dialect.Bool(k.at, false)).Set("skip_rows", dialect.Int(k.at, 0)).Set("keep_empty_rows", dialect.Bool(k.at, true))
	nulls := k.texts("null_values")
	if len(nulls) == 0 {
		steps = append(steps, typed(k.at, blanksType).Value)
	} else if !slices.ContainsFunc(nulls, func(v *setting.Value) bool { return v.Text == "" }) {
		k.unsupported(k.where("null_values"), "with null_values, an empty cell is NULL too").Suggest(`Add "" to the list.`)
	}
	if native.Set("null_values", listOf(k.where("null_values"), nulls)); !k.flag("has_headers", true) {
		at := k.where("has_headers")
		native.Set("header", at)
		steps = append(steps, typed(at, "rename_matching").SetText("pattern", `^column_\d+$`).SetText("with", "column_{position}").Value)
	}
	return steps
}

func projection(k *keys) []*setting.Value {
	if columns := listOf(k.where("columns"), k.texts("columns")); columns != nil {
		return []*setting.Value{typed(columns, "select").Set("columns", columns).Value}
	}
	return nil
}

// readFiles translates the blocks for each format, which the file and s3 sources share.
func (c sourceConfig) readFiles(native dialect.Block, format string) source {
	c.coding(native, format)
	c.tuning("concurrency", "max_object_bytes", "max_decoded_bytes")
	kind := "." + format
	if format == "" {
		kind = extensionOf(textOf(native.Get("path")))
	}
	read := source{native: native.Value}
	switch c.asked = append(c.asked, "csv", "excel", "parquet"); kind {
	case ".jsonl", ".ndjson", ".json":
	case ".parquet":
		read.steps = projection(c.block("parquet"))
	case ".xlsx":
		excel := c.block("excel")
		native.Set("sheet", excel.text("sheet")).Set("skip_rows", excel.numberOr("header_row", 0))
	default:
		// The settings for CSV do nothing to the other formats that the files may turn out to have.
		if read.steps = c.block("csv").readCSV(native); kind != ".csv" {
			c.refuse("Set format.", "excel", "parquet")
		}
	}
	return read
}

func (c sourceConfig) csv() source {
	c.need("path")
	native := typed(c.entry, "file").Set("path", c.text("path"))
	c.coding(native, "csv")
	return source{native: native.Value, steps: c.readCSV(native)}
}

func (c sourceConfig) file() source {
	c.need("path")
	c.refuse(removeIt, "max_files", "strict=false", "headers")
	c.tuning("http_retries=3", "http_connect_timeout_secs=30", "http_read_timeout_secs=300")
	name, format := c.text("path"), c.format("format", "auto")
	text := textOf(name)
	if scheme, _, isURL := strings.Cut(strings.ToLower(text), "://"); isURL && strings.HasPrefix(scheme, "http") {
		c.unsupported(name, "a file cannot be read from a URL").Suggest("Download it first, or read JSON with the rest source.")
	}
	// A native folder is read with its subfolders.
	if !c.flag("recursive", false) && name != nil && !strings.ContainsAny(text, "*?[") {
		switch last := path.Base(tokens().ReplaceAllString(text, "$$")); {
		case strings.HasSuffix(text, "/"):
			name = around("", name, "*")
		case path.Ext(last) != "":
		case format == "" && !strings.Contains(last, "$"):
			name = around("", name, "/*")
		default:
			c.differs(name, "if this is a folder, its subfolders are read too").Suggest("End a folder's path with /.")
		}
	}
	native := typed(c.entry, "file").Set("path", name)
	read := c.readFiles(native, format)
	if c.value("incremental") == nil {
		c.refuse(removeIt, "stable_for_secs=0")
		return read
	}
	incremental := c.block("incremental")
	incremental.need("by")
	if read.resumes = true; incremental.choice("by", "name", "mtime") == "mtime" {
		native.SetText("on_replace", "read")
	}
	c.differs(incremental.at, "a file is new if its name is, and of one that has grown only the new rows are read").Suggest("Nothing, unless files arrive out of order or grow.")
	native.SetText("read", "incremental").Set("settle", around("", c.numberOr("stable_for_secs", 0), "s"))
	return read
}

func (c sourceConfig) parquet() source {
	c.need("source")
	c.tuning("batch_size=1000", "concurrency")
	k, native := c.block("source"), typed(c.entry, "file")
	switch kind := k.variant([]string{"local_path", "glob", "s3"}); kind {
	case "local_path", "glob":
		key := map[string]string{"local_path": "path", "glob": "pattern"}[kind]
		k.need(key)
		native.Set("path", k.text(key))
	case "s3":
		native = k.bucket(c.entry)
		native.Set("path", cmp.Or(k.text("key"), k.objectsUnder()))
	}
	return source{native: native.SetText("format", "parquet").Value, steps: projection(c.keys)}
}

// writeFile sets the mode of a sink whose file faucet adds to, or else replaces on each run.
func (c sinkConfig) writeFile(native dialect.Block, appends bool) dialect.Block {
	key := "write"
	if c.template {
		key = "full_write"
	}
	switch {
	case appends || c.copies:
		native.SetText(key, "append")
	case c.resumes:
		c.differs(c.at, "after a read that keeps a position, a run adds its rows to the file, where faucet would leave only the new ones").Suggest("Have the sink append, which says so.")
	default:
		native.SetText(key, "overwrite").Set("allow_empty", dialect.Bool(c.at, true))
	}
	return native
}

func (k *keys) writeCSV(native dialect.Block, headerKey string) {
	k.usualQuote()
	if k.choice("on_unknown_field", "widen", "warn", "error") == "error" {
		k.unsupported(k.where("on_unknown_field"), "a field that turns up late becomes a new column").Suggest("Fix the columns with a select transform.")
	}
	k.tuning("on_unknown_field=widen", "flexible", "null_values")
	native.Set("delimiter", k.delimiter()).Set("header", k.text(headerKey)).SetText("formulas", "keep")
}

// writeFiles translates the blocks for each format, which the file and s3 sinks share.
func (c sinkConfig) writeFiles(native dialect.Block, format string) {
	c.coding(native, format)
	c.tuning("max_records_per_file", "max_rows_per_file", "max_bytes_per_file")
	c.refuse("Use csv or parquet.", "excel")
	c.block("json_lines").tuning("pretty=false")
	parquet := c.block("parquet")
	parquet.tuning("compression", "row_group_size")
	parquet.refuse("Remove it, and fix the columns with select and cast.", "schema")
	if c.value("csv") != nil || format == "csv" || (format == "" && extensionOf(textOf(native.Get("path"))) == ".csv") {
		c.block("csv").writeCSV(native, "has_headers")
	}
}

// appends reads what is to become of a file that exists. mode is the older name of if_exists.
func (c sinkConfig) appends() bool {
	key := "if_exists"
	if c.value(key) == nil && c.value("mode") != nil {
		key = "mode"
	}
	existing := c.choice(key, "replace", "overwrite", "append", "error", "error_if_exists")
	if strings.HasPrefix(existing, "error") {
		c.unsupported(c.where(key), "%s cannot be %s", key, existing).Suggest("Use append, or put ${now.unix} into the path.")
	}
	return c.choice("write_mode", "append", "overwrite") == "append" && existing == "append"
}

func (c sinkConfig) jsonl() dialect.Block {
	c.need("path")
	c.tuning("pretty=false")
	native := typed(c.entry, "file").Set("path", c.text("path"))
	c.coding(native, "jsonl")
	return c.writeFile(native, c.flag("append", false))
}

func (c sinkConfig) csv() dialect.Block {
	c.need("path")
	native := typed(c.entry, "file").Set("path", c.text("path"))
	c.coding(native, "csv")
	c.writeCSV(native, "write_headers")
	return c.writeFile(native, c.flag("append", false))
}

// firstPart is what faucet calls the first of a sink's files, which here gets all the rows.
const firstPart = "00001"

func (c sinkConfig) file() dialect.Block {
	c.need("path")
	c.tuning("create_dirs=true")
	name, format := c.text("path"), c.format("format", "auto")
	if strings.HasSuffix(textOf(name), "/") {
		c.need("format")
		name = around("", name, "part-"+firstPart+"."+format)
	} else if name != nil {
		name = dialect.Text(name, strings.Replace(name.Text, "{part}", firstPart, 1))
	}
	native := typed(c.entry, "file").Set("path", name)
	c.writeFiles(native, format)
	return c.writeFile(native, c.appends())
}

func (c sinkConfig) parquet() dialect.Block {
	c.need("destination")
	c.tuning("schema", "compression", "row_group_size", "max_rows_per_file", "max_bytes_per_file", "batch_size=1000")
	k := c.block("destination")
	if k.variant([]string{"local_path", "s3"}) == "s3" {
		k.tuning("allow_http")
		return k.bucket(c.entry).Set("path", k.newObjects(".parquet")).SetText("write", "append")
	}
	k.need("path")
	name := k.text("path")
	// In a folder, each of faucet's runs adds a file.
	inFolder := name != nil && !strings.HasSuffix(name.Text, ".parquet")
	if inFolder {
		k.fixed("the end of path", dialect.Text(name, name.Text[strings.LastIndexByte(name.Text, '/')+1:]))
		name = dialect.Text(name, strings.TrimSuffix(name.Text, "/")+"/part-"+firstPart+".parquet")
	}
	return c.writeFile(typed(c.entry, "file").Set("path", name), inFolder)
}

func (c sinkConfig) stdout() dialect.Block {
	c.tuning("flush_per_record=false", "batch_size=1000")
	c.refuse("Use penstock preview for the first rows, or a file sink.", "max_records", "destination=stdout")
	switch format := c.choice("format", "json_lines", "pretty_json", "csv", "tsv"); format {
	case "pretty_json":
		c.tuning("format")
	case "csv", "tsv":
		c.unsupported(c.where("format"), "%s with sorted columns and no header is not supported", format).Suggest("Use json_lines, or a csv sink.")
	}
	return typed(c.entry, "file").SetText("path", "-")
}

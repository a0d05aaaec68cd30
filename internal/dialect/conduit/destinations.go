package conduit

import (
	"math"
	"path"
	"slices"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/dialect"
)

// outlet is a native sink, and the steps that make its rows of records.
type outlet struct {
	*connector
	sink   dialect.Block
	finish []dialect.Block
}

// outlet is nil for a plugin that is not known.
func (c *connector) outlet(arrivals []arrival) *outlet {
	switch c.plugin {
	case "file":
		return c.fileOutlet()
	case "log":
		return c.logOutlet()
	case "postgres":
		return c.postgresOutlet(arrivals)
	case "kafka":
		return c.kafkaOutlet(arrivals)
	case "s3":
		return c.s3Outlet()
	}
	c.refusePlugin("destination", "file", "kafka", "log", "postgres", "s3")
	return nil
}

// warnOfRecords names what differs for records on their way to or from PostgreSQL. Shared says that one step wraps those of all sources.
func (o *outlet) warnOfRecords(feeds []*feed, shared bool) {
	reads := func(plugin string) bool {
		return slices.ContainsFunc(feeds, func(f *feed) bool { return f.plugin == plugin })
	}
	if o.plugin == "postgres" && o.sink.Get("write").Text == "upsert" && reads("kafka") {
		o.differs("a message without a key is upserted by the table's primary key, which it must hold, where Conduit inserts it").
			Suggest("For a topic without keys, add a field.exclude processor for .Key, and its rows are appended.")
	}
	if !reads("postgres") {
		return
	}
	if o.plugin == "postgres" {
		o.differs("the rows pass through JSON on their way here, so a table that is created takes its types from their values, and bytea is refused").
			Suggest("Create the tables first. Rows keep their types if all sources are postgres and the processors only filter, or edit members of .Payload.After.")
	} else {
		o.differs("an update from PostgreSQL has no payload.before, even under REPLICA IDENTITY FULL, and a new key is a delete and a create").
			Suggest("Check that what reads these records does not need an update's old values.")
	}
	if shared && len(feeds) > 1 {
		o.differs("conduit.source.connector.id is that of the first source in all records").Suggest("Give this destination a pipeline of its own.")
	}
}

// formatted returns the text that sdk.record.format makes of a record, unless that is the record's JSON.
func (c *connector) formatted(keys destinationSDK) *value {
	c.settings.checkDestinationSDK()
	options := c.settings.at("sdk.record.format.options")
	switch keys.Format {
	case "debezium/json":
		c.settings.at("sdk.record.format").unsupported("records cannot be written as debezium/json").
			Suggest("Use opencdc/json or template. For Kafka, a native file's sink has format: debezium.")
	case "template":
		if keys.Options == "" {
			options.fail(fault.FieldRequired, "the format template needs sdk.record.format.options").Suggest("Add one, such as '{{ toJson .Payload.After }}'.")
		}
		return options.compile(options.template(keys.Options), &scope{strict: true}, (*scope).text)
	default:
		options.unused("opencdc/json has no options")
	}
	return nil
}

// ownFormat is formatted for a destination that in Conduit has no use for it.
func (c *connector) ownFormat() {
	c.settings.checkDestinationSDK()
	c.settings.at("sdk.record.format").unused("as in Conduit, this destination has a format of its own", "opencdc/json")
	c.settings.at("sdk.record.format.options").unused("as in Conduit, this destination has a format of its own")
}

// assign takes columns' names and expressions in turn.
func (n node) assign(columns ...string) dialect.Block {
	block := n.block()
	for i := 0; i < len(columns); i += 2 {
		block.SetText(columns[i], columns[i+1])
	}
	return n.typed("set").Set("columns", block.Value)
}

func (n node) keep(columns ...string) dialect.Block {
	return n.typed("select").Set("columns", n.list(columns...))
}

// whole makes the column _value of an expression, and keeps only that and the others.
func (c *connector) whole(code string, others ...string) []dialect.Block {
	at := c.settings.at("sdk.record.format.options")
	check := at.typed("check").SetText("that", "_value != nil").SetText("message", "the record lacks a field that the format's template has")
	return []dialect.Block{at.assign("_value", code), check, at.keep(append(others, "_value")...)}
}

type fileDestinationKeys struct {
	destinationSDK
	Path string `json:"path" required:"true" example:"./example.out"`
}

func (c *connector) fileOutlet() *outlet {
	keys := decode[fileDestinationKeys](c.settings, "sdk.record.format")
	o := &outlet{connector: c, sink: c.typed("file").Set("path", c.settings.at("path").copy()).SetText("format", "jsonl").SetText("compression", "none").SetText("write", "append")}
	if keys.Path == "/dev/stdout" {
		o.sink.Set("path", c.settings.at("path").text("-"))
	}
	if text := c.formatted(keys.destinationSDK); text != nil {
		o.sink, o.finish = o.sink.SetText("format", "text"), c.whole(text.code)
	}
	return o
}

type logKeys struct {
	destinationSDK
	Level   string `json:"level" enum:"trace,debug,info,warn,error,TRACE,DEBUG,INFO,WARN,ERROR"`
	Message string `json:"message"`
}

func (c *connector) logOutlet() *outlet {
	keys := decode[logKeys](c.settings, "sdk.record.format")
	c.settings.at("level").unused("records are shown on stderr at any level", "info", "warn", "error", "INFO", "WARN", "ERROR")
	o := &outlet{connector: c, sink: c.typed("log").Set("message", c.settings.at("message").copy()).Set("limit", c.count(math.MaxInt64))}
	if text := c.formatted(keys.destinationSDK); text != nil {
		o.finish = c.whole(text.code)
	}
	return o
}

type postgresDestinationKeys struct {
	destinationSDK
	URL   string `json:"url" required:"true" secret:"true" example:"$DATABASE_URL"`
	Table string `json:"table"`
	Key   string `json:"key"`
}

func (c *connector) postgresOutlet(arrivals []arrival) *outlet {
	keys, table := decode[postgresDestinationKeys](c.settings), c.settings.at("table")
	c.ownFormat()
	c.settings.at("key").unused("rows are matched by all the members of their records' keys")
	write, unwrap := "upsert", c.typed("opencdc_unwrap")
	if !slices.ContainsFunc(arrivals, func(a arrival) bool { return a.keyed }) {
		write, unwrap = "append", unwrap.SetText("as", "rows")
	}
	// Conduit alters no table.
	sink := c.typed("postgres").Set("url", c.settings.at("url").copy()).Set("table", table.text(table.target(keys.Table, arrivals))).SetText("write", write).SetText("on_drift", "fail")
	return &outlet{c, sink, []dialect.Block{unwrap}}
}

type kafkaDestinationKeys struct {
	destinationSDK
	kafkaKeys
	Topic       string `json:"topic"`
	Acks        string `json:"acks" enum:"none,one,all"`
	Compression string `json:"compression" enum:"none,gzip,snappy,lz4,zstd"`
	BatchBytes  int64  `json:"batchBytes" min:"1"`
	Timeout     string `json:"deliveryTimeout"`
}

func (c *connector) kafkaOutlet(arrivals []arrival) *outlet {
	keys, at := decode[kafkaDestinationKeys](c.settings, "sdk.record.format", "saslMechanism"), c.settings.at
	at("acks").unused("messages are written in transactions, which all replicas acknowledge", "all")
	at("deliveryTimeout").unused("a commit that fails is tried again", "0", "0s")
	sink := c.kafka(keys.kafkaKeys).Set("topic", at("topic").text(at("topic").target(keys.Topic, arrivals))).SetText("write", "append")
	o := &outlet{c, c.copySettings(sink, "compression", "compression", "batchBytes", "max_message_bytes"), []dialect.Block{c.assign("_key", base64Of("key"))}}
	// Bytes travel as base64, since they need not be text.
	cast := c.block().SetText("_key", "bytes")
	if text := c.formatted(keys.destinationSDK); text != nil && text.base64 != "" {
		o.finish, cast = append(o.finish, c.whole(text.base64, "_key")...), cast.SetText("_value", "bytes")
		sink.SetText("format", "raw")
	} else if text != nil {
		o.finish = append(o.finish, c.whole(text.code, "_key")...)
		sink.SetText("format", "text")
	}
	o.finish = append(o.finish, c.typed("cast").Set("columns", cast.Value))
	return o
}

type s3DestinationKeys struct {
	destinationSDK
	s3Keys
	Format string `json:"format" required:"true" enum:"json,parquet"`
}

func (c *connector) s3Outlet() *outlet {
	keys := decode[s3DestinationKeys](c.settings, "format")
	c.ownFormat()
	sink := c.s3().Set("path", c.settings.at("prefix").text(directives(path.Join(keys.Prefix, "*."+keys.Format)))).SetText("write", "append").Set("allow_drained", c.yes())
	position, payload, key := "fromBase64(string(position))", bytesOf("payload.after").code, bytesOf("key").code
	if keys.Format == "json" {
		return &outlet{c, sink.SetText("format", "jsonl"), []dialect.Block{
			c.assign("Operation", "operation", "Position", position, "Payload", payload, "Key", key, "Metadata", "metadata"), c.keep("Operation", "Position", "Payload", "Key", "Metadata")}}
	}
	if keys.Format == "parquet" {
		c.settings.at("format").differs("in Parquet the metadata is a JSON column, not a map").Suggest("Have its readers parse it.")
	}
	return &outlet{c, sink, []dialect.Block{c.assign("position", position, "payload", payload, "key", key), c.keep("operation", "position", "payload", "key", "metadata")}}
}

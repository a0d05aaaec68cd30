package kafka

import "github.com/penstock-io/penstock/fault"

// valueFormat is what a message's value holds.
type valueFormat string

const (
	jsonValues         valueFormat = "json"
	textValues         valueFormat = "text"
	rawValues          valueFormat = "raw"
	avroValues         valueFormat = "avro"
	connectValues      valueFormat = "connect"
	debeziumValues     valueFormat = "debezium"
	debeziumAvroValues valueFormat = "debezium_avro"
)

func (valueFormat) Choices() []string {
	return []string{"json", "text", "raw", "avro", "connect", "debezium", "debezium_avro"}
}

func (f valueFormat) debezium() bool { return f == debeziumValues || f == debeziumAvroValues }
func (f valueFormat) avro() bool     { return f == avroValues || f == debeziumAvroValues }
func (f valueFormat) opaque() bool   { return f == textValues || f == rawValues }
func (f valueFormat) typed() bool    { return f != jsonValues && !f.opaque() }

// keyFormat is what a message's key holds.
type keyFormat string

const (
	stringKeys keyFormat = "string"
	bytesKeys  keyFormat = "bytes"
	jsonKeys   keyFormat = "json"
	avroKeys   keyFormat = "avro"
)

func (keyFormat) Choices() []string { return []string{"string", "bytes", "json", "avro"} }

// The columns that hold the parts of a message, at both ends.
const (
	keyColumn     = "_key"
	valueColumn   = "_value"
	headersColumn = "_headers"
)

func (s *site) checkRegistry(values valueFormat, keys keyFormat, findings *fault.List) {
	if (values.avro() || keys == avroKeys) && s.Registry == "" {
		*findings = append(*findings, fault.New(fault.FieldRequired, "Avro needs a schema registry").At("schema_registry").Suggest("Add schema_registry, with its URL."))
	}
}

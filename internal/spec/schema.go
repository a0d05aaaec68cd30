package spec

import (
	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
)

// Schema returns the JSON Schema of a pipeline file.
func Schema(catalog *connector.Catalog) *setting.Schema {
	schema := DocumentFields().Schema()
	schema.Dialect, schema.Title = "https://json-schema.org/draft/2020-12/schema", "Penstock pipeline"
	member := func(name string) *setting.Schema {
		found, _ := schema.Properties.Get(name)
		return found
	}
	member("source").AnyOf = append(choices(catalog.Sources), connectionSchema())
	member("sink").AnyOf = append(choices(catalog.Sinks), connectionSchema())
	member("schedule").AnyOf = []*setting.Schema{{Type: "string"}, ScheduleFields().Schema()}
	copies, _ := member("dlq").Properties.Get("sink")
	copies.AnyOf = member("sink").AnyOf
	member("transforms").Items.AnyOf = choices(catalog.Transforms, StepFields().Fields...)
	// An entry's settings are those of source or sink, which are not spelt out again.
	for key, fields := range map[string]*setting.Field{"sources": SourceFields(), "sinks": SinkFields()} {
		member(key).Items = fields.Schema()
		member(key).Items.Additional = nil
	}
	for i := range member("streams").Items.Properties {
		if property := &member("streams").Items.Properties[i]; property.Value.Type == "array" {
			allowText(&property.Value)
		}
	}
	for _, keys := range [][]string{{"source", "sink"}, {"source", "sinks"}, {"sources", "sink"}, {"sources", "sinks"}, {"streams", "sink"}, {"kind"}} {
		schema.AnyOf = append(schema.AnyOf, &setting.Schema{Required: keys})
	}
	return schema
}

// connectionSchema leaves the other keys open, since they depend on the connection's type.
func connectionSchema() *setting.Schema {
	name := &setting.Schema{Type: "string", Description: "A connection that the operator named in " + OperatorFile + "."}
	return &setting.Schema{Title: connectionKey, Type: "object", Properties: setting.Pairs[*setting.Schema]{{Key: connectionKey, Value: name}}, Required: []string{connectionKey}}
}

func choices[T any](definitions []connector.Definition[T], shared ...setting.Field) []*setting.Schema {
	var schemas []*setting.Schema
	for _, definition := range definitions {
		schema := BlockSchema(definition.Info, definition.Settings(), shared...)
		for i := range schema.Properties[1:] {
			allowText(&schema.Properties[i+1].Value)
		}
		schema.Required = append([]string{"type"}, schema.Required...)
		schemas = append(schemas, schema)
	}
	return schemas
}

// allowText adds what a file may write in place of a value: a directive, or one item for a list.
func allowText(slot **setting.Schema) {
	schema := *slot
	var text *setting.Schema
	switch {
	case schema.Type == "array" && schema.Items.Type == "string":
		text = &setting.Schema{Type: "string"}
	case schema.Type == "integer" || schema.Type == "number" || schema.Type == "boolean" || schema.Enum != nil:
		text = &setting.Schema{Type: "string", Pattern: `\$\{`}
	default:
		return
	}
	*slot = &setting.Schema{Description: schema.Description, AnyOf: []*setting.Schema{schema, text}}
	schema.Description = ""
}

// BlockSchema returns the JSON Schema of one connector's or transform's block.
func BlockSchema(info connector.Info, settings *setting.Field, shared ...setting.Field) *setting.Schema {
	block := setting.Field{Kind: setting.KindObject, Doc: info.Description}
	block.Fields = append(block.Fields, setting.Field{Name: "type", Kind: setting.KindString, Choices: []string{info.Name}})
	block.Fields = append(append(block.Fields, settings.Fields...), shared...)
	schema := block.Schema()
	schema.Title = info.Name
	return schema
}

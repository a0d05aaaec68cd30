package wire

import (
	"fmt"

	"github.com/penstock-io/penstock/record"
)

// ColumnType travels by its name.
type ColumnType record.Type

// MarshalText gives the name.
func (t ColumnType) MarshalText() ([]byte, error) { return []byte(record.Type(t).String()), nil }

// UnmarshalText refuses an unknown one.
func (t *ColumnType) UnmarshalText(name []byte) error {
	kind, known := record.TypeNamed(string(name))
	if *t = ColumnType(kind); !known {
		return fmt.Errorf("there is no type %q", name)
	}
	return nil
}

// Field is a record.Field.
type Field struct {
	Name      string     `json:"name"`
	Type      ColumnType `json:"type"`
	Precision int        `json:"precision,omitempty"`
	Scale     int        `json:"scale,omitempty"`
	Untyped   bool       `json:"untyped,omitempty"`
	Mixed     bool       `json:"mixed,omitempty"`
	Raw       bool       `json:"raw,omitempty"`
	Native    native     `json:"native,omitzero"`
}

type native struct {
	System string `json:"system"`
	Name   string `json:"name"`
	Detail string `json:"detail,omitempty"`
}

// Schema is a record.Schema.
type Schema struct {
	Fields []Field  `json:"fields"`
	Key    []string `json:"key,omitempty"`
	Open   bool     `json:"open,omitempty"`
	LogKey []string `json:"log_key,omitempty"`
}

// SchemaOf spells one.
func SchemaOf(s *record.Schema) Schema {
	spelt := Schema{Fields: make([]Field, len(s.Fields)), Key: s.Key, Open: s.Open, LogKey: s.LogKey}
	for i, f := range s.Fields {
		spelt.Fields[i] = Field{f.Name, ColumnType(f.Type), f.Precision, f.Scale, f.Untyped, f.Mixed, f.Raw, native(f.Native)}
	}
	return spelt
}

// Record returns a Violation for one that cannot be.
func (s Schema) Record() (*record.Schema, error) {
	fields := make([]record.Field, len(s.Fields))
	for i, f := range s.Fields {
		fields[i] = record.Field{Name: f.Name, Type: record.Type(f.Type), Precision: f.Precision, Scale: f.Scale, Untyped: f.Untyped, Mixed: f.Mixed, Raw: f.Raw, Native: record.Native(f.Native)}
		if ((f.Untyped || f.Raw) && fields[i].Type != record.String) || (f.Mixed && fields[i].Type != record.JSON) || f.Precision < 0 {
			return nil, Violate("a column %q with marks that do not suit its type", f.Name)
		}
	}
	schema, err := record.NewSchema(fields, s.Key...)
	if err != nil {
		return nil, Violate("a schema in which %v", err)
	}
	schema.Open, schema.LogKey = s.Open, s.LogKey
	return schema, nil
}

// Object is a record.Object.
type Object struct {
	Name      string   `json:"name"`
	Aliases   []string `json:"aliases,omitempty"`
	Qualified bool     `json:"qualified,omitempty"`
	Kin       []string `json:"kin,omitempty"`
	Derived   bool     `json:"derived,omitempty"`
	Sparse    bool     `json:"sparse,omitempty"`
	Versioned bool     `json:"versioned,omitempty"`
}

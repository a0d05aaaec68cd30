package connect

import (
	"encoding/json"
	"strconv"
	"strings"
)

type avroSchema struct {
	Type        string            `json:"type"`
	Name        string            `json:"name,omitempty"`
	Fields      *[]avroField      `json:"fields,omitempty"`
	LogicalType string            `json:"logicalType,omitempty"`
	Precision   int               `json:"precision,omitempty"`
	Scale       int               `json:"scale,omitempty"`
	ConnectName string            `json:"connect.name,omitempty"`
	Parameters  map[string]string `json:"connect.parameters,omitempty"`
}

type avroField struct {
	Name    string          `json:"name"`
	Type    any             `json:"type"`
	Default json.RawMessage `json:"default,omitempty"`
	Column  *string         `json:"penstock.name,omitempty"`
}

// AvroSchema spells a type that is made of structs and of what TypeOf gives. What is optional has a default,
// so that a registry takes a schema with a column more or fewer.
func (t *Type) AvroSchema() string {
	text, _ := json.Marshal(t.avroSchema(map[*Type]bool{})) // it has only text and lists
	return string(text)
}

func (t *Type) avroSchema(defined map[*Type]bool) any {
	s := avroSchema{Type: string(t.Kind)}
	switch t.Kind {
	case Int32:
		s.Type = "int"
	case Int64:
		s.Type = "long"
	case Struct:
		return t.avroRecord(defined)
	default:
	}
	if strings.Contains(t.Name, ".") {
		s.ConnectName, s.Parameters = t.Name, t.parameters()
	} else if s.LogicalType = t.Name; t.Name == "" {
		return s.Type
	}
	if t.Kind == Bytes {
		s.LogicalType, s.Precision, s.Scale = "decimal", t.Precision, t.Scale
	}
	return s
}

func (t *Type) avroRecord(defined map[*Type]bool) any {
	parts := strings.Split(t.Name, ".")
	for i, part := range parts {
		parts[i] = avroName(part)
	}
	name := strings.Join(parts, ".")
	if defined[t] {
		return name
	}
	defined[t] = true
	fields, taken := []avroField{}, map[string]bool{}
	for _, member := range t.Members {
		taken[member.Name] = true
	}
	for _, member := range t.Members {
		field := avroField{Name: avroName(member.Name), Type: member.avroSchema(defined)}
		if field.Name != member.Name {
			for n := 2; taken[field.Name]; n++ {
				field.Name = avroName(member.Name) + "_" + strconv.Itoa(n)
			}
			field.Column, taken[field.Name] = &member.Name, true
		}
		if member.Type.Name == untyped && !member.Required {
			field.Type, field.Default = "null", json.RawMessage("null") // which any later type can read
		} else if !member.Required {
			field.Type, field.Default = []any{"null", field.Type}, json.RawMessage("null")
		}
		fields = append(fields, field)
	}
	return avroSchema{Type: "record", Name: name, Fields: &fields}
}

// avroName has only letters, digits and underscores, and no digit first.
func avroName(name string) string {
	name = strings.Map(func(r rune) rune {
		if (r >= 'a' && r <= 'z') || (r >= 'A' && r <= 'Z') || (r >= '0' && r <= '9') {
			return r
		}
		return '_'
	}, name)
	if name == "" || name[0] <= '9' {
		return "_" + name
	}
	return name
}

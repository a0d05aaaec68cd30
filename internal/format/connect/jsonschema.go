package connect

import (
	"cmp"
	"encoding/json"
	"strconv"

	"github.com/penstock-io/penstock/fault"
)

// jsonSchema is a type as JsonConverter spells it.
type jsonSchema struct {
	Type       string            `json:"type"`
	Fields     []jsonSchema      `json:"fields,omitempty"`
	Items      *jsonSchema       `json:"items,omitempty"`
	Keys       *jsonSchema       `json:"keys,omitempty"`
	Values     *jsonSchema       `json:"values,omitempty"`
	Optional   bool              `json:"optional"`
	Name       string            `json:"name,omitempty"`
	Parameters map[string]string `json:"parameters,omitempty"`
	Field      *string           `json:"field,omitempty"`
}

const precisionParameter = "connect.decimal.precision"

// ParseSchema reads what stands beside a payload.
func ParseSchema(text []byte) (*Type, *fault.Error) {
	var schema jsonSchema
	if err := json.Unmarshal(text, &schema); err != nil {
		return nil, fault.New(fault.DataMalformed, "the message's schema is not one of Kafka Connect's")
	}
	return schema.parse()
}

func (s *jsonSchema) parse() (t *Type, err *fault.Error) {
	if s == nil {
		return nil, fault.New(fault.DataMalformed, "the message's schema does not say what an array or a map holds")
	}
	t = &Type{Kind: Kind(s.Type), Name: s.Name}
	t.Precision, _ = strconv.Atoi(s.Parameters[precisionParameter]) // 0 if it is not known
	switch s.Type {
	case "boolean", "int32", "int64", "double", "string":
	case "int8", "int16":
		t.Kind = Int32
	case "float":
		t.Kind = Float64
	case "bytes":
		var missing error
		if t.Scale, missing = strconv.Atoi(s.Parameters["scale"]); missing != nil && t.Name == connectDecimal {
			err = fault.New(fault.DataMalformed, "the message's schema has a decimal without a scale")
		}
	case "array":
		t.Items, err = s.Items.parse()
	case "map":
		// With other keys than strings it is an array of pairs.
		if t.Items, err = s.Values.parse(); s.Keys == nil || s.Keys.Type != "string" {
			t.Kind = verbatim
		}
	case "struct":
		for i := 0; i < len(s.Fields) && err == nil; i++ {
			member := Member{Name: *cmp.Or(s.Fields[i].Field, new(""))}
			member.Type, err = s.Fields[i].parse()
			t.Members = append(t.Members, member)
		}
	default:
		err = fault.New(fault.DataMalformed, "the message's schema has the unknown type %s", fault.Quote(s.Type))
	}
	return t, err
}

// JSONSchema is what stands beside a payload of this type.
func (t *Type) JSONSchema() []byte {
	text, _ := json.Marshal(t.jsonSchema()) // it has only text and lists
	return text
}

func (t *Type) jsonSchema() jsonSchema {
	s := jsonSchema{Type: string(t.Kind), Optional: !t.Required, Name: t.Name, Parameters: t.parameters()}
	for _, member := range t.Members {
		field := member.jsonSchema()
		field.Field = &member.Name
		s.Fields = append(s.Fields, field)
	}
	return s
}

func (t *Type) parameters() map[string]string {
	if t.Precision == 0 {
		return nil
	}
	return map[string]string{"scale": strconv.Itoa(t.Scale), precisionParameter: strconv.Itoa(t.Precision)}
}

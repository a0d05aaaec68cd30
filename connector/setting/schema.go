package setting

import (
	"encoding/json"
	"slices"
)

// Schema is a JSON Schema in the subset that every MCP client accepts: no $ref,
// no lists of types, and no boolean where a schema belongs but additionalProperties.
type Schema struct {
	Dialect     string          `json:"$schema,omitempty"`
	Title       string          `json:"title,omitempty"`
	Type        string          `json:"type,omitempty"`
	Description string          `json:"description,omitempty"`
	Enum        []string        `json:"enum,omitempty"`
	Pattern     string          `json:"pattern,omitempty"`
	Default     json.RawMessage `json:"default,omitempty"`
	Minimum     *float64        `json:"minimum,omitempty"`
	Maximum     *float64        `json:"maximum,omitempty"`
	MaxLength   int             `json:"maxLength,omitempty"`
	WriteOnly   bool            `json:"writeOnly,omitempty"`
	Items       *Schema         `json:"items,omitempty"`
	Properties  Pairs[*Schema]  `json:"properties,omitempty"`
	Required    []string        `json:"required,omitempty"`
	// Additional is false, or the *Schema of a map's values.
	Additional any       `json:"additionalProperties,omitempty"`
	AnyOf      []*Schema `json:"anyOf,omitempty"`
}

// Schema returns the field's JSON Schema.
func (f *Field) Schema() *Schema {
	s := &Schema{
		Type: string(f.Kind), Description: f.Doc, Enum: slices.Clone(f.Choices),
		Minimum: f.Min, Maximum: f.Max, MaxLength: f.MaxBytes, WriteOnly: f.Secret,
	}
	switch f.Kind {
	case KindAny:
		s.Type = ""
	case KindList:
		s.Type, s.Items = "array", f.Item.Schema()
	case KindMap:
		if s.Type = "object"; f.Item.Kind != KindAny {
			s.Additional = f.Item.Schema()
		}
	case KindObject:
		s.Additional = false
		for i := range f.Fields {
			member := &f.Fields[i]
			s.Properties = append(s.Properties, Pair[*Schema]{member.Name, member.Schema()})
			if member.Required {
				s.Required = append(s.Required, member.Name)
			}
		}
	default:
	}
	switch {
	case f.Default == "":
	case f.Kind == KindString:
		s.Default, _ = json.Marshal(f.Default) // text always marshals
	case f.Kind == KindList:
		s.Default, _ = json.Marshal(commaList(f.Default))
	default:
		s.Default = json.RawMessage(f.Default)
	}
	return s
}

// UnmarshalJSON reads an object, in order.
func (p *Pairs[T]) UnmarshalJSON(text []byte) error {
	object, invalid := ParseJSON(text)
	if invalid != nil {
		return invalid
	}
	*p = make(Pairs[T], len(object.Entries))
	for i, entry := range object.Entries {
		(*p)[i].Key = entry.Key
		if err := json.Unmarshal(entry.Value.JSON(), &(*p)[i].Value); err != nil {
			return err
		}
	}
	return nil
}

// MarshalJSON writes the pairs as an object, in order.
func (p Pairs[T]) MarshalJSON() ([]byte, error) {
	object := []byte{'{'}
	for i, pair := range p {
		key, _ := json.Marshal(pair.Key) // text always marshals
		value, err := json.Marshal(pair.Value)
		if err != nil {
			return nil, err
		}
		if i > 0 {
			object = append(object, ',')
		}
		object = append(append(append(object, key...), ':'), value...)
	}
	return append(object, '}'), nil
}

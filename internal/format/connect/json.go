package connect

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"

	"github.com/tidwall/gjson"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	jsonformat "github.com/penstock-io/penstock/internal/format/json"
	"github.com/penstock-io/penstock/record"
)

// jsonValues has no type if it came without a schema.
type jsonValues struct {
	raw  *record.Column
	kind *Type
}

// JSON takes a column of text in UTF-8, which Open checks. Column may only be called if it is valid JSON.
func JSON(texts *record.Column) Values { return jsonValues{raw: texts} }

// As gives values that came without a schema a type.
func As(values Values, kind *Type) Values {
	if v, is := values.(jsonValues); is && v.kind == nil {
		return jsonValues{v.raw, kind}
	}
	return values
}

// Unwrap returns the payloads of JSON objects that are each a schema and a payload, and any other values as they are.
func Unwrap(values Values, parse func(schema []byte) (*Type, *fault.Error)) (Values, *fault.Error) {
	if !values.Structs() {
		return values, nil
	}
	members, err := values.Open()
	if err != nil {
		return nil, err
	}
	schemas, wrapped := members.Get("schema").(jsonValues)
	payloads, _ := members.Get("payload").(jsonValues)
	if !wrapped || payloads.raw == nil {
		return values, nil
	}
	var schema []byte
	seen := false
	for row := range schemas.raw.Spans {
		if !values.Has(row) {
			continue
		} else if schemas.raw.IsAbsent(row) || payloads.raw.IsAbsent(row) || len(members) > 2 {
			return apart(values, schemas.raw.Len())
		}
		var own []byte
		if schemas.Has(row) {
			own = schemas.raw.Bytes(row)
		}
		if seen && !bytes.Equal(own, schema) {
			return nil, Unlike()
		}
		schema, seen = own, true
	}
	if schema != nil {
		payloads.kind, err = parse(schema)
	}
	return payloads, err
}

// apart is for objects of which some only look wrapped.
func apart(values Values, rows int) (Values, *fault.Error) {
	if rows > 1 {
		return nil, Unlike()
	}
	return values, nil
}

func (v jsonValues) Has(row int) bool { return !v.raw.IsNull(row) }

func (v jsonValues) Typed() bool { return v.kind != nil }

func (v jsonValues) Structs() bool {
	if v.kind != nil {
		return v.kind.Kind == Struct
	}
	for row := range v.raw.Spans {
		if v.Has(row) && bytes.HasPrefix(v.raw.Bytes(row), []byte{'{'}) {
			return true
		}
	}
	return false
}

// Open gives every member of the type, in its order, and then any that only the values have.
func (v jsonValues) Open() (members Members, _ *fault.Error) {
	columns, err := jsonformat.Members(v.raw)
	if err != nil {
		return nil, err
	}
	places := map[string]int{}
	if v.kind != nil {
		absent := record.AbsentColumn(record.JSON, v.raw.Len())
		for i, member := range v.kind.Members {
			members, places[member.Name] = append(members, Named{member.Name, jsonValues{&absent, member.Type}}), i
		}
	}
	for i := range columns {
		if place, typed := places[columns[i].Name]; typed {
			members[place].Values = jsonValues{&columns[i].Column, v.kind.Members[place].Type}
		} else {
			members = append(members, Named{columns[i].Name, jsonValues{raw: &columns[i].Column}})
		}
	}
	return members, nil
}

func (v jsonValues) Column(name string, leftOut *Placeholder) (record.Field, record.Column, *fault.Error) {
	var hidden []int
	for row := 0; leftOut != nil && row < v.raw.Len(); row++ {
		if v.Has(row) && leftOut.mayBe(v.raw.Bytes(row)) && leftOut.Is(gjson.ParseBytes(v.raw.Bytes(row)).Value()) {
			hidden = append(hidden, row)
		}
	}
	raw := v.raw.Without(hidden)
	if v.kind == nil {
		field, column := jsonformat.Infer(name, &raw)
		return field, column, nil
	}
	field := v.kind.field(name)
	column := record.NewColumn(field.Type, raw.Len())
	for row := range raw.Spans {
		if raw.IsNull(row) {
			column.AppendFrom(&raw, row)
			continue
		}
		value, err := v.kind.fromJSON(raw.Bytes(row))
		if err == nil {
			err = v.kind.appendCell(&column, value)
		}
		if err != nil {
			return field, column, format.InColumn(name, err)
		}
	}
	return field, column, nil
}

// fromJSON reads valid JSON as Connect's JsonConverter spells it.
func (t *Type) fromJSON(text []byte) (value any, err *fault.Error) {
	var ok bool
	switch first := text[0]; {
	case first == 'n':
		return nil, nil
	case t.Kind == verbatim:
		return json.RawMessage(text), nil
	case first == '"':
		value, ok = t.fromString(text)
	case first == '[' && t.Kind == Array, first == '{' && (t.Kind == Map || t.Kind == Struct):
		return t.fromContainer(text)
	case t.Kind == Bool:
		value, ok = first == 't', first == 't' || first == 'f'
	case t.Kind == Int32 || t.Kind == Int64:
		value, ok = record.ParseInt(text)
	case t.Kind == Float64 || (t.Kind == Bytes && t.Name == connectDecimal):
		_, ok = record.SplitNumber(text)
		value = json.Number(text)
	}
	if !ok {
		return nil, fault.New(fault.DataMismatch, "%s is not of its type, %s", fault.Quote(text), cmp.Or(t.Name, string(t.Kind)))
	}
	return value, nil
}

func (t *Type) fromString(quoted []byte) (any, bool) {
	text, ok := record.AppendUnquoted(nil, quoted)
	if t.Kind == Bytes {
		decoded, err := base64.StdEncoding.AppendDecode([]byte{}, text)
		return decoded, err == nil
	}
	// NaN and the infinities are in quotes.
	return string(text), ok && (t.Kind == String || t.Kind == Float64)
}

func (t *Type) fromContainer(text []byte) (_ any, err *fault.Error) {
	items, object := []any{}, map[string]any{}
	gjson.ParseBytes(text).ForEach(func(key, part gjson.Result) bool {
		kind := t.Items
		if t.Kind == Struct {
			kind = t.member(key.Str)
		}
		var value any
		if kind == nil {
			err = fault.New(fault.DataMismatch, "the member %s is not in the schema", fault.Quote(key.Str))
		} else if value, err = kind.fromJSON([]byte(part.Raw)); t.Kind == Array {
			items = append(items, value)
		} else {
			object[key.Str] = value
		}
		return err == nil
	})
	if t.Kind == Array {
		return items, err
	}
	return object, err
}

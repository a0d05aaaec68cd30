// Package opencdc edits OpenCDC records in their JSON form. What an edit does not reach keeps its spelling.
package opencdc

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/expression/rawjson"
	"github.com/penstock-io/penstock/record"
)

// The parts of a record, and of its payload.
const (
	Position  = "position"
	Operation = "operation"
	Metadata  = "metadata"
	Key       = "key"
	Payload   = "payload"
	Before    = "before"
	After     = "after"
)

// Operations lists them in the order of their numbers, from 1.
func Operations() []string { return []string{"create", "update", "delete", "snapshot"} }

// Object holds a JSON object's members, each valid JSON without space around it. A record is one.
type Object map[string][]byte

func mismatch(format string, args ...any) *fault.Error {
	return fault.New(fault.DataMismatch, format, args...).Suggest("Mend the record, guard the step with a condition, or keep such records as dead letters.")
}

// Null is JSON's.
func Null() []byte { return []byte("null") }

// IsNull also holds for a member that is missing.
func IsNull(value []byte) bool { return len(value) == 0 || value[0] == 'n' }

// Quote spells valid UTF-8 as a JSON string.
func Quote(text []byte) []byte { return record.AppendJSONString(nil, text) }

// Raw spells raw data.
func Raw(data []byte) []byte {
	return append(base64.StdEncoding.AppendEncode([]byte{'"'}, data), '"')
}

// Open takes valid JSON. Null is an object without members, and of two with one name the last counts.
func Open(value []byte, what string) (Object, *fault.Error) {
	object := Object{}
	if IsNull(value) {
		return object, nil
	} else if value[0] != '{' {
		return nil, mismatch("%s does not hold structured data", what).Suggest("If it holds JSON as raw data or text, decode that first.")
	}
	for members := rawjson.Open(value); members.Next(); {
		name, whole := record.AppendUnquoted(nil, members.Key)
		if !whole {
			return nil, mismatch("a name in %s has half of a surrogate pair", what)
		}
		object[string(name)] = members.Value
	}
	return object, nil
}

// Names lists its members in order.
func (o Object) Names() []string { return slices.Sorted(maps.Keys(o)) }

// JSON has the members in the order of their names, but for a payload's two.
func (o Object) JSON() []byte {
	names := o.Names()
	if slices.Equal(names, []string{After, Before}) {
		slices.Reverse(names)
	}
	text := []byte{'{'}
	for i, name := range names {
		if i > 0 {
			text = append(text, ',')
		}
		text = append(append(record.AppendJSONString(text, []byte(name)), ':'), o[name]...)
	}
	return append(text, '}')
}

// bytesOf returns what a JSON string holds, which in a key or a payload is base64.
func bytesOf(value []byte, raw bool, what string) ([]byte, *fault.Error) {
	if value[0] != '"' {
		return nil, mismatch("%s holds neither text nor raw data", what)
	}
	text, whole := record.AppendUnquoted(nil, value)
	if !whole {
		return nil, mismatch("%s has half of a surrogate pair", what)
	} else if !raw {
		return text, nil
	}
	return fromBase64(text, what)
}

func fromBase64(text []byte, what string) ([]byte, *fault.Error) {
	data, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil {
		return nil, mismatch("%s is not base64", what)
	}
	return data, nil
}

// parse gives null for no text at all.
func parse(text []byte, what string) ([]byte, *fault.Error) {
	var compact bytes.Buffer
	if len(text) == 0 {
		return Null(), nil
	} else if !utf8.Valid(text) || json.Compact(&compact, text) != nil {
		return nil, fault.New(fault.DataMalformed, "%s is not JSON", what).Suggest("Mend the record, or keep such records as dead letters.")
	}
	return compact.Bytes(), nil
}

// decoded returns the JSON that a string spells, and any other value as it is.
func decoded(value []byte, raw bool, what string) ([]byte, *fault.Error) {
	if IsNull(value) || value[0] != '"' {
		return value, nil
	}
	text, err := bytesOf(value, raw, what)
	if err != nil {
		return nil, err
	}
	return parse(text, what)
}

// Structured returns the members of a key or a payload, which may be the raw data of a JSON object.
func Structured(data []byte, what string) (Object, *fault.Error) { return structured(data, true, what) }

func structured(value []byte, raw bool, what string) (Object, *fault.Error) {
	value, err := decoded(value, raw, what)
	if err != nil {
		return nil, err
	}
	return Open(value, what)
}

// textOf is a string's content, and any other value's JSON.
func textOf(value []byte) []byte {
	if value[0] == '"' {
		if text, whole := record.AppendUnquoted(nil, value); whole {
			return text
		}
	}
	return value
}

package opencdc

import (
	"encoding/base64"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// Path leads from a record to a field.
type Path []string

func (p Path) String() string { return strings.Join(p, ".") }

// IsData holds for the key and the two sides of the payload, where a string is raw data.
func (p Path) IsData() bool {
	return (len(p) == 1 && p[0] == Key) || (len(p) == 2 && p[0] == Payload)
}

// IsMember holds for what is not a fixed part of every record.
func (p Path) IsMember() bool { return len(p) > 2 || (len(p) == 2 && p[0] != Payload) }

// Valid reports whether a record can have the field, and an edit may change it.
func (p Path) Valid() bool {
	if len(p) == 0 {
		return false
	}
	switch p[0] {
	case Operation:
		return len(p) == 1
	case Metadata:
		return len(p) <= 2
	case Payload:
		return len(p) == 1 || p[1] == Before || p[1] == After
	}
	return p[0] == Key
}

// Takes reports whether one of opencdc_edit's actions can be applied to the field.
func (p Path) Takes(action string) bool {
	if !p.Valid() {
		return false
	}
	switch action {
	case "set":
		return p.IsMember() || p.IsData() || p[0] == Operation
	case "remove":
		return p[0] != Operation
	case "rename":
		return p.IsMember()
	case "convert":
		return p.IsMember() && p[0] != Metadata
	}
	return p.IsMember() || p.IsData()
}

// Field is a place in a record, which need not have a value.
type Field struct {
	path   Path
	holder Object
}

// Edit calls change for a field of the record, making the objects that lead there.
func (o Object) Edit(path Path, change func(Field) *fault.Error) *fault.Error {
	return o.edit(path, 0, change)
}

func (o Object) edit(path Path, depth int, change func(Field) *fault.Error) *fault.Error {
	if depth == len(path)-1 {
		return change(Field{path, o})
	}
	inner, err := Open(o[path[depth]], path[:depth+1].String())
	if err == nil {
		err = inner.edit(path, depth+1, change)
	}
	if err == nil {
		o[path[depth]] = inner.JSON()
	}
	return err
}

func (f Field) name() string  { return f.path[len(f.path)-1] }
func (f Field) value() []byte { return f.holder[f.name()] }

func (f Field) bytes() ([]byte, *fault.Error) {
	return bytesOf(f.value(), f.path.IsData(), f.path.String())
}

// Set takes valid JSON. In a key or a payload, a string stands for its own bytes.
func (f Field) Set(value []byte) *fault.Error {
	switch {
	case value[0] == '"':
		text, err := bytesOf(value, false, "the value")
		if err != nil {
			return err
		}
		return f.setBytes(text)
	case f.path[0] == Operation || f.path[0] == Metadata:
		return mismatch("%s takes only text", f.path)
	case f.path.IsData() && value[0] != '{' && !IsNull(value):
		return mismatch("%s takes only an object or raw data", f.path)
	}
	f.holder[f.name()] = value
	return nil
}

func (f Field) setBytes(data []byte) *fault.Error {
	switch {
	case f.path.IsData():
		f.holder[f.name()] = Raw(data)
	case f.path[0] == Operation && !slices.Contains(Operations(), string(data)):
		return mismatch("the operation must be one of %s", strings.Join(Operations(), ", "))
	case !utf8.Valid(data):
		return mismatch("%s would hold bytes that are not text", f.path)
	default:
		f.holder[f.name()] = Quote(data)
	}
	return nil
}

// Remove empties a part that every record has.
func (f Field) Remove() *fault.Error {
	switch {
	case f.path.IsMember():
		delete(f.holder, f.name())
	case f.path.IsData():
		f.holder[f.name()] = Null()
	case f.name() == Payload:
		f.holder[Payload] = Object{Before: Null(), After: Null()}.JSON()
	default:
		f.holder[Metadata] = Object{}.JSON()
	}
	return nil
}

// Rename gives the new name no value, or in the metadata empty text, if the old one is missing.
func (f Field) Rename(name string) *fault.Error {
	if f.holder[name] != nil {
		return mismatch("%s cannot be renamed, since there is a field %s", f.path, fault.Quote(name))
	}
	value := f.value()
	if value == nil && f.path[0] == Metadata {
		value = Quote(nil)
	} else if value == nil {
		value = Null()
	}
	delete(f.holder, f.name())
	f.holder[name] = value
	return nil
}

// Conversions lists the types that Convert takes.
func Conversions() []string { return []string{"string", "int", "float", "bool", "time"} }

// Convert reads the value's text as the type. For a time, a whole number counts nanoseconds since 1970.
func (f Field) Convert(to string) *fault.Error {
	if IsNull(f.value()) {
		return mismatch("%s has no value to convert", f.path)
	}
	text := string(textOf(f.value()))
	if first := f.value()[0]; to == "int" || to == "float" {
		if first == 't' || first == 'f' {
			text = map[byte]string{'t': "1", 'f': "0"}[first]
		} else if whole, fraction, _ := strings.Cut(text, "."); first != '"' && strings.Trim(fraction, "0") == "" {
			text = whole
		}
	}
	value, err := converted(text, to)
	if err != nil {
		return mismatch("%s cannot be converted to %s", f.path, to)
	}
	f.holder[f.name()] = value
	return nil
}

func converted(text, to string) ([]byte, error) {
	whole, err := strconv.ParseInt(text, 10, 64)
	switch to {
	case "int":
		return strconv.AppendInt(nil, whole, 10), err
	case "float":
		number, err := strconv.ParseFloat(text, 64)
		if math.IsNaN(number) || math.IsInf(number, 0) {
			return nil, strconv.ErrRange
		}
		return record.AppendFloat(nil, number), err
	case "bool":
		truth, err := strconv.ParseBool(text)
		return strconv.AppendBool(nil, truth), err
	case "time":
		moment := time.Unix(0, whole).UTC()
		if err != nil {
			moment, err = time.Parse(time.RFC3339Nano, text)
		}
		return Quote(moment.AppendFormat(nil, time.RFC3339Nano)), err
	}
	return Quote([]byte(text)), nil
}

// DecodeJSON leaves an object as it is.
func (f Field) DecodeJSON() *fault.Error {
	if IsNull(f.value()) || f.value()[0] == '{' {
		return nil
	}
	text, err := f.bytes()
	if err == nil {
		text, err = parse(text, f.path.String())
	}
	if err != nil {
		return err
	}
	return f.Set(text)
}

// EncodeJSON leaves null as it is, and so do the two that follow.
func (f Field) EncodeJSON() *fault.Error {
	if IsNull(f.value()) {
		return nil
	}
	return f.setBytes(f.value())
}

// DecodeBase64 takes text or raw data.
func (f Field) DecodeBase64() *fault.Error {
	if IsNull(f.value()) {
		return nil
	}
	data, err := f.bytes()
	if err == nil {
		data, err = fromBase64(data, f.path.String())
	}
	if err != nil {
		return err
	}
	return f.setBytes(data)
}

// EncodeBase64 also takes a number or a truth value, as its text.
func (f Field) EncodeBase64() (err *fault.Error) {
	data := f.value()
	if IsNull(data) {
		return nil
	} else if strings.IndexByte(`"{[`, data[0]) >= 0 {
		if data, err = f.bytes(); err != nil {
			return err
		}
	}
	return f.setBytes(base64.StdEncoding.AppendEncode(nil, data))
}

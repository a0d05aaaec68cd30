package record

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/penstock-io/penstock/fault"
)

// AppendParsed adds the value that text spells, for when a user has declared the
// column's type. It takes any usual spelling (" 007", "yes") and rounds to the
// nearest Float, but rounds nothing else. On an error the column is unchanged.
func (c *Column) AppendParsed(text []byte) *fault.Error {
	if !c.appendParsed(text) {
		return fault.New(fault.DataMismatch, "%s is not a valid %s", fault.Quote(text), c.Type)
	}
	return nil
}

func (c *Column) appendParsed(text []byte) bool {
	if c.Type != String {
		text = bytes.TrimSpace(text)
	}
	switch c.Type {
	case String:
		return c.appendIf(text, utf8.Valid(text))
	case JSON:
		return c.appendIf(text, utf8.Valid(text) && json.Valid(text))
	case UUID:
		return c.appendIf(bytes.ToLower(text), IsUUID(text))
	case Decimal:
		return c.appendIf(numberLiteral(text))
	case Bytes:
		decoded, err := decodeBytes(text)
		return c.appendIf(decoded, err == nil)
	case Float:
		literal, ok := numberLiteral(text)
		value, err := strconv.ParseFloat(string(literal), 64)
		if ok = ok && err == nil; ok {
			c.AppendFloat(value)
		}
		return ok
	default:
		value, ok := parseIntegral(c.Type, text)
		if ok {
			c.AppendInt(value)
		}
		return ok
	}
}

func (c *Column) appendIf(value []byte, ok bool) bool {
	if ok {
		c.AppendBytes(value)
	}
	return ok
}

var boolSpellings = map[string]int64{
	"true": 1, "t": 1, "yes": 1, "y": 1, "on": 1, "1": 1,
	"false": 0, "f": 0, "no": 0, "n": 0, "off": 0, "0": 0,
}

func parseIntegral(t Type, text []byte) (int64, bool) {
	switch {
	case t == Bool:
		value, ok := boolSpellings[strings.ToLower(string(text))]
		return value, ok
	case t == Int:
		if value, ok := ParseInt(text); ok {
			return value, true
		}
		literal, _ := numberLiteral(text)
		if n, ok := SplitNumber(literal); ok {
			return n.Int()
		}
		return 0, false
	case t != Time && string(text) == "infinity":
		return Infinity, true
	case t != Time && string(text) == "-infinity":
		return MinusInfinity, true
	}
	spelt, value, ok := ParseTemporal(text)
	if !ok {
		return 0, false
	}
	return convertTemporal(spelt, t, value)
}

// convertTemporal never supplies or drops a zone: that would be a guess.
func convertTemporal(from, to Type, value int64) (int64, bool) {
	switch {
	case from == to:
		return value, true
	case from == Date && to == Timestamp:
		return TimestampOf(value, 0)
	case from == Timestamp && to == Date:
		return value / MicrosPerDay, value%MicrosPerDay == 0
	}
	return 0, false
}

var specialSpellings = map[string]string{
	"nan": "NaN", "inf": "Infinity", "+inf": "Infinity", "infinity": "Infinity", "+infinity": "Infinity",
	"-inf": "-Infinity", "-infinity": "-Infinity",
}

// numberLiteral rewrites "+1", "007", ".5" or "5." in a Decimal's form.
func numberLiteral(text []byte) ([]byte, bool) {
	if _, ok := SplitNumber(text); ok || len(text) == 0 {
		return text, ok
	}
	if special, ok := specialSpellings[strings.ToLower(string(text))]; ok {
		return []byte(special), true
	}
	var literal, fraction []byte
	if text[0] == '-' {
		literal = append(literal, '-')
	}
	if text[0] == '-' || text[0] == '+' {
		text = text[1:]
	}
	whole, rest := leadingDigits(text)
	if len(rest) > 0 && rest[0] == '.' {
		fraction, rest = leadingDigits(rest[1:])
	}
	if len(whole)+len(fraction) == 0 || (len(rest) > 0 && rest[0] == '.') {
		return nil, false
	}
	if whole = bytes.TrimLeft(whole, "0"); len(whole) == 0 {
		whole = []byte{'0'}
	}
	literal = append(literal, whole...)
	if len(fraction) > 0 {
		literal = append(append(literal, '.'), fraction...)
	}
	literal = append(literal, rest...)
	_, ok := SplitNumber(literal)
	return literal, ok
}

// decodeBytes reads base64, or PostgreSQL's \x and hex digits.
func decodeBytes(text []byte) ([]byte, error) {
	if digits, ok := bytes.CutPrefix(text, []byte(`\x`)); ok {
		return hex.AppendDecode(nil, digits)
	}
	return base64.StdEncoding.Strict().AppendDecode(nil, text)
}

// IsUUID reports whether text is 32 hex digits in groups of 8, 4, 4, 4 and 12.
func IsUUID(text []byte) bool {
	if len(text) != 36 {
		return false
	}
	for i, c := range text {
		if i == 8 || i == 13 || i == 18 || i == 23 {
			if c != '-' {
				return false
			}
		} else if c-'0' > 9 && (c|0x20)-'a' > 5 {
			return false
		}
	}
	return true
}

// AppendUUID appends 16 bytes in a UUID's form.
func AppendUUID(dst, raw []byte) []byte {
	for _, group := range [...][]byte{raw[:4], raw[4:6], raw[6:8], raw[8:10]} {
		dst = append(hex.AppendEncode(dst, group), '-')
	}
	return hex.AppendEncode(dst, raw[10:16])
}

// UUIDBytes returns the 16 bytes of a UUID column's value.
func UUIDBytes(text []byte) (raw [16]byte) {
	filled := raw[:0]
	for _, group := range [...][]byte{text[:8], text[9:13], text[14:18], text[19:23], text[24:]} {
		filled, _ = hex.AppendDecode(filled, group) // a column's UUIDs are valid
	}
	return raw
}

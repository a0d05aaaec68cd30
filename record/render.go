package record

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"math"
	"strconv"
)

// AppendText appends the text of a row that is not NULL. Bytes are in base64.
// AppendParsed reads it back as the same value.
func (c *Column) AppendText(dst []byte, row int) []byte {
	switch {
	case c.Type == Bytes:
		return base64.StdEncoding.AppendEncode(dst, c.Bytes(row))
	case len(c.Spans) > 0:
		return append(dst, c.Bytes(row)...)
	case c.Type == Int:
		return strconv.AppendInt(dst, c.Ints[row], 10)
	case c.Type == Bool:
		return strconv.AppendBool(dst, c.Ints[row] != 0)
	case c.Type == Float:
		return AppendFloat(dst, c.Floats[row])
	}
	return AppendTemporal(dst, c.Type, c.Ints[row])
}

// Text returns the row's text, or "" for NULL.
func (c *Column) Text(row int) string {
	if c.IsNull(row) {
		return ""
	}
	return string(c.AppendText(nil, row))
}

// AppendJSON appends the row as a JSON value on one line. Numbers are exact
// literals; NaN and the infinities, which JSON lacks, are strings.
func (c *Column) AppendJSON(dst []byte, row int) []byte {
	if c.IsNull(row) {
		return append(dst, "null"...)
	}
	switch c.Type {
	case String:
		return AppendJSONString(dst, c.Bytes(row))
	case Bool:
		return strconv.AppendBool(dst, c.Ints[row] != 0)
	case Int:
		return c.AppendText(dst, row)
	case JSON:
		return appendOnOneLine(dst, c.Bytes(row))
	case Decimal:
		if text := c.Bytes(row); text[len(text)-1]-'0' <= 9 {
			return append(dst, text...)
		}
	case Float:
		if f := c.Floats[row]; !math.IsNaN(f) && !math.IsInf(f, 0) {
			return AppendFloat(dst, f)
		}
	default:
	}
	return append(c.AppendText(append(dst, '"'), row), '"')
}

// appendOnOneLine relies on valid JSON having line ends only between its tokens.
func appendOnOneLine(dst, value []byte) []byte {
	start := len(dst)
	dst = append(dst, value...)
	if bytes.IndexByte(value, '\n') >= 0 || bytes.IndexByte(value, '\r') >= 0 {
		for i := start; i < len(dst); i++ {
			if dst[i] == '\n' || dst[i] == '\r' {
				dst[i] = ' '
			}
		}
	}
	return dst
}

// jsonEscapes holds, for each byte that needs one, the letter after the backslash.
var jsonEscapes = func() (escapes [256]byte) {
	for c := range 0x20 {
		escapes[c] = 'u'
	}
	escapes['"'], escapes['\\'], escapes['\n'], escapes['\r'], escapes['\t'] = '"', '\\', 'n', 'r', 't'
	return escapes
}()

// AppendJSONString appends valid UTF-8 as a quoted JSON string.
func AppendJSONString(dst, text []byte) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	clean := 0
	for clean+8 <= len(text) && !needsEscape(binary.LittleEndian.Uint64(text[clean:])) {
		clean += 8
	}
	if clean > 0 {
		dst = append(dst, text[:clean]...)
	}
	for _, c := range text[clean:] {
		switch escape := jsonEscapes[c]; escape {
		case 0:
			dst = append(dst, c)
		case 'u':
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		default:
			dst = append(dst, '\\', escape)
		}
	}
	return append(dst, '"')
}

// needsEscape tests eight bytes at once for a control character, quote or backslash.
func needsEscape(word uint64) bool {
	const each = 0x0101010101010101
	return ((word-0x20*each)|((word^'"'*each)-each)|((word^'\\'*each)-each))&^word&(0x80*each) != 0
}

// AppendObject appends a row as a JSON object without its absent cells. value
// appends each cell, as Column.AppendJSON does.
func (b *Batch) AppendObject(dst []byte, row int, value func(c *Column, dst []byte, row int) []byte) []byte {
	dst = append(dst, '{')
	empty := len(dst)
	for i := range b.Columns {
		if b.Columns[i].IsAbsent(row) {
			continue
		}
		if len(dst) > empty {
			dst = append(dst, ',')
		}
		dst = value(&b.Columns[i], append(AppendJSONString(dst, []byte(b.Schema.Fields[i].Name)), ':'), row)
	}
	return append(dst, '}')
}

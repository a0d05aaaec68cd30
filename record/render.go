package record

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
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

// jsonSpellings holds each byte as a JSON string spells it: up to six bytes, and their number in the last.
var jsonSpellings = func() (spellings [256]uint64) {
	for c := range spellings {
		spelt := []byte{byte(c)}
		if i := strings.IndexByte("\"\\\n\r\t", byte(c)); i >= 0 {
			spelt = []byte{'\\', `"\nrt`[i]}
		} else if c < ' ' {
			spelt = fmt.Appendf(nil, `\u%04x`, c)
		}
		word := [8]byte{7: byte(len(spelt))}
		copy(word[:], spelt)
		spellings[c] = binary.LittleEndian.Uint64(word[:])
	}
	return spellings
}()

// AppendJSONString appends valid UTF-8 as a quoted JSON string.
func AppendJSONString(dst, text []byte) []byte {
	dst = append(dst, '"')
	clean := 0
	for clean+8 <= len(text) && !needsEscape(binary.LittleEndian.Uint64(text[clean:])) {
		clean += 8
	}
	if clean > 0 {
		dst, text = append(dst, text[:clean]...), text[clean:]
	}
	// Each byte's whole word is stored and partly overwritten by the next, which needs no branch.
	const piece, room = 64, 512
	for len(text) > 0 {
		dst = slices.Grow(dst, room+8)
		out, length, n := (*[room + 8]byte)(dst[len(dst):cap(dst)]), uint64(0), min(len(text), piece)
		for _, c := range text[:n] {
			binary.LittleEndian.PutUint64(out[length%room:], jsonSpellings[c])
			length += jsonSpellings[c] >> 56
		}
		dst, text = dst[:len(dst)+int(length)], text[n:]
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

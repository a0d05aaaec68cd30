package postgres

import (
	"bytes"
	"slices"

	"github.com/penstock-io/penstock/record"
)

// jsonStringSize measures the string that valid JSON starts with.
func jsonStringSize(text []byte) int {
	i := 1
	for ; text[i] != '"'; i++ {
		if text[i] == '\\' {
			i++
		}
	}
	return i + 1
}

// jsonValueSize measures the element that the rest of a valid JSON array starts with.
func jsonValueSize(text []byte) int {
	for i, depth := 0, 0; ; i++ {
		switch text[i] {
		case '"':
			i += jsonStringSize(text[i:]) - 1
		case '{', '[':
			depth++
		case '}', ']', ',':
			if depth == 0 {
				return len(bytes.TrimRight(text[:i], jsonSpace))
			}
			if text[i] != ',' {
				depth--
			}
		}
	}
}

// jsonbCheck finds what jsonb would refuse or drop. It keeps its memory between values.
type jsonbCheck struct {
	keys [][]byte
	// objects holds where each open object's keys start.
	objects []int
}

func (c *jsonbCheck) flaw(text []byte) string {
	c.keys, c.objects = c.keys[:0], c.objects[:0]
	var last []byte
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			quoted := text[i : i+jsonStringSize(text[i:])]
			last, i = quoted[1:len(quoted)-1], i+len(quoted)-1
			if bytes.IndexByte(last, '\\') >= 0 {
				var whole bool
				if last, whole = record.AppendUnquoted(nil, quoted); !whole {
					return "has half of a surrogate pair, which jsonb cannot hold"
				}
				if bytes.IndexByte(last, 0) >= 0 {
					return `has a NUL character (\u0000), which jsonb cannot hold`
				}
			}
		case ':':
			c.keys = append(c.keys, last)
		case '{':
			c.objects = append(c.objects, len(c.keys))
		case '}':
			start := c.objects[len(c.objects)-1]
			keys := c.keys[start:]
			slices.SortFunc(keys, bytes.Compare)
			if len(slices.CompactFunc(keys, bytes.Equal)) < len(keys) {
				return "has the same key twice in one object, and jsonb would drop the first"
			}
			c.keys, c.objects = c.keys[:start], c.objects[:len(c.objects)-1]
		}
	}
	return ""
}

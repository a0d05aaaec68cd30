// Package rawjson walks JSON that is known to be valid, without decoding or allocating.
package rawjson

import "bytes"

// Cursor steps through an array's elements or an object's members.
type Cursor struct {
	// Key is a member's name, still quoted. Value has no space around it.
	Key, Value []byte

	rest   []byte
	object bool
}

// Open returns a cursor before the first item of an array or object, which starts at its bracket.
func Open(container []byte) Cursor {
	return Cursor{rest: container[1:], object: container[0] == '{'}
}

// Next moves to the next item, if there is one.
func (c *Cursor) Next() bool {
	c.skipPunctuation()
	if c.rest[0] == ']' || c.rest[0] == '}' {
		return false
	}
	if c.object {
		c.Key = c.take()
		c.skipPunctuation()
	}
	c.Value = c.take()
	return true
}

// Count returns the number of items in an array or object.
func Count(container []byte) int {
	count := 0
	for items := Open(container); items.Next(); {
		count++
	}
	return count
}

// Trim removes the space around a value.
func Trim(value []byte) []byte { return bytes.TrimSpace(value) }

func (c *Cursor) skipPunctuation() {
	for c.rest[0] <= ' ' || c.rest[0] == ',' || c.rest[0] == ':' {
		c.rest = c.rest[1:]
	}
}

func (c *Cursor) take() []byte {
	end := valueLength(c.rest)
	value := c.rest[:end:end]
	c.rest = c.rest[end:]
	return value
}

// valueLength relies on a closing bracket following the value.
func valueLength(text []byte) int {
	for i, depth := 0, 0; ; i++ {
		switch text[i] {
		case '"':
			for i++; text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
			if depth == 0 {
				return i + 1
			}
		case '[', '{':
			depth++
		case ']', '}':
			if depth == 0 {
				return i
			}
			if depth--; depth == 0 {
				return i + 1
			}
		case ',', ' ', '\t', '\r', '\n':
			if depth == 0 {
				return i
			}
		}
	}
}

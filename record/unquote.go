package record

import (
	"bytes"
	"unicode/utf16"
	"unicode/utf8"
)

var jsonUnescapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// AppendUnquoted appends the text of a valid JSON string. It reports false for half a surrogate
// pair, which JSON can spell but UTF-8 cannot hold, and which encoding/json would quietly replace.
func AppendUnquoted(dst, quoted []byte) ([]byte, bool) {
	body, start := quoted[1:len(quoted)-1], len(dst)
	plain := bytes.IndexByte(body, '\\')
	if plain < 0 {
		return append(dst, body...), true
	}
	dst = append(dst, body[:plain]...)
	for at := plain; at < len(body); at++ {
		switch c := body[at]; {
		case c != '\\':
			dst = append(dst, c)
		case body[at+1] != 'u':
			at++
			dst = append(dst, jsonUnescapes[body[at]])
		default:
			r := codeUnit(body[at:])
			if at += 5; utf16.IsSurrogate(r) {
				if r = utf16.DecodeRune(r, codeUnit(body[at+1:])); r == utf8.RuneError {
					return dst[:start], false
				}
				at += 6
			}
			dst = utf8.AppendRune(dst, r)
		}
	}
	return dst, true
}

// codeUnit returns the value of the \u escape that text starts with, or 0.
func codeUnit(text []byte) (unit rune) {
	if !bytes.HasPrefix(text, []byte(`\u`)) {
		return 0
	}
	for _, digit := range text[2:6] {
		if digit > '9' {
			digit = (digit | 0x20) - 'a' + '0' + 10
		}
		unit = unit<<4 | rune(digit-'0')
	}
	return unit
}

package trust

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-io/penstock/fault"
)

// spellings returns a secret in the encodings that spell it in one way only. For the others there are escapings.
func spellings(secret string) []string {
	digits := hex.EncodeToString([]byte(secret))
	all := []string{
		secret, digits, strings.ToUpper(digits), fault.Pointer(secret)[1:],
		strings.ReplaceAll(secret, " ", "+"), strings.ReplaceAll(secret, "'", "''"), strings.ReplaceAll(secret, `"`, `""`),
	}
	// Base64 spells bytes by their place in a group of three. The letters at each end also hold bits of the neighbours.
	for lead := range 3 {
		shifted := append(make([]byte, lead), secret...)
		for _, alphabet := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
			all = append(all, alphabet.EncodeToString(shifted)[(lead*8+5)/6:len(shifted)*8/6])
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// escaping is an encoding in which each writer chooses what to escape, and in which case. So a text is searched once it is undone.
type escaping struct {
	lead string
	// read returns the meaning and length of the escape that text starts with, or a length of 0.
	read func(text string) (meaning string, length int)
}

var escapings = []escaping{{"%", readPercent}, {`\`, readBackslash}}

func readPercent(text string) (string, int) {
	meaning, err := hex.DecodeString(text[1:min(3, len(text))])
	if err != nil || len(meaning) == 0 {
		return "", 0
	}
	return string(meaning), 3
}

// readBackslash knows the escapes of JSON, Go and SQL's E'…'.
func readBackslash(text string) (string, int) {
	const surrogatePair = len(`\ud83d\ude00`)
	if strings.HasPrefix(text, `\/`) || strings.HasPrefix(text, `\'`) {
		return text[1:2], 2
	}
	switch letter, isRune, rest, err := strconv.UnquoteChar(text, '"'); {
	case err == nil && isRune:
		return string(letter), len(text) - len(rest)
	case err == nil:
		return string([]byte{byte(letter)}), len(text) - len(rest)
	}
	var meaning string
	if len(text) >= surrogatePair && text[1] == 'u' && json.Unmarshal([]byte(`"`+text[:surrogatePair]+`"`), &meaning) == nil {
		return meaning, surrogatePair
	}
	return "", 0
}

// each visits the escapes in text, in order.
func (e escaping) each(text string, visit func(escape span, meaning string)) {
	for at := 0; ; {
		skipped := strings.Index(text[at:], e.lead)
		if skipped < 0 {
			return
		}
		at += skipped
		meaning, length := e.read(text[at:])
		if length > 0 {
			visit(span{at, at + length}, meaning)
		}
		at += max(length, 1)
	}
}

func (e escaping) undo(text string) string {
	var plain strings.Builder
	done := 0
	e.each(text, func(escape span, meaning string) {
		plain.WriteString(text[done:escape.from])
		plain.WriteString(meaning)
		done = escape.to
	})
	return plain.String() + text[done:]
}

// trace moves spans of the undone text to their places in text.
func (e escaping) trace(text string, spans []span) []span {
	if len(spans) == 0 {
		return nil
	}
	// ends holds where each escape ends in the undone text, and saved[i] how much shorter the first i made it.
	ends, saved := []int{}, []int{0}
	e.each(text, func(escape span, meaning string) {
		total := saved[len(ends)] + escape.to - escape.from - len(meaning)
		ends, saved = append(ends, escape.to-total), append(saved, total)
	})
	place := func(at int) int {
		before, _ := slices.BinarySearch(ends, at+1)
		return at + saved[before]
	}
	for i, found := range spans {
		spans[i] = span{place(found.from), place(found.to)}
	}
	return spans
}

package expression

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"regexp"
	"regexp/syntax"
	"unicode"
	"unicode/utf8"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

const maxPatternBytes = 4096

func (s *state) mapCase(text []byte, upper bool) []byte {
	start, change := len(s.arena), unicode.ToLower
	if upper {
		change = unicode.ToUpper
	}
	for _, r := range string(text) {
		s.arena = utf8.AppendRune(s.arena, change(r))
	}
	return s.since(start)
}

func (s *state) trim(args []value) value {
	if len(args) == 1 {
		return textValue(bytes.TrimSpace(args[0].bytes()))
	}
	return textValue(bytes.TrimFunc(args[0].bytes(), func(r rune) bool { return s.charge(args[1].span.length) && bytes.ContainsRune(args[1].bytes(), r) }))
}

func indexOf(_ *state, args []value) value {
	i := bytes.Index(args[0].bytes(), args[1].bytes())
	if i > 0 {
		i = utf8.RuneCount(args[0].bytes()[:i])
	}
	return intValue(int64(i))
}

func (s *state) replace(args []value) value {
	rest, old, replacement := args[0].bytes(), args[1].bytes(), args[2].bytes()
	if len(old) == 0 {
		return textValue(rest)
	}
	start := len(s.arena)
	for s.room(int64(len(replacement))) {
		before, after, found := bytes.Cut(rest, old)
		if s.arena = append(s.arena, before...); !found {
			break
		}
		s.arena, rest = append(s.arena, replacement...), after
	}
	return textValue(s.since(start))
}

func (s *state) repeat(args []value) value {
	text, times := args[0].bytes(), min(max(args[1].n, 0), 2*record.MaxRowBytes)
	if len(text) == 0 || !s.room(int64(len(text))*times) {
		return textValue(nil)
	}
	start := len(s.arena)
	for range times {
		s.arena = append(s.arena, text...)
	}
	return textValue(s.since(start))
}

func (s *state) toBase64(args []value) value {
	plain := args[0].bytes()
	if args[0].kind != kindBytes {
		plain = s.text(args[0])
	}
	if !s.room(int64(base64.StdEncoding.EncodedLen(len(plain)))) {
		return null()
	}
	start := len(s.arena)
	s.arena = base64.StdEncoding.AppendEncode(s.arena, plain)
	return textValue(s.since(start))
}

func (s *state) fromBase64(args []value) value {
	start := len(s.arena)
	var err error
	if s.arena, err = base64.StdEncoding.AppendDecode(s.arena, args[0].bytes()); err != nil || !utf8.Valid(s.arena[start:]) {
		return s.fail(mismatch("the value is not the base64 of UTF-8 text").Suggest("For other bytes, use a cast transform to bytes."))
	}
	return textValue(s.since(start))
}

func (s *state) sha256(args []value) value {
	start, sum := len(s.arena), sha256.Sum256(args[0].bytes())
	s.arena = hex.AppendEncode(s.arena, sum[:])
	return textValue(s.since(start))
}

func (s *state) split(args []value) value {
	base := len(s.stack)
	for piece := range bytes.SplitSeq(args[0].bytes(), args[1].bytes()) {
		if !s.charge(stepWork) {
			break
		}
		s.stack = append(s.stack, textValue(piece))
	}
	return s.pack(base, false)
}

// join passes over NULL elements, as PostgreSQL's array_to_string does.
func (s *state) join(args []value) value {
	base := s.pushElements(args[0])
	pieces := make([][]byte, 0, 16)
	for _, element := range s.stack[base:] {
		if element.isNull() {
			continue
		}
		if len(pieces) > 0 && len(args) > 1 {
			pieces = append(pieces, args[1].bytes())
		}
		pieces = append(pieces, s.text(element))
	}
	s.stack = s.stack[:base]
	return s.concat(pieces...)
}

func (c *compiler) matches(at site, subject, pattern *node) *node {
	if pattern.kind == kindNull && c.schema == nil {
		return unknown(at)
	}
	if pattern.constant == nil || pattern.constant.kind != kindText {
		return c.report(at, invalid("matches needs a pattern in quotes").Suggest("Write name matches `^[A-Z]\\d+$`."))
	}
	compiled, size, err := c.pattern(string(pattern.constant.bytes()))
	if err != nil {
		return c.report(at, err)
	}
	return c.apply(at, "matches", function{params: []class{text}, result: always(kindBool), test: true, run: func(s *state, args []value) value {
		return boolValue(s.charge(size*args[0].span.length) && compiled.Match(args[0].bytes()))
	}}, subject)
}

// pattern also returns the size of the pattern's program: a match costs at most that much for each byte.
func (c *compiler) pattern(text string) (*regexp.Regexp, int, *fault.Error) {
	tooLarge := invalid("the pattern is too large").Suggest("Use a shorter one, with fewer counted repeats.")
	if len(text) > maxPatternBytes || c.folding.spent > baseWork {
		return nil, 0, tooLarge
	}
	tree, err := syntax.Parse(text, syntax.Perl)
	if bad, ok := errors.AsType[*syntax.Error](err); ok {
		// The error's own message quotes the pattern, which may hold a directive's value.
		return nil, 0, invalid("the pattern is invalid: %s", bad.Code).Suggest("Patterns are in RE2's syntax, which has no look-around or back-references.")
	}
	program, err := syntax.Compile(tree.Simplify())
	if err != nil {
		return nil, 0, tooLarge
	}
	const workPerInstruction = 64
	if c.folding.spent += workPerInstruction * int64(len(program.Inst)); c.folding.spent > baseWork {
		return nil, 0, tooLarge
	}
	compiled, err := regexp.Compile(text)
	if err != nil {
		return nil, 0, tooLarge
	}
	return compiled, len(program.Inst), nil
}

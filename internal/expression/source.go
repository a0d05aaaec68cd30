package expression

import (
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/parser/lexer"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
)

const maxSourceBytes = 64 << 10

// source is a parsed expression. The parser never sees a directive's value: a
// marker stands in its place, which reads as a name outside quotes and as text inside them.
type source struct {
	text       []rune
	root       ast.Node
	marker     string
	markers    *regexp.Regexp // nil without directives
	directives []setting.Part
	// numbers holds each number as it was written, by position, since the parser would round it.
	numbers map[int]string
}

// site is a place in an expression, and the column that is read there, if any.
type site struct {
	at    int
	field string
}

func parse(template setting.Template) (*source, *fault.Error) {
	src := &source{marker: "$directive", numbers: map[int]string{}}
	var literal, marked strings.Builder
	for _, part := range template.Parts {
		if part.Kind == setting.Literal {
			literal.WriteString(part.Text)
		}
	}
	if literal.Len()+len(template.Parts)-1 > maxSourceBytes {
		return nil, invalid("the expression is longer than %d bytes", maxSourceBytes).Suggest("Split it over several transforms.")
	}
	for n := 0; strings.Contains(literal.String(), src.marker); n++ {
		src.marker = "$directive" + strconv.Itoa(n) + "_"
	}
	for _, part := range template.Parts {
		if part.Kind == setting.Literal {
			marked.WriteString(part.Text)
			continue
		}
		marked.WriteString(src.marker + strconv.Itoa(len(src.directives)) + "$")
		src.directives = append(src.directives, part)
	}
	if len(src.directives) > 0 {
		src.markers = regexp.MustCompile(regexp.QuoteMeta(src.marker) + `(\d+)\$`)
	}
	if strings.TrimSpace(marked.String()) == "" {
		return nil, invalid("the expression is empty").Suggest(`Write one, such as amount > 100. For empty text, write '""'.`)
	}
	src.text = []rune(marked.String())
	return src, src.parse()
}

func (src *source) parse() *fault.Error {
	tokens, err := lexer.Lex(file.NewSource(string(src.text)))
	if err != nil {
		return src.syntaxError(err, nil)
	}
	blanked := append([]rune(nil), src.text...)
	for i, token := range tokens {
		if token.Kind != lexer.Number {
			continue
		}
		if spellsDate(tokens[i:]) {
			return src.blame(site{at: token.From}, invalid("a date without quotes would be a subtraction").Suggest(`Write it as date("2031-02-03").`))
		}
		src.numbers[token.From] = token.Value
		copy(blanked[token.From:], []rune(strings.Repeat("0", token.To-token.From)))
	}
	tree, err := parser.Parse(string(blanked))
	if err != nil {
		return src.syntaxError(err, tokens)
	}
	src.root = tree.Node
	return nil
}

func spellsDate(tokens []lexer.Token) bool {
	return len(tokens) > 4 && tokens[1].Value == "-" && tokens[3].Value == "-" && tokens[4].To-tokens[0].From == len("2031-02-03") &&
		len(tokens[0].Value) == 4 && len(tokens[2].Value) == 2 && len(tokens[4].Value) == 2 && tokens[2].Kind == lexer.Number
}

// directive returns the part that a marker's number stands for.
func (src *source) directive(number string) (setting.Part, bool) {
	i, err := strconv.Atoi(number)
	if err != nil || i >= len(src.directives) {
		return setting.Part{}, false
	}
	return src.directives[i], true
}

// findMarkers returns the bounds of each marker in text, and of its number.
func (src *source) findMarkers(text string) [][]int {
	if src.markers == nil {
		return nil
	}
	return src.markers.FindAllStringSubmatchIndex(text, -1)
}

// show makes a piece of the text fit for a message.
func (src *source) show(text string) string {
	if src.markers != nil {
		text = src.markers.ReplaceAllLiteralString(text, "${…}")
	}
	return strings.ReplaceAll(text, "\n", " ")
}

// blame says in err where it arose, unless it says so already, and returns it.
func (src *source) blame(where site, err *fault.Error) *fault.Error {
	const reach, lead = 60, ", in `"
	if err.Field == "" {
		err.Field = where.field
	}
	if strings.Contains(err.Message, lead) {
		return err
	}
	from, to := max(min(where.at, len(src.text))-reach, 0), min(where.at+reach, len(src.text))
	excerpt := strings.TrimSpace(src.show(string(src.text[from:to])))
	if from > 0 {
		excerpt = "…" + excerpt
	}
	if to < len(src.text) {
		excerpt += "…"
	}
	err.Message += lead + excerpt + "`"
	return err
}

func invalid(format string, args ...any) *fault.Error {
	return fault.New(fault.FieldInvalid, format, args...)
}

func (src *source) syntaxError(cause error, tokens []lexer.Token) *fault.Error {
	err := invalid("%s", src.show(cause.Error()))
	parsing, ok := errors.AsType[*file.Error](cause)
	if !ok {
		return err
	}
	err = invalid("%s", src.show(parsing.Message)).Suggest("%s", adviceFor(parsing.Message))
	for i, token := range tokens {
		if token.Location != parsing.Location || !strings.HasPrefix(parsing.Message, "unexpected token") {
			continue
		}
		if token.Kind == lexer.EOF && !strings.HasSuffix(parsing.Message, "EOF") {
			continue
		}
		if err.Message = "unexpected " + fault.Quote(src.show(token.Value)); token.Kind == lexer.EOF {
			err = invalid("the expression ends too soon").Suggest("Finish it: an operator needs a value after it, and a bracket must be closed.")
		} else if advice := adviceAt(tokens[:i+1]); advice != "" {
			err.Suggestion = advice
		}
	}
	return src.blame(site{at: parsing.From}, err)
}

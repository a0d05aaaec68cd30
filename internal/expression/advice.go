package expression

import (
	"slices"
	"strings"

	"github.com/expr-lang/expr/parser/lexer"

	"github.com/penstock-io/penstock/fault"
)

const quotingAdvice = `Text needs quotes inside YAML's own, as in '"some text"'. A column with an odd name is $env["odd name"].`

// adviceFor answers a message of the parser.
func adviceFor(message string) string {
	switch {
	case strings.Contains(message, "escape"):
		return "Double the backslash, or put the text between backticks, where a backslash is itself."
	case strings.Contains(message, "not terminated"):
		return "Close the quotes."
	case strings.Contains(message, "??"):
		return "Add parentheses, as in (amount ?? 0) > 100."
	case strings.Contains(message, "exceeds maximum"):
		return "Split it over several transforms."
	case strings.Contains(message, "arguments"):
		return "Give an array and a condition, as in any(tags, # == \"new\")."
	}
	return quotingAdvice
}

// adviceAt recognises the habits of SQL and other languages in the last token, which the parser refused.
func adviceAt(tokens []lexer.Token) string {
	last, before := tokens[len(tokens)-1], ""
	if len(tokens) > 1 {
		before = tokens[len(tokens)-2].Value
	}
	if word := strings.ToLower(last.Value); last.Kind != lexer.String {
		if word == "=" && (before == "==" || before == "!=") {
			return "Write " + before + " with two characters."
		}
		if word == ">" && before == "<" {
			return "Write != for <>."
		}
		if advice := adviceOnWord(word); advice != "" {
			return advice
		}
	}
	if advice := adviceOnWord(strings.ToLower(before)); advice != "" && tokens[len(tokens)-2].Kind == lexer.Identifier {
		return advice
	}
	if last.Value == "," && slices.ContainsFunc(tokens, func(t lexer.Token) bool { return t.Is(lexer.Operator, "in", "if") }) {
		return adviceOnWord("in") + " " + adviceOnWord("case")
	}
	return ""
}

func adviceOnWord(word string) string {
	switch word {
	case "=":
		return "Write == to compare."
	case "and", "&":
		return "Write && or and, in lower case, between two conditions."
	case "or":
		return "Write || or or, in lower case, between two conditions."
	case "not":
		return "Write ! or not, in lower case."
	case "is":
		return "Write x == nil or x != nil."
	case "in":
		return `Write x in ["a", "b"], with square brackets.`
	case "like", "ilike", "contains", "startswith", "endswith", "matches":
		return `Write name contains "a", name startsWith "a", name endsWith "a" or name matches "^a".`
	case "between":
		return "Write 1 <= x <= 9."
	case "case", "when", "then", "if":
		return "To choose a value, write condition ? a : b."
	case "as", "::":
		return "Convert with int(x), decimal(x), string(x) or date(x), or with the cast transform."
	case ".", "#":
		return "Name a column by itself, as in amount > 100. # stands only inside any, map, filter and the like."
	}
	return ""
}

func adviceOnFunction(name string) string {
	switch strings.ToLower(name) {
	case "length", "size":
		return `Did you mean "len"?`
	case "ifnull", "nvl", "isnull", "default":
		return "Write a ?? b for a default, or a == nil for a test."
	case "concat":
		return "Join text with +."
	case "substr", "substring", "left", "right":
		return "Take a slice, as in name[0:3] or name[-4:]."
	case "str", "tostring":
		return `Did you mean "string"?`
	case "tolowercase", "tolower":
		return `Did you mean "lower"?`
	case "touppercase", "toupper":
		return `Did you mean "upper"?`
	case "md5", "hash":
		return "Use sha256(x) or, to hide a value, the mask transform with method: hash."
	}
	if advice := adviceOnWord(strings.ToLower(name)); advice != "" {
		return advice
	}
	if nearest := fault.Nearest(name, Functions()); nearest != "" {
		return fault.Choose(name, []string{nearest})
	}
	return "Use one of: " + strings.Join(Functions(), ", ") + "."
}

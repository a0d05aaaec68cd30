package transform

import (
	"strings"
	"unicode"

	"github.com/penstock-io/penstock/connector"
)

type keysCaseSettings struct {
	Case  string `json:"case" default:"snake" enum:"snake,camel,pascal,kebab,screaming_snake,dot" example:"snake" scaffold:"true" formerly:"mode,style,to" doc:"The style: unit_price, unitPrice, UnitPrice, unit-price, UNIT_PRICE or unit.price."`
	Words string `json:"words" default:"careful" enum:"careful,plain" doc:"careful splits HTTPServer in two and keeps the underscore of _id. plain splits only at punctuation and after a small letter, and keeps no punctuation."`
	Deep
}

func newKeysCase(settings keysCaseSettings) (connector.Transform, error) {
	return &rename{style: settings.Case, nested: settings.Nested, newName: func(old string) string { return inCase(settings.Case, old, settings.Words != "plain") }}, nil
}

func inCase(style, name string, careful bool) string {
	parts := words(name, careful)
	if len(parts) == 0 {
		return name
	}
	separator := "_"
	switch style {
	case "camel", "pascal":
		separator = ""
	case "kebab":
		separator = "-"
	case "dot":
		separator = "."
	}
	for i, word := range parts {
		letters := []rune(strings.ToLower(word))
		if style == "pascal" || (style == "camel" && i > 0) {
			letters[0] = unicode.ToTitle(letters[0])
		}
		if parts[i] = string(letters); style == "screaming_snake" {
			parts[i] = strings.ToUpper(word)
		}
	}
	if !careful {
		return strings.Join(parts, separator)
	}
	// Leading underscores set _id apart from id.
	return name[:len(name)-len(strings.TrimLeft(name, "_"))] + strings.Join(parts, separator)
}

// words splits at everything but letters and digits, and where a capital starts a word: userID2 and, if careful, HTTPServer.
func words(name string, careful bool) []string {
	var found []string
	for run := range strings.FieldsFuncSeq(name, func(r rune) bool { return !unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark) }) {
		letters, start := []rune(run), 0
		for i := 1; i < len(letters); i++ {
			lowerFollows := careful && i+1 < len(letters) && unicode.IsLower(letters[i+1])
			if unicode.IsUpper(letters[i]) && (unicode.IsLower(letters[i-1]) || lowerFollows) {
				found, start = append(found, string(letters[start:i])), i
			}
		}
		found = append(found, string(letters[start:]))
	}
	return found
}

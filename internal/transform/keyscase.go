package transform

import (
	"strings"
	"unicode"

	"github.com/penstock-io/penstock/connector"
)

type keysCaseSettings struct {
	Case string `json:"case" default:"snake" enum:"snake,camel,pascal,kebab,screaming_snake,dot" example:"snake" scaffold:"true" formerly:"mode,style,to" doc:"The style: unit_price, unitPrice, UnitPrice, unit-price, UNIT_PRICE or unit.price."`
}

func newKeysCase(settings keysCaseSettings) (connector.Transform, error) {
	return &rename{style: settings.Case, newName: func(old string) string { return inCase(settings.Case, old) }}, nil
}

func inCase(style, name string) string {
	parts := words(name)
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
	// Leading underscores set _id apart from id.
	return name[:len(name)-len(strings.TrimLeft(name, "_"))] + strings.Join(parts, separator)
}

// words splits at everything but letters and digits, and where a capital starts a word: userID2, HTTPServer.
func words(name string) []string {
	var found []string
	for run := range strings.FieldsFuncSeq(name, func(r rune) bool { return !unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark) }) {
		letters, start := []rune(run), 0
		for i := 1; i < len(letters); i++ {
			lowerFollows := i+1 < len(letters) && unicode.IsLower(letters[i+1])
			if unicode.IsUpper(letters[i]) && (unicode.IsLower(letters[i-1]) || lowerFollows) {
				found, start = append(found, string(letters[start:i])), i
			}
		}
		found = append(found, string(letters[start:]))
	}
	return found
}

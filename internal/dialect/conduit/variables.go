package conduit

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"

	"github.com/penstock-io/penstock/internal/dialect"
)

// A variable travels as its name between two marks. The mark is a letter, so that a template takes the whole for
// text inside quotes and for a name outside them, and no list or reference is parted within it.
const mark = "\uA66E"

var (
	variableName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z_]\w*$`) })
	marked       = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(mark + `([A-Za-z_]\w*)` + mark) })
)

// expand finds $X and ${X} as Conduit does. What cannot name a variable becomes nothing there too.
func expand(text string) string {
	return os.Expand(text, func(name string) string {
		if !variableName().MatchString(name) {
			return ""
		}
		return mark + name + mark
	})
}

// expanded is expand with its findings. They quote nothing, since the text may be a password.
func (n node) expanded() string {
	lost := false
	os.Expand(n.value.Text, func(name string) string {
		lost = lost || !variableName().MatchString(name)
		return ""
	})
	if marked().MatchString(n.value.Text) {
		n.unsupported("%s has a name between two characters U+A66E, which would be taken for a variable", n.name()).Suggest("Put the text in a variable.")
	} else if lost {
		n.differs("%s has a $ before what cannot name a variable, and as in Conduit both are left out", n.name()).
			Suggest("There is no escape for $, and no default for a variable. Put text that has a $ in a variable.")
	}
	return expand(n.value.Text)
}

func hasVariable(text string) bool { return marked().MatchString(text) }

// directives spells text for a native file.
func directives(text string) string {
	return marked().ReplaceAllString(dialect.Literal(text), "$${env:$1}")
}

// shown spells it for a message.
func shown(text string) string { return marked().ReplaceAllString(text, "$${$1}") }

func eachWithDirectives(texts []string) (native []string) {
	for _, text := range texts {
		native = append(native, directives(text))
	}
	return native
}

// quoted spells text in an expression. No $ of its own can start or escape a directive.
func quoted(text string) string {
	var code strings.Builder
	for _, r := range text {
		switch i := strings.IndexRune("\"\\\n\r\t", r); {
		case i >= 0:
			code.WriteString(`\` + `"\nrt`[i:i+1])
		case r < ' ' || r == '$':
			fmt.Fprintf(&code, `\u%04x`, r)
		default:
			code.WriteRune(r)
		}
	}
	return `"` + directives(code.String()) + `"`
}

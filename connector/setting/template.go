package setting

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/record"
)

// Template is a text setting whose directives are kept apart from the text
// around them, so that its reader can bind them as values and fill in ${stream}.
type Template struct{ Parts []Part }

// Part is a piece of a Template.
type Part struct {
	Kind PartKind
	// Text is the literal text or the directive's value; of a Pending part, the directive itself.
	Text string
	// Type is a param's declared type, or a cell's. Other values are Strings.
	Type record.Type
	// Foreign marks a value that neither the config's author nor the operator chose.
	Foreign bool
	// Cell marks a value of a parent row, and Today one that changes with the date.
	Cell, Today bool
}

// PartKind says where a Part came from.
type PartKind uint8

// The kinds of part.
const (
	// Literal is text that the config's author wrote.
	Literal PartKind = iota
	// Bound is a directive's value. It is data, never syntax.
	Bound
	// Pending is a directive whose value is not known, because only the text is being checked.
	Pending
	// Stream is ${stream}.
	Stream
)

// Plain returns a template without directives.
func Plain(text string) Template { return Template{[]Part{{Text: text}}} }

// Empty reports whether the setting was left out or is "".
func (t Template) Empty() bool {
	return !slices.ContainsFunc(t.Parts, func(p Part) bool { return p.Text != "" || p.Kind == Stream })
}

// Pending reports whether some directive's value is not known.
func (t Template) Pending() bool { return t.has(Pending) }

// PerStream reports whether the text depends on the stream.
func (t Template) PerStream() bool { return t.has(Stream) }

func (t Template) has(kind PartKind) bool {
	return slices.ContainsFunc(t.Parts, func(p Part) bool { return p.Kind == kind })
}

// For returns the text for a stream, with values put in as they are. It is not for SQL or expressions.
func (t Template) For(stream string) string {
	var text strings.Builder
	for _, part := range t.Parts {
		if part.Kind == Stream {
			part.Text = stream
		}
		text.WriteString(part.Text)
	}
	return text.String()
}

var hostAndPort = regexp.MustCompile(`^[\w.:,\[\]-]*$`)

// url joins the parts so that a value stays inside the component where it
// stands. A value at the very start is the URL, or its base, and is kept as it is.
func (t Template) url() string {
	var text strings.Builder
	for i, part := range t.Parts {
		_, afterScheme, started := strings.Cut(text.String(), "://")
		switch {
		case part.Kind != Bound || !started:
		case !strings.ContainsAny(afterScheme, "/?#") && !inUserInfo(t.Parts[i+1:]) && hostAndPort.MatchString(part.Text):
		default:
			part.Text = strings.ReplaceAll(url.QueryEscape(part.Text), "+", "%20")
		}
		text.WriteString(part.Text)
	}
	return text.String()
}

// inUserInfo reports whether an @ follows before the authority ends.
func inUserInfo(rest []Part) bool {
	for _, part := range rest {
		if i := strings.IndexAny(part.Text, "@/?#"); part.Kind == Literal && i >= 0 {
			return part.Text[i] == '@'
		}
	}
	return false
}

// QueryKey returns the name of the URL's parameter in whose value the part stands. It reports false outside the query.
func (t Template) QueryKey(part int) (key string, inQuery bool) {
	_, query, inQuery := strings.Cut(Template{t.Parts[:part]}.url(), "?")
	key, _, named := strings.Cut(query[strings.LastIndexByte(query, '&')+1:], "=")
	if key, err := url.QueryUnescape(key); named && err == nil {
		return key, inQuery
	}
	return "", inQuery
}

// PicksHost reports whether, in a URL, the part has a say in which server is reached, or how it is logged in to.
func (t Template) PicksHost(part int) bool {
	if key, inQuery := t.QueryKey(part); inQuery {
		return slices.Contains([]string{"", "host", "hostaddr", "port", "service", "servicefile", "passfile"}, key) || strings.HasPrefix(key, "ssl")
	}
	_, afterScheme, started := strings.Cut(Template{t.Parts[:part]}.url(), "://")
	return !started || (!strings.ContainsAny(afterScheme, "/?#") && !inUserInfo(t.Parts[part+1:]))
}

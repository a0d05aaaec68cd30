package op

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/penstock-io/penstock/fault"
)

// Screen shows results to a person. It keeps what came from their data or config from acting on the terminal.
type Screen struct {
	// Out takes the result, and Err what is wrong.
	Out, Err io.Writer
	// File and Config are the name and text of the pipeline file, if the command read one.
	File, Config string
	// Hide takes the secrets out of a line of Config. Without it no line is shown.
	Hide func(line string) string
	// Registry lets suggestions name commands where they name tools.
	Registry *Registry
	// Colour says that Out is a terminal that shows it.
	Colour bool

	shown map[string]bool
}

// printable spells out control characters, and those that reorder text.
func printable(text string) string {
	var shown strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			shown.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			shown.WriteRune(r)
		}
	}
	return shown.String()
}

// Line writes one line.
func (s *Screen) Line(format string, args ...any) {
	fmt.Fprintln(s.Out, printable(fmt.Sprintf(format, args...)))
}

// Tint is a terminal's code for a colour.
type Tint string

// The tints.
const (
	Green  Tint = "32"
	Yellow Tint = "33"
	Red    Tint = "31"
	Alarm  Tint = "1;31"
)

// Tinted is Line, in colour where that can be shown.
func (s *Screen) Tinted(tint Tint, format string, args ...any) {
	if !s.Colour {
		s.Line(format, args...)
		return
	}
	fmt.Fprintf(s.Out, "\x1b[%sm%s\x1b[0m\n", tint, printable(fmt.Sprintf(format, args...)))
}

// Document writes text of Penstock's own as it is.
func (s *Screen) Document(text string) { fmt.Fprint(s.Out, text) }

// Table writes rows in aligned columns.
func (s *Screen) Table(rows [][]string) {
	table := tabwriter.NewWriter(s.Out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = printable(cell)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	_ = table.Flush() // like any other terminal output
}

// Problem writes a finding or an error, with the line of the pipeline file that it is about. It writes each only once.
func (s *Screen) Problem(e *fault.Error) {
	// A whole line must be searched for secrets, for each finding, however little of it is shown.
	const longestLine = 16 << 10
	identity := fmt.Sprint(e.Code, e.ConfigPath, e.Line, fault.Cut(e.Message, 200))
	if s.shown[identity] {
		return
	}
	if s.shown == nil {
		s.shown = map[string]bool{}
	}
	s.shown[identity] = true
	fmt.Fprintf(s.Err, "%s: %s [%s]\n", cmp.Or(e.Severity, fault.SeverityError), printable(e.Message), e.Code)
	if lines := strings.Split(s.Config, "\n"); e.File == "" && s.File != "" && s.Hide != nil && e.Line > 0 && e.Line <= int64(len(lines)) && len(lines[e.Line-1]) <= longestLine {
		number := strconv.FormatInt(e.Line, 10)
		margin := strings.Repeat(" ", len(number))
		line, before := s.excerpt(lines[e.Line-1], e.Column)
		// Hide leaves a very short secret alone, and this finding points right at one.
		if e.Code == fault.LintSecret {
			line = string([]rune(line)[:before]) + "…"
		}
		fmt.Fprintf(s.Err, " %s--> %s:%d:%d\n %s | %s\n %s | %s^\n", margin, printable(s.File), e.Line, e.Column, number, line, margin, strings.Repeat(" ", before))
	}
	if advice := cmp.Or(e.Suggestion, e.Code.Describe().Remedy); advice != "" {
		fmt.Fprintf(s.Err, "  %s\n", printable(s.Registry.InCommandWords(advice)))
	}
}

// excerpt returns the part of a line around a column, and how many characters stand before that column.
func (s *Screen) excerpt(line string, column int) (text string, before int) {
	const reach = 60
	hidden := func(text string) []rune {
		return []rune(strings.NewReplacer("\t", " ", "\r", "").Replace(s.Hide(text)))
	}
	written := []rune(line)
	runes, start := hidden(line), hidden(string(written[:min(max(column-1, 0), len(written))]))
	// Hiding moves the column. One inside a secret goes to the start of its mask.
	at := 0
	for at < min(len(runes), len(start)) && runes[at] == start[at] {
		at++
	}
	lead := printable(string(runes[max(at-reach, 0):at]))
	return lead + printable(string(runes[at:min(at+reach, len(runes))])), len([]rune(lead))
}

// Number writes a count with its thousands set apart.
func Number(count int64) string {
	digits := strconv.FormatInt(count, 10)
	for at := len(digits) - 3; at > 0; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

// InCommandWords turns the tools that a text names into their commands.
func (r *Registry) InCommandWords(text string) string {
	for _, operation := range r.Operations {
		if strings.Contains(operation.Name, "_") {
			text = strings.ReplaceAll(text, operation.Name, `"penstock `+operation.Command+`"`)
		}
	}
	return text
}

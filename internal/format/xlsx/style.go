package xlsx

import (
	"strings"

	"github.com/penstock-io/penstock/fault"
)

// style is what a number format says that a number means.
type style struct {
	date, clock bool
	// elapsed is set if the hours go on past a day, as in [h]:mm.
	elapsed bool
	// pattern is a format that pads a code with zeros, such as 00000-0000.
	pattern string
}

func (a archive) readStyles(part string) ([]style, *fault.Error) {
	var sheet struct {
		Formats []struct {
			ID   int    `xml:"numFmtId,attr"`
			Code string `xml:"formatCode,attr"`
		} `xml:"numFmts>numFmt"`
		Cells []struct {
			Format int `xml:"numFmtId,attr"`
		} `xml:"cellXfs>xf"`
	}
	if err := a.decode(part, &sheet); err != nil {
		return nil, err
	}
	custom := map[int]style{}
	for _, f := range sheet.Formats {
		custom[f.ID] = styleOf(f.Code)
	}
	styles := make([]style, len(sheet.Cells))
	for i, cell := range sheet.Cells {
		var found bool
		if styles[i], found = custom[cell.Format]; !found {
			styles[i] = builtInStyle(cell.Format)
		}
	}
	return styles, nil
}

// builtInStyle knows the formats of ECMA-376 part 1, 18.8.30. Those from 27 to 36 and from 50 on are East Asian and Thai.
func builtInStyle(id int) style {
	switch id {
	case 14, 15, 16, 17, 27, 28, 29, 30, 31, 36, 50, 51, 52, 53, 54, 57, 58, 71, 72, 73, 74, 81:
		return style{date: true}
	case 18, 19, 20, 21, 32, 33, 45, 47, 75, 76, 78, 80:
		return style{clock: true}
	case 34, 35, 55, 56: // a date or a time, by the reader's language
		return style{clock: true}
	case 22, 77:
		return style{date: true, clock: true}
	case 46, 79:
		return style{elapsed: true}
	}
	return style{}
}

func styleOf(code string) style {
	symbols, shown, elapsed := firstSection(code)
	switch {
	case elapsed:
		return style{elapsed: true}
	case strings.Count(symbols, "0") > 1 && strings.Trim(symbols, "0- ") == "" && strings.Trim(shown, "0-. /") == "" &&
		strings.Count(shown, "0") == strings.Count(symbols, "0"):
		return style{pattern: shown}
	case strings.ContainsAny(symbols, "#?") || strings.Contains(symbols, "general"):
		return style{}
	}
	clock := strings.ContainsAny(symbols, "hs")
	// Letters beside digits are units that lack their quotes, except in fractions of a second.
	if before, _, digits := strings.Cut(symbols, "0"); digits && !strings.HasSuffix(strings.TrimRight(before, ".,"), "s") {
		return style{}
	}
	return style{date: strings.ContainsAny(symbols, "yd") || (!clock && strings.Contains(symbols, "m")), clock: clock}
}

// firstSection reads the part of a format that applies to positive numbers. symbols is
// what has a meaning, in lower case, and shown is that with the literal text in place.
func firstSection(code string) (symbols, shown string, elapsed bool) {
	var meant, all strings.Builder
	for code != "" && code[0] != ';' {
		first, rest := code[:1], code[1:]
		var inner string
		switch first {
		case `"`:
			inner, rest, _ = strings.Cut(rest, `"`)
			all.WriteString(inner)
		case "[": // a colour, condition or language, unless it is a unit of time
			inner, rest, _ = strings.Cut(rest, "]")
			elapsed = elapsed || (inner != "" && strings.Trim(inner, "hmsHMS") == "")
		case `\`, "_", "*": // the next character is a literal, a space's width or a filler
			n := min(len(rest), 1)
			if inner, rest = rest[:n], rest[n:]; first == `\` {
				all.WriteString(inner)
			}
		default:
			meant.WriteString(first)
			all.WriteString(first)
		}
		code = rest
	}
	return strings.ToLower(meant.String()), all.String(), elapsed
}

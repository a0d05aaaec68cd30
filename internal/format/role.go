package format

import (
	"strings"

	"github.com/penstock-io/penstock/record"
)

// role is what a row seems to be, by how its cells differ from those below.
type role int

const (
	unclear role = iota
	naming
	data
)

func roleOf(row *SampleRow, below []SampleRow) role {
	columns := make(map[int]*[kinds]int, len(row.Cells))
	for _, cell := range row.Cells {
		columns[cell.Column] = new([kinds]int)
	}
	for _, r := range below {
		for _, cell := range r.Cells {
			if seen := columns[cell.Column]; seen != nil {
				seen[kindOf(cell.Text)]++
			}
		}
	}
	names, years := 0, 0
	for _, cell := range row.Cells {
		seen := columns[cell.Column]
		switch kind := kindOf(cell.Text); {
		case kind == words:
			names += count(seen[words] < seen[number]+seen[year]+seen[moment]+seen[truth])
		case kind == moment && seen[moment] == 0 && seen[number]+seen[year] > 0:
			names++
		case kind == year && seen[year] < seen[number]:
			years++
		default:
			return data
		}
	}
	// One year above numbers may be just a number.
	if names > 0 || years > 1 {
		return naming
	}
	return unclear
}

// kind is what a cell looks like, in any spelling.
type kind int

const (
	words kind = iota
	number
	year
	moment
	truth
	kinds
)

func kindOf(cell string) kind {
	cell = strings.TrimSpace(cell)
	madeOf := func(marks string) bool {
		return strings.ContainsAny(cell, "0123456789") && strings.Trim(strings.TrimLeft(cell, "+-"), "0123456789"+marks) == ""
	}
	switch _, _, temporal := record.ParseTemporal([]byte(cell)); {
	case len(cell) == 4 && madeOf("") && cell >= "1900" && cell < "2100":
		return year
	case madeOf(".,' %$€£"):
		return number
	case temporal || madeOf("-./: "):
		return moment
	case strings.EqualFold(cell, "true") || strings.EqualFold(cell, "false"):
		return truth
	}
	return words
}

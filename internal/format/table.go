package format

import (
	"strconv"
	"strings"

	"github.com/penstock-io/penstock/record"
)

// SampleRows is how many of a table's first rows with a value FindHeader wants to see.
const SampleRows = 64

// SampleRow is one of the first rows of a CSV file or a sheet that has a value.
type SampleRow struct {
	Cells []string
	// AfterGap says that an empty row stands right above this one.
	AfterGap bool
}

// FindHeader returns the index of the row that names the columns; those above it are a title.
// sure is false if the first row could as well be the header of a table of one column.
func FindHeader(rows []SampleRow) (index int, sure bool) {
	const mostTitleRows = 20
	width, reach := UsualWidth(rows), 0
	for _, row := range rows {
		if len(row.Cells) == width {
			reach = max(reach, used(row))
		}
	}
	for index < min(len(rows), mostTitleRows) && (filled(rows[index]) == 1 || used(rows[index]) < reach) {
		index++
	}
	if index == 0 || index == len(rows) || len(rows[index].Cells) != width || reach < 2 {
		return 0, true
	}
	first, header := rows[0], rows[index]
	lone, padded := filled(first) == 1, len(first.Cells) == width
	switch {
	case lone && header.AfterGap && !looksTyped(header.Cells[0]) && filled(header) >= reach-1:
		return index, true
	case !namesColumns(header):
		return 0, true
	case header.AfterGap || hasTypedColumn(rows[index+1:]) || (lone && padded && reach > 2):
		return index, true
	case lone && !padded && strings.Contains(first.Cells[0], " "):
		return index, reach > 2
	}
	return 0, true
}

// UsualWidth returns the number of cells that most rows have, or the greater of two as common.
// Rows of one cell at the top are not counted, since they may be a title.
func UsualWidth(rows []SampleRow) int {
	counts, usual := map[int]int{}, 1
	for _, row := range rows {
		width := len(row.Cells)
		if width == 1 && len(counts) == 0 {
			continue
		}
		if counts[width]++; counts[width] > counts[usual] || (counts[width] == counts[usual] && width > usual) {
			usual = width
		}
	}
	return usual
}

func filled(row SampleRow) int {
	count := 0
	for _, cell := range row.Cells {
		if cell != "" {
			count++
		}
	}
	return count
}

// used counts the cells up to the last one with a value.
func used(row SampleRow) int {
	count := len(row.Cells)
	for count > 0 && row.Cells[count-1] == "" {
		count--
	}
	return count
}

// namesColumns allows one cell without a name, for an index column.
func namesColumns(row SampleRow) bool {
	for _, cell := range row.Cells {
		if looksTyped(cell) || strings.HasPrefix(cell, " ") {
			return false
		}
	}
	return filled(row) >= max(used(row)-1, 2)
}

func hasTypedColumn(rows []SampleRow) bool {
	if len(rows) == 0 {
		return false
	}
	for column := range rows[0].Cells {
		typed := 0
		for _, row := range rows {
			if column < len(row.Cells) && looksTyped(row.Cells[column]) {
				typed++
			}
		}
		if 2*typed > len(rows) {
			return true
		}
	}
	return false
}

// looksTyped reports whether the cell is a number, date or truth value in any spelling.
func looksTyped(cell string) bool {
	_, _, temporal := record.ParseTemporal([]byte(cell))
	return temporal || strings.EqualFold(cell, "true") || strings.EqualFold(cell, "false") ||
		(strings.ContainsAny(cell, "0123456789") && strings.Trim(cell, "0123456789+-.,/: ") == "")
}

// ColumnNames makes a header's cells distinct names: an empty one is column_N, and a repeat gets _2, _3 and so on.
func ColumnNames(header []string) []string {
	names, taken, used := make([]string, len(header)), map[string]bool{}, map[string]int{}
	for i, cell := range header {
		names[i] = strings.TrimSpace(cell)
		taken[names[i]] = true
	}
	for i, name := range names {
		if used[name]++; name != "" && used[name] == 1 {
			continue
		}
		base, n := name, used[name]
		if name == "" {
			base, n = "column", i+1
		}
		for taken[base+"_"+strconv.Itoa(n)] {
			n++
		}
		names[i] = base + "_" + strconv.Itoa(n)
		taken[names[i]] = true
	}
	return names
}

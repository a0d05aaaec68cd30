package format

import (
	"strconv"
	"strings"

	"github.com/penstock-io/penstock/fault"
)

// CheckSkip refuses a skip_rows that passes the end of a file, given its last row with a value.
// An empty file is no fault of the setting's, nor is a skipped header with no rows below it.
func (s *ReadSettings) CheckSkip(lastRow int) *fault.Error {
	if s.SkipRows == nil || lastRow == 0 || *s.SkipRows <= lastRow-count(s.Header) {
		return nil
	}
	return fault.New(fault.FieldInvalid, "skip_rows is %d, but nothing stands below row %d", *s.SkipRows, lastRow).At("skip_rows").
		Suggest("Set it to the number of rows above the header, or leave it out.")
}

// KeepsEmpty reports whether a row without any value is a row of NULLs: usually, unless the settings say.
func (s *ReadSettings) KeepsEmpty(usually bool) bool {
	if s.KeepEmpty == nil {
		return usually
	}
	return *s.KeepEmpty
}

// Named returns a header's cell as the settings want it read.
func (s *ReadSettings) Named(cell string) string {
	if s.LowerNames {
		return strings.ToLower(cell)
	}
	return cell
}

// ColumnNames makes a header's cells distinct names: an empty one is column_N, and a repeat gets _2, _3 and so on.
func ColumnNames(header []string) []string {
	names, taken, used := make([]string, len(header)), map[string]bool{}, map[string]int{}
	for i, cell := range header {
		if strings.TrimSpace(cell) != "" {
			names[i] = cell
		}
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

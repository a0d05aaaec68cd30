package xlsx

import (
	"context"
	"slices"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
)

// findTop returns the number of the table's first row, and that of a title above it, or 0.
func (w *workbook) findTop(ctx context.Context, from sheet, settings *format.ReadSettings) (top, title int, _ *fault.Error) {
	switch {
	case settings.SkipRows != nil:
		return min(*settings.SkipRows, maxRows) + 1, 0, nil
	case !settings.Header:
		return 1, 0, nil
	}
	var rows []row
	_, err := w.eachRow(ctx, from, func(r *row) bool {
		rows = append(rows, row{r.number, slices.Clone(r.cells)})
		return len(rows) < format.SampleRows
	})
	if err != nil || len(rows) == 0 {
		return 1, 0, err
	}
	wide := firstWideRow(rows)
	index, sure := format.FindHeader(sample(rows, wide))
	// One name for three columns or more is no likelier a header than a title.
	if !sure || (index == 0 && len(rows[0].cells) == 1 && len(rows[wide].cells) > 2) {
		return 0, 0, fault.New(fault.DataAmbiguous, "row %d could be a title or the header", rows[0].number).At("skip_rows").
			Suggest("Set skip_rows to %d if row %d names the columns, or to %d if row %d does.",
				rows[wide].number-1, rows[wide].number, rows[0].number-1, rows[0].number)
	}
	if index > 0 {
		title = rows[0].number
	}
	return rows[index].number, title, nil
}

// firstWideRow returns the first that has more than half as many values as the fullest,
// and is not set apart from a fuller row below it.
func firstWideRow(rows []row) int {
	fullest := 0
	for _, r := range rows {
		fullest = max(fullest, len(r.cells))
	}
	i := slices.IndexFunc(rows, func(r row) bool { return 2*len(r.cells) > fullest })
	for i+1 < len(rows) && rows[i+1].number > rows[i].number+1 && len(rows[i+1].cells) > len(rows[i].cells) {
		i++
	}
	return i
}

// sample lines the rows up under the values of the wide row. A sheet's rows have no length of
// their own, so margins, side notes and empty last cells would otherwise hide the table's width.
func sample(rows []row, wide int) []format.SampleRow {
	places := map[int]int{}
	for i, c := range rows[wide].cells {
		places[c.column] = i
	}
	sampled := make([]format.SampleRow, len(rows))
	for i, r := range rows {
		cells := make([]string, len(places))
		for j, c := range r.cells {
			if i < wide {
				cells[j] = c.text
			} else if place, ok := places[c.column]; ok {
				cells[place] = c.text
			}
		}
		// Padded, a title over two columns would be taken for a header that lacks a name.
		if i < wide && len(cells) == 2 {
			cells = cells[:1]
		}
		sampled[i] = format.SampleRow{Cells: cells, AfterGap: i > 0 && r.number > rows[i-1].number+1}
	}
	return sampled
}

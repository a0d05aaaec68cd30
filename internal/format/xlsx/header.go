package xlsx

import (
	"context"
	"math"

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
	rows, err := w.sample(ctx, from)
	if err != nil || len(rows) == 0 {
		return 1, 0, err
	}
	header := format.FindHeader(rows)
	if header.Rival > 0 {
		return 0, 0, header.Doubt(rows)
	}
	if header.Index > 0 {
		title = rows[0].Line
	}
	return rows[header.Index].Line, title, nil
}

func (w *workbook) sample(ctx context.Context, from sheet) (rows []format.SampleRow, _ *fault.Error) {
	const mostBytes, cellBytes = 1 << 20, 32
	size := 0
	_, err := w.eachRow(ctx, from, func(r *row) bool {
		// A sheet's rows have no end of their own.
		sampled := format.SampleRow{Line: r.number, Width: math.MaxInt, AfterGap: len(rows) > 0 && r.number > rows[len(rows)-1].Line+1}
		for _, c := range r.cells {
			sampled.Cells = append(sampled.Cells, format.SampleCell{Column: c.column, Text: c.text})
			size += cellBytes + len(c.text)
		}
		rows = append(rows, sampled)
		return len(rows) < format.SampleRows && size < mostBytes
	})
	return rows, err
}

package xlsx

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/record"
)

// previewRows is how many rows of each file a preview looks at to choose types.
const previewRows = 2000

// table is what a first reading finds out about one input.
type table struct {
	file     string
	sheet    sheet
	settings *format.ReadSettings
	// above is the number of the row above the first of data; last is that of the last.
	above, last int
	rows        int
	// columns has an entry for each of the sheet's, up to the last in use.
	columns []column

	title, emptyRows int
	merged           merge
	failed, stale    string // the first cell with an error, and with a result that may be out of date
}

type column struct {
	header string
	// field.Name is empty for a column with neither a header nor a value, which is left out.
	field record.Field
}

func (w *workbook) survey(ctx context.Context, file string, request *format.ReadRequest) (t *table, err *fault.Error) {
	t = &table{file: file, settings: &request.ReadSettings}
	if t.sheet, err = w.choose(ctx, request.Sheet); err != nil {
		return nil, err.InFile(file, 0, 0)
	}
	top, title, err := w.findTop(ctx, t.sheet, t.settings)
	if err != nil {
		return nil, err.InFile(file, 0, 0)
	}
	t.title, t.above = title, maxRows
	var refused *fault.Error
	end := 0
	t.merged, err = w.eachRow(ctx, t.sheet, func(r *row) bool {
		if end = r.number; r.number >= top {
			refused = t.add(r, w.stale)
		}
		return refused == nil && (!request.Preview || t.rows < previewRows)
	})
	if err != nil {
		return nil, err.InFile(file, 0, 0)
	}
	if err := t.settings.CheckSkip(end); err != nil {
		return nil, err.InFile(file, 0, 0)
	}
	t.nameColumns()
	return t, refused
}

// add takes note of the table's next row.
func (t *table) add(r *row, stale bool) *fault.Error {
	first := t.last == 0
	isHeader := first && t.settings.Header
	switch {
	case isHeader:
		t.above = r.number
	case first:
		t.above, t.rows = r.number-1, 1
	default:
		t.rows, t.emptyRows = t.rows+1, t.emptyRows+r.number-t.last-1
	}
	t.last = r.number
	for _, c := range r.cells {
		for len(t.columns) <= c.column {
			t.columns = append(t.columns, column{field: record.Field{Untyped: true}})
		}
		col := &t.columns[c.column]
		switch {
		case c.origin == uncalculated:
			return t.uncalculated(r, c)
		case isHeader:
			col.header = c.text
		case t.isNull(c):
			continue
		default:
			col.field = record.Widen(col.field, record.Field{Type: c.kind})
		}
		if c.origin == failed && t.failed == "" {
			t.failed = fmt.Sprintf("%s in %s", fault.Quote(c.text), reference(c.column, r.number))
		}
		if c.origin == calculated && stale && t.stale == "" {
			t.stale = reference(c.column, r.number)
		}
	}
	return nil
}

func (t *table) isNull(c cell) bool {
	return c.kind == record.String && slices.Contains(t.settings.NullValues, c.text)
}

func (t *table) uncalculated(r *row, c cell) *fault.Error {
	return fault.New(fault.DataUnsupported, "the formula in %s, %s, was saved without its result", reference(c.column, r.number), fault.Quote(c.text)).
		Suggest(recalculate).InFile(t.file, int64(r.number), c.column+1)
}

const recalculate = "Open the workbook in a spreadsheet program, calculate it and save it."

// nameColumns counts from column A, so that a column without a header has the same name in every file.
func (t *table) nameColumns() {
	headers := make([]string, len(t.columns))
	for i, c := range t.columns {
		headers[i] = t.settings.Named(strings.TrimSpace(c.header))
	}
	for i, name := range format.ColumnNames(headers) {
		c := &t.columns[i]
		if c.header == "" && c.field.Untyped {
			continue
		}
		c.field.Name = name
		if declared, ok := t.settings.Columns.Get(name); !t.settings.Infer || (ok && declared == record.String) {
			c.field = record.Field{Name: name}
		}
	}
}

func (t *table) fields() (fields []record.Field) {
	for _, c := range t.columns {
		if c.field.Name != "" {
			fields = append(fields, c.field)
		}
	}
	return fields
}

func (t *table) warnings() (list fault.List) {
	var skipped []string
	if t.title > 0 {
		skipped = append(skipped, fmt.Sprintf("a title above the header in row %d", t.above))
	}
	if t.emptyRows > 0 && !t.settings.KeepsEmpty(false) {
		skipped = append(skipped, fmt.Sprintf("empty rows (%d)", t.emptyRows))
	}
	if len(skipped) > 0 {
		list = append(list, fault.New(fault.DataSkipped, "skipped %s", strings.Join(skipped, " and ")).
			Suggest("Nothing, if that was meant. Otherwise set skip_rows or keep_empty_rows."))
	}
	if t.merged.lastRow > t.above {
		list = append(list, fault.New(fault.DataAmbiguous, "merged cells, such as %s, have their value in the first cell only", fault.Quote(t.merged.name)).
			Suggest("If every row needs the value, unmerge the cells and fill them."))
	}
	if t.failed != "" {
		list = append(list, fault.New(fault.DataMismatch, "error cells, such as %s, are read as text, and so are their columns", t.failed).
			Suggest(`Mend the cells, or list the errors in null_values, such as ["#N/A"].`))
	}
	if t.stale != "" {
		list = append(list, fault.New(fault.DataAmbiguous, "the workbook asks to be calculated again, so results such as that in %s may be placeholders", t.stale).
			Suggest(recalculate))
	}
	for _, warning := range list {
		warning.InFile(t.file, 0, 0)
	}
	return list
}

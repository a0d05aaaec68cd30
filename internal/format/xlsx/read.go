package xlsx

import (
	"context"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/record"
)

// read goes through every input twice: for the columns' types, then for the rows.
func read(ctx context.Context, inputs []format.Input, request format.ReadRequest, out connector.Output) error {
	s := &sender{stream: request.Stream, out: out, schema: &record.Schema{}}
	tables := make([]*table, len(inputs))
	for i, input := range inputs {
		err := withWorkbook(ctx, input, func(w *workbook) error {
			t, err := w.survey(ctx, input.Name(), &request)
			if err != nil {
				return err
			}
			tables[i] = t
			return s.include(t)
		})
		if err != nil {
			return err
		}
	}
	for i, input := range inputs {
		for _, warning := range tables[i].warnings() {
			out.Warn(warning)
		}
		if err := withWorkbook(ctx, input, func(w *workbook) error { return s.send(ctx, w, tables[i]) }); err != nil {
			return err
		}
	}
	return nil
}

// sender turns the rows of all the inputs into batches of one schema.
type sender struct {
	stream      string
	out         connector.Output
	schema      *record.Schema
	total, sent int

	// For the input in hand.
	table *table
	own   *record.Schema
	// places has the position in own of each of the sheet's columns, or -1.
	places []int
	batch  *record.Batch
	size   int
}

func (s *sender) include(t *table) error {
	own, err := record.NewSchema(t.fields())
	if err == nil {
		s.schema, err = s.schema.Merge(own)
	}
	if err != nil {
		return fault.From(err, fault.DataMalformed).InFile(t.file, 0, 0)
	}
	s.total += t.rows
	return nil
}

func (s *sender) send(ctx context.Context, w *workbook, t *table) (err error) {
	// Cells go straight into the stream's types, so that a text column has each as its own type spells it.
	fields := t.fields()
	for i := range fields {
		fields[i] = s.schema.Fields[s.schema.Index(fields[i].Name)]
	}
	if s.own, err = record.NewSchema(fields); err != nil {
		return err
	}
	s.table, s.places = t, s.places[:0]
	for _, c := range t.columns {
		s.places = append(s.places, s.own.Index(c.field.Name))
	}
	s.startBatch()
	last := t.above
	_, failure := w.eachRow(ctx, t.sheet, func(r *row) bool {
		if r.number <= t.above {
			return true
		}
		for last++; t.settings.KeepsEmpty(false) && last < r.number && err == nil; last++ {
			err = s.add(ctx, &row{number: last})
		}
		if last = r.number; err == nil {
			err = s.add(ctx, r)
		}
		return err == nil
	})
	switch {
	case failure != nil:
		return failure.InFile(t.file, 0, 0)
	case err != nil:
		return err
	}
	return s.flush(ctx)
}

func (s *sender) startBatch() {
	s.batch, s.size = record.NewBatch(s.stream, s.own, 0), 0
	s.batch.Origin = record.Origin{File: s.table.file, Lines: true}
}

func (s *sender) add(ctx context.Context, r *row) error {
	const cellBytes = 8
	if s.size >= record.BatchBytes {
		if err := s.flush(ctx); err != nil {
			return err
		}
	}
	b := s.batch
	for _, c := range r.cells {
		if err := s.addCell(r, c); err != nil {
			return err
		}
	}
	if b.Rows++; b.Rows == 1 {
		b.Origin.First = int64(r.number)
	}
	b.Origin.Steps = append(b.Origin.Steps, int32(int64(r.number)-b.Origin.First))
	for i := range b.Columns {
		if b.Columns[i].Len() < b.Rows {
			b.Columns[i].AppendNull()
		}
	}
	s.size += cellBytes * len(b.Columns)
	return nil
}

func (s *sender) addCell(r *row, c cell) *fault.Error {
	switch {
	case c.origin == uncalculated:
		return s.table.uncalculated(r, c)
	case s.table.isNull(c):
		return nil
	case c.column < len(s.places) && s.places[c.column] >= 0:
		place := s.places[c.column]
		field := s.own.Fields[place]
		if record.Widen(field, record.Field{Type: c.kind}) == field && s.batch.Columns[place].AppendParsed([]byte(c.text)) == nil {
			s.size += len(c.text)
			return nil
		}
	}
	return fault.New(fault.DataMismatch, "%s does not fit the columns that were found at first", fault.Quote(c.text)).
		Suggest("A preview looks at the first %d rows only, and a run at all. In a run, check that the file is not being changed.", previewRows).
		InFile(s.table.file, int64(r.number), c.column+1)
}

func (s *sender) flush(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	batch, err := s.batch.Conform(s.schema)
	if err != nil {
		return err
	}
	if err := s.out.Emit(batch); err != nil {
		return err
	}
	s.sent += batch.Rows
	s.out.Progress(min(float64(s.sent)/float64(max(s.total, 1)), 1))
	s.startBatch()
	return nil
}

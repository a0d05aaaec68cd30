package sqlite

import (
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// scanner makes batches of a statement's rows. Any row may hold any type in any
// column, so a value of another type than the one before it starts a new batch.
type scanner struct {
	statement *statement
	out       connector.Output
	declared  []*columnType
	cells     []cell
	batch     *record.Batch
	size      int
	// valued says of each column whether the batch has a value in it; warned, whether its change of type was reported.
	valued, warned []bool
	// emit takes each batch. afterRow is called when a row has been added to one, and is still at hand.
	emit     func(*record.Batch) error
	afterRow func()
}

func newScanner(s *statement, object record.Object, key []string, out connector.Output) (*scanner, error) {
	n := s.columns()
	sc := &scanner{statement: s, out: out, cells: make([]cell, n), valued: make([]bool, n), warned: make([]bool, n)}
	sc.emit, sc.afterRow = func(batch *record.Batch) error { return out.Emit(batch) }, func() {}
	fields := make([]record.Field, n)
	for i := range fields {
		// Outside a STRICT table, the name ANY would convert text that spells a number.
		name := s.declared(i)
		if fold(name) == "any" {
			name = ""
		}
		declared := typeNamed(name, false)
		sc.declared = append(sc.declared, declared)
		fields[i] = record.Field{Name: s.name(i), Type: declared.holds, Untyped: declared.loose, Native: record.Native{System: system, Name: name}}
	}
	schema, err := record.NewSchema(fields, key...)
	if err != nil {
		return nil, fault.From(err, fault.ColumnConflict).Suggest("Give each of the query's columns its own name with AS.")
	}
	sc.batch = record.NewBatch(object.Name, schema, 0)
	sc.batch.Origin = record.Origin{Object: &object, First: 1}
	return sc, nil
}

// over copies a scanner that has not run, for a statement that starts with the same columns.
func (sc *scanner) over(s *statement) *scanner {
	other := *sc
	other.statement, other.valued, other.batch = s, slices.Clone(sc.valued), record.NewBatch(sc.batch.Stream, sc.batch.Schema, 0)
	other.batch.Origin = sc.batch.Origin
	return &other
}

// scan sends every row. For a preview the batches start with one row, and double.
func (sc *scanner) scan(preview bool) error {
	for {
		more, err := sc.statement.step()
		if err != nil {
			return err
		}
		if !more {
			if sc.batch.Rows > 0 || sc.batch.Origin.First == 1 {
				return sc.flush()
			}
			return nil
		}
		if err := sc.addRow(); err != nil {
			return err
		}
		if sc.size >= record.BatchBytes || (preview && int64(sc.batch.Rows) >= sc.batch.Origin.First) {
			if err := sc.flush(); err != nil {
				return err
			}
		}
	}
}

func (sc *scanner) addRow() error {
	size := 0
	for i := range sc.cells {
		c := &sc.cells[i]
		c.read(sc.statement, i, sc.declared[i])
		size += 8 + len(c.bytes)
		if field := &sc.batch.Schema.Fields[i]; !c.null && (field.Type != c.kind || field.Untyped || c.invalid != (field.Native.Detail != "")) {
			if err := sc.retype(i); err != nil {
				return err
			}
		}
	}
	if size > record.MaxRowBytes {
		return sc.batch.Blame(sc.batch.Rows, fault.New(fault.DataTooLarge, "the row is larger than %d bytes", record.MaxRowBytes))
	}
	for i := range sc.cells {
		sc.cells[i].appendTo(&sc.batch.Columns[i])
		sc.valued[i] = sc.valued[i] || !sc.cells[i].null
	}
	sc.batch.Rows++
	sc.size += size
	sc.afterRow()
	return nil
}

// retype gives a column the type of its cell in the row at hand.
func (sc *scanner) retype(i int) error {
	if sc.valued[i] {
		if err := sc.flush(); err != nil {
			return err
		}
	}
	c, schema := &sc.cells[i], *sc.batch.Schema
	schema.Fields = slices.Clone(schema.Fields)
	field := &schema.Fields[i]
	if !sc.warned[i] && (c.invalid || !field.Untyped) {
		sc.warned[i] = true
		sc.out.Warn(sc.batch.Blame(sc.batch.Rows, sc.oddValue(field, c).InField(field.Name).
			Suggest("Each value is passed on in its own type. A sink with one type for a column widens it, and writes bytes in text as base64.")))
	}
	c.giveType(field)
	sc.batch.Schema, sc.batch.Columns[i] = &schema, record.Column{Type: c.kind}
	for range sc.batch.Rows {
		(&cell{null: true}).appendTo(&sc.batch.Columns[i])
	}
	return nil
}

func (c *cell) giveType(field *record.Field) {
	if field.Type, field.Untyped, field.Native.Detail = c.kind, false, ""; c.invalid {
		field.Native.Detail = invalidText
	}
}

func (*scanner) oddValue(field *record.Field, c *cell) *fault.Error {
	if c.invalid {
		return fault.New(fault.DataEncoding, "the column %q holds text that is not UTF-8, which is read as bytes", field.Name)
	}
	return fault.New(fault.DataMismatch, "the column %q holds a value of the type %s where %s was expected", field.Name, c.kind, field.Type)
}

func (sc *scanner) flush() error {
	done := sc.batch
	sc.batch, sc.size = record.NewBatch(done.Stream, done.Schema, done.Rows), 0
	sc.batch.Origin = record.Origin{Object: done.Origin.Object, First: done.Origin.First + int64(done.Rows)}
	for i := range done.Columns {
		sc.batch.Columns[i].Data = make([]byte, 0, min(len(done.Columns[i].Data), record.BatchBytes))
	}
	clear(sc.valued)
	return sc.emit(done)
}

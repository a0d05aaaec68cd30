package postgres

import (
	"bytes"
	"context"
	"errors"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// storedTable reads a sink's table back.
type storedTable struct {
	dialect
	sinkDatabase
	table *sqltable.Table
	// speller is opened for the first value that only the server can respell.
	speller *conn
}

// looking runs work in a read-only transaction, on a connection of its own.
func (d sinkDatabase) looking(ctx context.Context, doing string, work func(*conn) error) error {
	c, err := writing.connect(ctx, d.address)
	if err != nil {
		return err
	}
	defer c.close()
	if err = c.begin(ctx, "READ ONLY, ISOLATION LEVEL READ COMMITTED"); err == nil {
		err = work(c)
	}
	return writing.explain(ctx, doing, err)
}

func (d sinkDatabase) ReadBack(ctx context.Context, name string) (table *sqltable.Table, _ sqltable.Reader, err error) {
	err = d.looking(ctx, "look at the table "+name, func(c *conn) error {
		s := d.newSession(c, sqltable.Run{})
		if table, err = s.Find(ctx, name); err != nil || !table.Exists {
			return err
		}
		return c.inCatalog(ctx, func() (err error) {
			t := s.targetOf(table)
			t.layout, err = c.layoutOf(ctx, table.SQL)
			t.fill(table)
			return err
		})
	})
	return table, &storedTable{sinkDatabase: d, table: table}, err
}

func (s *storedTable) Read(ctx context.Context, out connector.Output) error {
	return s.looking(ctx, "read "+s.table.Name, func(c *conn) error {
		filtered, err := c.row(ctx, "SELECT pg_catalog.row_security_active($1::pg_catalog.regclass)", s.table.SQL)
		if err != nil {
			return err
		}
		if filtered.bool(0) {
			out.Warn(hiddenRows(s.table.Name))
		}
		return (&reader{conn: c, out: out}).read(ctx, stream{
			Object: record.Object{Name: s.table.Name}, table: s.table.SQL, query: sqltable.Query{SQL: "SELECT * FROM " + s.table.SQL},
		})
	})
}

func (s *storedTable) Respell(ctx context.Context, column sqltable.Column, field record.Field, values *record.Column) (record.Column, error) {
	t := column.Type.(*columnType)
	switch _, binary := t.holds(); {
	case t.isNative(field):
	case !binary:
		respelt, err := s.askServer(ctx, t, field, values)
		return respelt, writing.explain(ctx, "read values as "+t.name, err)
	case t.oid == pgtype.BPCharOID && t.modifier != noModifier:
		return padded(values, t.modifier-modifierBase), nil
	case t.oid == pgtype.Float4OID:
		return asReals(field, values), nil
	default:
		return sqltable.QuoteForJSON(column, field, values), nil
	}
	return *values, nil
}

func (s *storedTable) Close() {
	if s.speller != nil {
		s.speller.close()
	}
}

// askServer respells values of a type that travels as text, such as PT90M for an interval.
func (s *storedTable) askServer(ctx context.Context, t *columnType, field record.Field, values *record.Column) (record.Column, error) {
	literals, misfits := t.Fit(field, values)
	spelt, refused := map[int]string{}, map[int]bool{}
	for _, misfit := range misfits {
		refused[misfit.Row] = true
	}
	var rows []int
	for row := range values.Len() {
		if !literals.IsNull(row) && !refused[row] {
			rows = append(rows, row)
		}
	}
	err := s.cast(ctx, t, &literals, rows, spelt)
	respelt := record.NewColumn(record.String, values.Len())
	for row := range values.Len() {
		switch text, taken := spelt[row]; {
		case values.IsNull(row):
			respelt.AppendFrom(values, row)
		case !taken:
			respelt.AppendString(values.Text(row))
		case t.element != nil:
			respelt.AppendBuilt(t.appendArrayJSON(respelt.Data, []byte(text)))
		default:
			respelt.AppendString(text)
		}
	}
	return respelt, err
}

// cast puts the rows' texts into spelt, and finds those that the server refuses by halving.
func (s *storedTable) cast(ctx context.Context, t *columnType, literals *record.Column, rows []int, spelt map[int]string) (err error) {
	if len(rows) == 0 {
		return nil
	}
	if s.speller == nil {
		if s.speller, err = connect(ctx, s.address); err != nil {
			return err
		}
	}
	if err := s.speller.begin(ctx, "READ ONLY"); err != nil {
		return err
	}
	list := sqltable.List(rows, ",", func(row int) string { return string(literals.AppendJSON(nil, row)) })
	answers, err := s.speller.query(ctx, "SELECT x::"+t.name+" FROM pg_catalog.json_array_elements_text($1) WITH ORDINALITY e (x, n) ORDER BY n", "["+list+"]")
	if ended := s.speller.script(ctx, "ROLLBACK"); ended != nil {
		return ended
	}
	switch half := len(rows) / 2; {
	case serverError(err, classData, classConstraint) == nil:
	case half == 0:
		return nil
	default:
		return errors.Join(s.cast(ctx, t, literals, rows[:half], spelt), s.cast(ctx, t, literals, rows[half:], spelt))
	}
	for i, answer := range answers {
		spelt[rows[i]] = answer[0]
	}
	return err
}

// padded fills text up with spaces, as char does.
func padded(values *record.Column, width int) record.Column {
	text, spaces := record.NewColumn(record.String, values.Len()), bytes.Repeat([]byte{' '}, width)
	for row := range values.Len() {
		if values.IsNull(row) {
			text.AppendFrom(values, row)
			continue
		}
		data := values.AppendText(text.Data, row)
		text.AppendBuilt(append(data, spaces[:max(width-utf8.RuneCount(data[len(text.Data):]), 0)]...))
	}
	return text
}

// asReals spells each number that a real holds as it is read from one.
func asReals(field record.Field, values *record.Column) record.Column {
	doubles, misfits := sqltable.Convert(field, values, record.Float)
	if len(misfits) > 0 {
		return *values
	}
	reals := doubles
	reals.Floats = make([]float64, len(doubles.Floats))
	for row, double := range doubles.Floats {
		reals.Floats[row] = double
		if single, same := sqltable.AsReal(double); same {
			reals.Floats[row] = record.FromFloat32(single)
		}
	}
	return reals
}

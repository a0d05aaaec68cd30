package sqltable

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// CursorStream is a table or query to read by cursor, with its database's dialect.
type CursorStream struct {
	record.Object
	// Schema has the columns as they are declared.
	Schema *record.Schema
	// Unordered names the columns that the database sorts in one way and compares in another.
	Unordered []string
	// SQL selects all its rows. Identity differs for another database or table. It is not stored as it is.
	SQL, Identity string
	CursorDialect
}

// CursorDialect is what an incremental read needs of a database. Its statements share one snapshot, and its errors are coded.
type CursorDialect interface {
	// Terms spells what a Mark says of the cursor, which is of this type.
	Terms(cursor string, t record.Type, lookback Lookback) MarkTerms
	// Parameter spells the place of a Statement's value, from 0.
	Parameter(n int) string
	// Scan runs a statement that gives the stream's columns, and then a Mark's.
	Scan(ctx context.Context, statement Statement, take func(*record.Batch, []Mark) error) error
	// Count runs one that gives an integer.
	Count(ctx context.Context, statement Statement) (int, error)
}

// Statement is SQL around a stream's own. Each of its Values was a Mark's, and is bound after the stream's arguments.
type Statement struct {
	SQL    string
	Values []string
}

// Around binds it. The values go as text, for the server to read in the cursor's type.
func (s Statement) Around(own Query) Query {
	query := Query{SQL: s.SQL, Arguments: slices.Clone(own.Arguments)}
	for _, value := range s.Values {
		query.Arguments = append(query.Arguments, Argument{record.String, value})
	}
	return query
}

// Mark is what the database says of a row's cursor. A statement gives Value, Tie, Measure and Future, in this order.
type Mark struct {
	// Value is UTF-8 that stands for it exactly, or nil for NULL.
	Value []byte
	// Tie is the same for equal values within one statement, and positive.
	Tie int64
	// Measure is the value as a number, in seconds if the lookback is a time. It is NaN if there is no such number.
	Measure float64
	// Future marks a value that new rows would stay below, such as infinity.
	Future bool
}

// MarkTerms are the SQL expressions for a Mark.
type MarkTerms struct {
	// Measure is empty if the lookback does not suit the type.
	Value, Measure, Future string
	// Kinds, if set, are two conditions, for kinds of value of which one sorts wholly above the other.
	Kinds []string
	// Least, if set, is the value below which a cursor counts as NULL, as Value must have it.
	Least string
}

// cursorQuery spells the statements about one stream.
type cursorQuery struct {
	*CursorStream
	Syntax
	cursor  string
	terms   MarkTerms
	columns []typedColumn
}

// queryOf refuses a cursor that cannot work.
func (s *Selection) queryOf(stream *CursorStream) (*cursorQuery, *fault.Error) {
	q := &cursorQuery{CursorStream: stream, Syntax: s.syntax}
	for n, name := range s.cursor.columns {
		field, problem := s.cursorField(stream, name)
		if problem != nil && n == 0 {
			return nil, problem.At("cursor")
		} else if problem != nil {
			return nil, problem.At("cursor_fallback", strconv.Itoa(n-1))
		}
		// The record's type, because a position holds across a widening such as that of integer to bigint.
		q.columns = append(q.columns, typedColumn{name, field.Type.String()})
	}
	if q.cursor = List(s.cursor.columns, ", ", func(name string) string { return "q." + q.Quote(name) }); len(q.columns) > 1 {
		q.cursor = "coalesce(" + q.cursor + ")"
	}
	t := stream.Schema.Fields[stream.Schema.Index(s.cursor.columns[0])].Type
	if q.terms = stream.Terms(q.cursor, t, s.cursor.lookback); q.terms.Measure == "" {
		return nil, s.unmeasurable(stream.Name)
	}
	return q, nil
}

func (s *Selection) cursorField(stream *CursorStream, name string) (record.Field, *fault.Error) {
	if refusal := s.env.AdmitCursor(stream.Object, name); refusal != nil {
		return record.Field{}, refusal
	}
	i := stream.Schema.Index(name)
	if i < 0 {
		return record.Field{}, fault.New(fault.ColumnUnknown, "%s has no column %s to be its cursor", stream.Name, fault.Quote(name)).
			InField(name).Suggest("%s", fault.Choose(name, stream.Schema.Names()))
	}
	field := stream.Schema.Fields[i]
	if kind := field.Type.String(); slices.Contains([]record.Type{record.Bool, record.Time, record.JSON}, field.Type) || slices.Contains(stream.Unordered, name) {
		if field.Type == record.String {
			kind = "value of the type " + fault.Cut(cmp.Or(field.Native.Name, "enum"), 20)
		}
		return field, fault.New(fault.SourceCursor, "%s cannot be the cursor of %s: a %s does not keep growing", fault.Quote(name), stream.Name, kind).
			Suggest("Choose a column of timestamps, dates or numbers. discover lists the likely ones.")
	}
	return field, nil
}

func (s *Selection) unmeasurable(stream string) *fault.Error {
	unit := "numbers"
	if s.cursor.lookback.Time > 0 {
		unit = "times"
	}
	return fault.New(fault.SourceCursor, "lookback is for %s, and the cursor of %s holds something else", unit, stream).At("lookback").
		Suggest("Write a length of time such as 5m for a cursor of times, and a number such as 1000 for one of numbers.")
}

// where keeps the rows for which the condition holds. In it @ stands for the cursor, and each ? for the next of the values.
func (q *cursorQuery) where(condition string, values ...string) Statement {
	var sql strings.Builder
	sql.WriteString(" FROM (" + q.SQL + ") AS q WHERE ")
	if least := q.terms.Least; least != "" && strings.Contains(condition, "@ IS NULL") {
		condition = strings.Replace(condition, "@ IS NULL", "(@ IS NULL OR @ < "+least+")", 1)
	} else if least != "" {
		condition = "@ >= " + least + " AND " + condition
	}
	n := 0
	for _, r := range condition {
		switch r {
		case '@':
			sql.WriteString(q.cursor)
		case '?':
			sql.WriteString(q.Parameter(n))
			n++
		default:
			sql.WriteRune(r)
		}
	}
	return Statement{sql.String(), values}
}

// and adds a condition that is taken as it stands.
func (s Statement) and(condition string) Statement {
	return Statement{s.SQL + " AND (" + condition + ")", s.Values}
}

// known is the rows that an earlier read may have sent and that are looked at again.
// Joined by OR, the conditions would make SQLite read all of a table whose cursor is NOT NULL.
func (q *cursorQuery) known(p position) []Statement {
	nulls := q.where("@ IS NULL")
	switch {
	case p.Top == nil:
		return []Statement{nulls}
	case p.Floor == nil:
		return []Statement{nulls, q.where("@ <= ?", *p.Top)}
	}
	return []Statement{nulls, q.where("@ > ? AND @ <= ?", *p.Floor, *p.Top)}
}

// above is the rows past the position.
func (q *cursorQuery) above(p position) Statement {
	if p.Top == nil {
		return q.where("@ IS NOT NULL")
	}
	return q.where("@ > ?", *p.Top)
}

// scan reads rows in the cursor's order, with their marks.
func (q *cursorQuery) scan(ctx context.Context, rows Statement, take func(*record.Batch, []Mark) error) error {
	rows.SQL = "SELECT q.*, " + q.terms.Value + " AS _penstock_value, dense_rank() OVER (ORDER BY " + q.cursor + ") AS _penstock_tie, " +
		q.terms.Measure + " AS _penstock_measure, " + q.terms.Future + " AS _penstock_future" + rows.SQL + " ORDER BY " + q.cursor
	return q.Scan(ctx, rows, take)
}

// count stops at most.
func (q *cursorQuery) count(ctx context.Context, rows Statement, most int) (int, error) {
	rows.SQL = "SELECT count(*) FROM (SELECT 1" + rows.SQL + " LIMIT " + strconv.Itoa(most) + ") AS counted"
	return q.Count(ctx, rows)
}

// refuseMixed keeps one value of the higher kind from hiding all later ones of the lower.
func (q *cursorQuery) refuseMixed(ctx context.Context) error {
	if q.terms.Kinds == nil {
		return nil
	}
	for _, kind := range q.terms.Kinds {
		if found, err := q.count(ctx, q.where("1 = 1").and(kind), 1); found == 0 {
			return err
		}
	}
	return fault.New(fault.SourceCursor, "the cursor of %s holds both numbers and text, and all text sorts above all numbers", q.Name).At("cursor").
		Suggest("Store its values in one form, with NULL for none, or read a query that converts them.")
}

// Incremental reports whether the request is to be served by ReadIncrementally.
func (s *Selection) Incremental(request connector.ReadRequest) bool {
	return s.read == connector.Incremental && request.From != nil
}

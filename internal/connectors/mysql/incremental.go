package mysql

import (
	"context"
	"slices"

	my "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// poll gives each stream a transaction of its own, so that none is held up by another.
func (s *source) poll(c *conn, request connector.ReadRequest, out connector.Output) sqltable.Poll {
	return func(ctx context.Context, read func(context.Context, *sqltable.CursorStream) error) error {
		streams, err := s.streams(ctx, c, request)
		if err != nil {
			return err
		}
		for n, stream := range streams {
			described, err := s.openCursor(ctx, &cursorDialect{conn: c, stream: stream, out: out, preview: request.Preview})
			if err == nil {
				err = read(ctx, described)
			}
			if err == nil {
				err = c.explain(ctx, stream, c.exec(ctx, "ROLLBACK"))
			}
			if err != nil {
				return err
			}
			out.Progress(float64(n+1) / float64(len(streams)))
		}
		return nil
	}
}

// openCursor describes a stream in a snapshot, which the caller rolls back.
func (s *source) openCursor(ctx context.Context, d *cursorDialect) (*sqltable.CursorStream, error) {
	if err := s.begin(ctx, d.conn); err != nil {
		return nil, err
	}
	// Neither server has an identity for a table, or one for itself that outlasts a failover, so the address stands for both.
	described := &sqltable.CursorStream{Object: d.stream.Object, Identity: d.conn.place() + " " + d.stream.query.Identity(), CursorDialect: d}
	if err := s.hold(ctx, d.conn, d.stream); err != nil {
		return nil, err
	}
	described.Schema, described.SQL = d.stream.schema, d.stream.query.SQL
	for _, cell := range d.stream.cells {
		if f := cell.kind.family; f == enums || f == sets || f == durations || (cell.kind.calendar() && s.zeroDates == asText) {
			described.Unordered = append(described.Unordered, cell.name)
		}
	}
	return described, nil
}

// cursorDialect runs the statements about one stream.
type cursorDialect struct {
	conn    *conn
	stream  *stream
	out     connector.Output
	preview bool
	// parameter reads a Mark's value back in the cursor's type. As text, it would be compared with a number as a double.
	parameter string
}

func (d *cursorDialect) Terms(cursor string, t record.Type, lookback sqltable.Lookback) sqltable.MarkTerms {
	terms := sqltable.MarkTerms{Value: "CAST(" + cursor + " AS CHAR)", Future: "0"}
	timed := t == record.Date || t == record.Timestamp || t == record.TimestampTZ
	switch d.parameter = "?"; {
	case timed:
		// Without a zone, it may be the local time of any.
		d.parameter, terms.Least = "CAST(? AS DATETIME(6))", "TIMESTAMP '0001-01-01 00:00:00'"
		terms.Value = "if(" + cursor + " >= " + terms.Least + ", " + terms.Value + ", NULL)"
		terms.Future = "coalesce(" + cursor + " > now(6) + INTERVAL 1 " + pick(t == record.TimestampTZ, "MINUTE", "DAY") + ", 0)"
	case t == record.Float:
		d.parameter, terms.Value = "CAST(? AS DOUBLE)", "CAST(CAST("+cursor+" AS DOUBLE) AS CHAR)"
	case t.Numeric():
		d.parameter, terms.Value = "CAST(? AS DECIMAL(65,30))", "CAST("+cursor+" + 0 AS CHAR)"
	case t == record.Bytes:
		d.parameter, terms.Value = "unhex(?)", "hex("+cursor+")"
	}
	switch {
	case lookback == sqltable.Lookback{}:
		terms.Measure = "0e0"
	case timed && lookback.Time > 0:
		terms.Measure = "coalesce(to_seconds(" + cursor + ") + microsecond(" + cursor + ") * 1e-6, 0e0)"
	case t.Numeric() && lookback.Number != "":
		terms.Measure = cursor + " + 0e0"
	}
	return terms
}

func (d *cursorDialect) Parameter(int) string { return d.parameter }

func (d *cursorDialect) Scan(ctx context.Context, statement sqltable.Statement, take func(*record.Batch, []sqltable.Mark) error) (err error) {
	marked, fields := *d.stream, slices.Clone(d.stream.schema.Fields)
	marked.query, marked.cells = statement.Around(d.stream.query), slices.Clone(marked.cells)
	for _, mark := range [][2]string{{"value", "longtext"}, {"tie", "bigint"}, {"measure", "double"}, {"future", "bigint"}} {
		cell := &cellReader{name: sqltable.OwnPrefix + mark[0], kind: typeNamed(mark[1])}
		marked.cells, fields = append(marked.cells, cell), append(fields, record.Field{Name: cell.name, Type: cell.kind.holds})
	}
	if marked.schema, err = record.NewSchema(fields); err != nil {
		return err
	}
	return (&reader{conn: d.conn, preview: d.preview, out: warned{sqltable.Unmarker(d.stream.schema, take), d.out}}).read(ctx, &marked)
}

// warned is an Output whose warnings go to another.
type warned struct {
	connector.Output
	told connector.Output
}

func (w warned) Warn(warning *fault.Error) { w.told.Warn(warning) }

func (d *cursorDialect) Count(ctx context.Context, statement sqltable.Statement) (count int, _ error) {
	_, err := d.conn.fetch(ctx, statement.Around(d.stream.query), func(_ []*my.Field, row []byte) error {
		count = int(my.FixedLengthInt(row[min(1, len(row)):]))
		return nil
	})
	return count, d.conn.explain(ctx, d.stream, err)
}

// checkCursor has no checks for other reads than incremental ones. The stream has not been described.
func (s *source) checkCursor(ctx context.Context, c *conn, stream *stream) []connector.Check {
	if s.ReadMode() != connector.Incremental {
		return nil
	}
	indexed := func(column string) (bool, error) {
		return slices.ContainsFunc(stream.definition.indexes, func(i index) bool { return i.columns[0] == column }), nil
	}
	defer func() { _ = c.exec(ctx, "ROLLBACK") }() // if it fails, so will the next check
	described, err := s.openCursor(ctx, &cursorDialect{conn: c, stream: stream})
	if err != nil {
		return []connector.Check{{Name: "cursor " + stream.Name, Problem: problemIn(err)}}
	}
	table := ""
	if stream.table != nil {
		table = c.local(stream.table.name).sql()
	}
	return s.CheckCursor(ctx, described, table, indexed)
}

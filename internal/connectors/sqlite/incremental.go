package sqlite

import (
	"context"
	"encoding/hex"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"

	lib "modernc.org/sqlite/lib"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// poll opens the file each time, so that it holds no lock in between.
func (s *source) poll(request connector.ReadRequest, out connector.Output) sqltable.Poll {
	return func(ctx context.Context, read func(context.Context, *sqltable.CursorStream) error) error {
		return s.eachStream(ctx, request, out, func(c *conn, all *scanner) error {
			return read(ctx, s.cursorStream(c, all, request.Preview))
		})
	}
}

// cursorStream takes a scanner of all the stream's rows, which it does not run.
func (s *source) cursorStream(c *conn, all *scanner, preview bool) *sqltable.CursorStream {
	object := *all.batch.Origin.Object
	d := &cursorDialect{conn: c, all: all, query: s.Query, preview: preview}
	if s.Query == nil {
		d.query = &sqltable.Query{SQL: "SELECT * FROM " + sqltable.Quote(object.Name)}
	}
	// A file has nothing but its path to be known by. One in the workspace may move with that.
	path := filepath.Clean(s.Path)
	if within, err := filepath.Rel(s.env.Workspace, path); err == nil && filepath.IsAbs(path) && filepath.IsLocal(within) {
		path = within
	}
	identity := fmt.Sprintf("%s %q %s", system, filepath.ToSlash(path), d.query.Identity())
	return &sqltable.CursorStream{Object: object, Schema: all.batch.Schema, SQL: d.query.SQL, Identity: identity, CursorDialect: d}
}

// cursorDialect runs the statements about one stream.
type cursorDialect struct {
	conn    *conn
	all     *scanner
	query   *sqltable.Query
	preview bool
}

// Terms goes by each value, since a column's declared type promises nothing.
func (*cursorDialect) Terms(cursor string, _ record.Type, lookback sqltable.Lookback) sqltable.MarkTerms {
	terms := sqltable.MarkTerms{
		Value: cursor, Measure: "0.0", Kinds: []string{cursor + " >= ''", cursor + " < ''"},
		// A time in text may be the local time of any zone.
		Future: fmt.Sprintf(`CASE typeof(%[1]s) WHEN 'real' THEN %[1]s = 9e999 WHEN 'text' THEN %[1]s = 'infinity'
			OR (%[1]s > datetime('now', '+1 day') AND %[1]s GLOB '[0-9][0-9][0-9][0-9]-[01][0-9]-[0-3][0-9]*') ELSE 0 END`, cursor),
	}
	if lookback.Time > 0 {
		terms.Measure = "unixepoch(" + cursor + ", 'auto', 'subsec')"
	} else if lookback.Number != "" {
		terms.Measure = fmt.Sprintf("CASE WHEN typeof(%[1]s) IN ('integer', 'real') THEN %[1]s END", cursor)
	}
	return terms
}

func (*cursorDialect) Parameter(int) string { return "?" }

func (d *cursorDialect) prepare(statement sqltable.Statement) (*statement, error) {
	s, err := d.conn.prepare(statement.SQL)
	if err != nil {
		return nil, err
	}
	err = s.bindArguments(d.query.Arguments)
	for _, value := range statement.Values {
		if err == nil {
			err = s.bindSpelt(value)
		}
	}
	return s, err
}

func (d *cursorDialect) Scan(ctx context.Context, statement sqltable.Statement, take func(*record.Batch, []sqltable.Mark) error) error {
	s, err := d.prepare(statement)
	if err != nil {
		return d.explain(ctx, err)
	}
	defer s.close()
	var marks []sqltable.Mark
	sc := d.all.over(s)
	sc.afterRow = func() { marks = append(marks, s.mark(len(sc.cells))) }
	sc.emit = func(batch *record.Batch) error {
		taken := marks
		marks = make([]sqltable.Mark, 0, len(taken))
		return take(batch, taken)
	}
	return d.explain(ctx, sc.scan(d.preview))
}

func (d *cursorDialect) Count(ctx context.Context, statement sqltable.Statement) (int, error) {
	s, err := d.prepare(statement)
	if err != nil {
		return 0, d.explain(ctx, err)
	}
	defer s.close()
	if _, err := s.step(); err != nil {
		return 0, d.explain(ctx, err)
	}
	return int(s.int(0)), nil
}

func (d *cursorDialect) explain(ctx context.Context, err error) error {
	return reading.explain(ctx, "read "+d.all.batch.Stream, err)
}

// mark reads the columns from i on. A value is spelt as a letter for its class, and then its content.
func (s *statement) mark(i int) sqltable.Mark {
	mark := sqltable.Mark{Tie: s.int(i + 1), Measure: math.NaN(), Future: s.int(i+3) != 0}
	if s.class(i+2) != lib.SQLITE_NULL {
		mark.Measure = s.float(i + 2)
	}
	switch s.class(i) {
	case lib.SQLITE_INTEGER:
		mark.Value = strconv.AppendInt([]byte{'i'}, s.int(i), 10)
	case lib.SQLITE_FLOAT:
		mark.Value = strconv.AppendFloat([]byte{'r'}, s.float(i), 'g', -1, 64)
	case lib.SQLITE_TEXT:
		mark.Value = strconv.AppendQuote([]byte{'t'}, string(s.text(i)))
	case lib.SQLITE_BLOB:
		mark.Value = hex.AppendEncode([]byte{'b'}, s.blob(i))
	}
	return mark
}

// bindSpelt binds what mark has spelt.
func (s *statement) bindSpelt(value string) (err error) {
	switch class, content := value[:min(len(value), 1)], value[min(len(value), 1):]; class {
	case "i":
		var whole int64
		whole, err = strconv.ParseInt(content, 10, 64)
		s.bindInt(whole)
	case "r":
		var float float64
		float, err = strconv.ParseFloat(content, 64)
		s.bindFloat(float)
	case "b":
		var blob []byte
		blob, err = hex.DecodeString(content)
		s.bindBlob(blob)
	default:
		content, err = strconv.Unquote(content)
		s.bindText([]byte(content))
	}
	if err != nil {
		return fault.New(fault.SourceReplaced, "the position is damaged").Suggest("Run with resync to copy the stream again.")
	}
	return nil
}

// checkCursor has no checks for other reads than incremental ones.
func (s *source) checkCursor(ctx context.Context, c *conn, all *scanner) []connector.Check {
	if s.ReadMode() != connector.Incremental {
		return nil
	}
	table := all.batch.Stream
	return s.CheckCursor(ctx, s.cursorStream(c, all, false), sqltable.Quote(table), func(column string) (bool, error) {
		// An INTEGER PRIMARY KEY is not among the indexes.
		if slices.Index(all.batch.Schema.Key, column) == 0 {
			return true, nil
		}
		indexes, err := c.query("SELECT 1 FROM pragma_index_list(?) l, pragma_index_info(l.name) i WHERE NOT l.partial AND i.seqno = 0 AND i.name = ?", table, column)
		return len(indexes) > 0, reading.explain(ctx, "list the indexes of "+table, err)
	})
}

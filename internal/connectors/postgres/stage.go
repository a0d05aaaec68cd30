package postgres

import (
	"bytes"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// batchesPerMerge bounds the origins that are kept, and the server's temporary files.
const batchesPerMerge = 1024

// stage is a temporary table for rows that COPY cannot put in place: upserts, deletes, rows that
// need defaults and rows that wait for another table. Its columns are n, a row's count from 0; absent, which has 0 at
// the position of each column that the row gives; and c0, c1 and so on for the target's columns.
type stage struct {
	origins
	name tableName
	// columns are the target's, as they were when the stage last followed them.
	columns []tableColumn
	mode    connector.WriteMode
	key     []int
	// given and omitted say of each column whether some row has a value for it, and whether some has none.
	given, omitted []bool
}

func newStage(name tableName, load *sqltable.Load) *stage {
	return &stage{name: name, mode: load.Mode, key: slices.Sorted(slices.Values(load.Key))}
}

func (st *stage) takes(load *sqltable.Load) bool {
	return slices.Equal(st.key, slices.Sorted(slices.Values(load.Key)))
}

// follow takes note of the target's columns. The rows so far omit those that are new.
func (st *stage) follow(t *target) {
	for st.columns = t.columns; len(st.given) < len(t.columns); {
		st.given, st.omitted = append(st.given, false), append(st.omitted, st.rows > 0)
	}
}

// take returns a load's rows with n and absent before their columns, and the types of all.
func (st *stage) take(t *target, load *sqltable.Load) (*record.Batch, []*columnType) {
	numbers := record.NewColumn(record.Int, load.Rows.Rows)
	for row := range load.Rows.Rows {
		numbers.AppendInt(int64(st.rows + row))
	}
	st.add(load.Rows)
	columns := append([]record.Column{numbers, st.absences(load)}, load.Rows.Columns...)
	return load.Rows.With(nil, columns), append([]*columnType{builtIn("bigint", pgtype.Int8OID), builtIn("text", pgtype.TextOID)}, t.typesAt(load.Places)...)
}

func (s *session) stageRows(ctx context.Context, t *target, load *sqltable.Load) error {
	if st := t.stage; st != nil && (!st.takes(load) || (len(st.batches) >= batchesPerMerge && !s.waits(t) && !t.refersToItself())) {
		if err := s.merge(ctx, t); err != nil {
			return err
		}
	}
	if t.stage == nil {
		if err := s.createStage(ctx, t, load); err != nil {
			return err
		}
	}
	rows, types := t.stage.take(t, load)
	return s.copyRows(ctx, destination{t, t.stage.name, "n, absent, " + sqltable.List(load.Places, ", ", staged)}, types, rows)
}

func staged(place int) string { return "c" + strconv.Itoa(place) }

// stagedType has no limit or domain, so that the target alone judges a value.
func (c *tableColumn) stagedType() string { return c.kind.plain + c.collation }

func (s *session) createStage(ctx context.Context, t *target, load *sqltable.Load) error {
	if err := s.endCopy(); err != nil {
		return err
	}
	t.stage = newStage(tableName{"pg_temp", "penstock_stage_" + strconv.Itoa(slices.Index(s.targets, t))}, load)
	t.stage.follow(t)
	columns := []string{"n bigint", "absent text"}
	for place, column := range t.columns {
		columns = append(columns, staged(place)+" "+column.stagedType())
	}
	return s.exec(ctx, "CREATE TEMPORARY TABLE "+t.stage.name.sql()+" ("+strings.Join(columns, ", ")+")")
}

// conformStage makes in the stage the changes that were made to its target.
func (s *session) conformStage(ctx context.Context, t *target) error {
	st := t.stage
	if st == nil {
		return nil
	}
	var changes []string
	for place, column := range t.columns {
		if place >= len(st.columns) {
			changes = append(changes, "ADD "+staged(place)+" "+column.stagedType())
		} else if was := st.columns[place].kind; was.plain != column.kind.plain {
			changes = append(changes, "ALTER "+staged(place)+" TYPE "+column.stagedType()+" USING "+was.widened(staged(place), column.kind))
		}
	}
	if st.follow(t); changes == nil {
		return nil
	}
	return s.exec(ctx, "ALTER TABLE "+st.name.sql()+" "+strings.Join(changes, ", "))
}

// absences returns the column absent, and notes what the rows give and omit.
func (st *stage) absences(load *sqltable.Load) record.Column {
	usual := bytes.Repeat([]byte{'1'}, len(st.given))
	var sparse []int
	for i, place := range load.Places {
		usual[place], st.given[place] = '0', true
		if len(load.Rows.Columns[i].Absent) > 0 {
			sparse, st.omitted[place] = append(sparse, i), true
		}
	}
	for place, flag := range usual {
		st.omitted[place] = st.omitted[place] || flag == '1'
	}
	flags := record.NewColumn(record.String, load.Rows.Rows)
	for row := range load.Rows.Rows {
		flags.AppendBytes(usual)
		for _, i := range sparse {
			if load.Rows.Columns[i].IsAbsent(row) {
				flags.Bytes(row)[load.Places[i]] = '1'
			}
		}
	}
	return flags
}

// merge moves staged rows into their tables in one statement, and drops the stages.
func (s *session) merge(ctx context.Context, targets ...*target) error {
	if err := s.endCopy(); err != nil {
		return err
	}
	var statements []statement
	var stages []string
	rows, first := 0, targets[0].stage
	for i, t := range targets {
		st := t.stage
		if err := s.exec(ctx, "ANALYZE "+st.name.sql()+" ("+sqltable.List(st.key, "", func(place int) string { return staged(place) + ", " })+"n)"); err != nil {
			return err
		}
		statements, stages = append(statements, st.statement(t, strconv.Itoa(i))), append(stages, st.name.sql())
		t.stage, rows = nil, max(rows, st.rows)
	}
	sql := together(statements)
	var done pgconn.CommandTag
	try := func(from, to int) (err error) {
		if err := s.exec(ctx, "SAVEPOINT merging"); err != nil {
			return err
		}
		done, err = s.pg.ExecParams(ctx, sql, [][]byte{[]byte(strconv.Itoa(from)), []byte(strconv.Itoa(to))}, nil, nil, nil).Close()
		switch {
		case err == nil:
			return s.exec(ctx, "RELEASE merging")
		case refusesRow(err):
			if err := s.script(ctx, "ROLLBACK TO merging; RELEASE merging"); err != nil {
				return err
			}
		}
		return err
	}
	switch err := try(0, rows); {
	case err == nil:
		if len(targets) == 1 && first.mode == connector.Append {
			s.countStored(targets[0], int(done.RowsAffected()), rows)
		}
		return s.exec(ctx, "DROP TABLE "+strings.Join(stages, ", "))
	case len(targets) > 1 && refusesRow(err):
		return s.refusedRow(sqltable.List(targets, " or ", func(t *target) string { return t.title }), err)
	default:
		return s.blameRow(targets[0], first, try, err)
	}
}

// blameRow finds the row that made try fail. The server does not say which it was, so the range is halved until one is left.
func (s *session) blameRow(t *target, st *stage, try func(from, to int) error, err error) error {
	from, to := 0, st.rows
	for refusesRow(err) && to-from > 1 {
		middle := (from + to) / 2
		if half := try(from, middle); half != nil {
			err, to = half, middle
		} else {
			from = middle
		}
	}
	if refused := s.refusedRow(t.title, err); refused != nil {
		return st.blame(from, refused)
	}
	return err
}

func refusesRow(err error) bool { return refusedRow("", err) != nil }

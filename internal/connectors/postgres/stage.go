package postgres

import (
	"bytes"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// batchesPerMerge bounds the origins that are kept, and the server's temporary files.
const batchesPerMerge = 1024

// stage is a temporary table for rows that COPY cannot put in place: upserts, deletes, rows that
// need defaults and rows that wait for another table. Its columns are n, a row's count from 0, which the halves of a move share; step; absent, which has 0 at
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
	// steps says which of them some row takes. Dropped counts the rows that were rejected and taken out again.
	steps   [sqltable.MoveAmend + 1]bool
	dropped int
	// met counts the rows so far that have a culprit's fingerprint.
	met map[string]int
}

func newStage(name tableName, load *sqltable.Load) *stage {
	return &stage{name: name, mode: load.Mode, key: slices.Sorted(slices.Values(load.Key)), met: map[string]int{}}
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
		if numbers.AppendInt(int64(st.rows + row)); load.Step(row) >= sqltable.MoveTo {
			numbers.Ints[row]--
		}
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
	columns := "n, absent, " + sqltable.List(load.Places, ", ", staged)
	if load.Steps != nil {
		numbers := record.NewColumn(record.Int, rows.Rows)
		for _, step := range load.Steps {
			numbers.AppendInt(int64(step))
			t.stage.steps[step] = true
		}
		rows.Columns, types, columns = append(rows.Columns, numbers), append(types, builtIn("smallint", pgtype.Int2OID)), columns+", step"
	}
	return s.copyRows(ctx, destination{t, t.stage.name, columns}, types, rows)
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
	name, was := t.stage.name.sql(), t.spare
	t.spare.columns = t.stagedColumns()
	// TRUNCATE writes to the catalog, but the rows that DELETE leaves behind slow down every later scan.
	const mostStale = 20_000
	switch {
	case was.columns != t.spare.columns:
		t.spare.stale = 0
		// A run that commits many times keeps the table, so as not to churn the catalog.
		end := "DROP"
		if s.run.Read.Resumes() {
			end = "DELETE ROWS"
		}
		statements := []string{"DROP TABLE IF EXISTS " + name, "CREATE TEMPORARY TABLE " + name + " (" + t.spare.columns + ") ON COMMIT " + end}
		if s.run.Tolerant && s.waits(t) {
			// Each batch is tried by itself, while the earlier ones stay.
			statements = append(statements, "CREATE INDEX ON "+name+" (n)")
		}
		return s.exec(ctx, statements...)
	case was.stale > mostStale:
		t.spare.stale = 0
		return s.exec(ctx, "TRUNCATE "+name)
	case was.stale > 0:
		return s.exec(ctx, "DELETE FROM "+name)
	}
	return nil
}

// spare is a target's temporary table between uses.
type spare struct {
	// columns is its definition, or "" if there is no such table. Stale counts the rows of earlier uses in it.
	columns string
	stale   int
}

func (t *target) stagedColumns() string {
	columns := []string{"n bigint", "absent text", "step smallint DEFAULT " + stepNumber(sqltable.Put)}
	for place, column := range t.columns {
		columns = append(columns, staged(place)+" "+column.stagedType())
	}
	return strings.Join(columns, ", ")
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
	t.spare.columns = t.stagedColumns()
	return s.exec(ctx, "ALTER TABLE "+st.name.sql()+" "+strings.Join(changes, ", "))
}

// absences returns the column absent, and notes what the rows give and omit.
func (st *stage) absences(load *sqltable.Load) record.Column {
	usual := bytes.Repeat([]byte{'1'}, len(st.given))
	var sparse []int
	for i, place := range load.Places {
		usual[place], st.given[place] = '0', true
		if len(load.Rows.Columns[i].Absent) > 0 {
			sparse = append(sparse, i)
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
				place, step := load.Places[i], load.Step(row)
				// No cell is ever taken from a removal.
				flags.Bytes(row)[place], st.omitted[place] = '1', st.omitted[place] || (step != sqltable.Remove && step != sqltable.MoveFrom)
			}
		}
	}
	return flags
}

// analyze ends the COPY, and has the server count the stage unless its rows are few and go by the primary key.
// Doing so at every commit would churn the catalog.
func (s *session) analyze(ctx context.Context, t *target) error {
	const few = 1000
	st := t.stage
	if err := s.endCopy(); err != nil || (st.rows < few && (st.mode == connector.Append || t.keyedBy(st.key))) {
		return err
	}
	return s.exec(ctx, "ANALYZE "+st.name.sql()+" ("+sqltable.List(st.key, "", func(place int) string { return staged(place) + ", " })+"n)")
}

// unstage forgets the staged rows. Their table is emptied by the commit, or before its next use.
func (t *target) unstage() {
	if t.stage != nil {
		t.spare.stale += t.stage.rows
		t.stage = nil
	}
}

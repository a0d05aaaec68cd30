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

// stage is a temporary table for rows that COPY cannot put in place: upserts, deletes and rows that
// need defaults. Its columns are n, a row's count from 0; absent, which has 1 at the position of each
// column that the row does not give; and c0, c1 and so on for the target's columns.
type stage struct {
	origins
	name tableName
	// table is the user's name for the target.
	table string
	mode  connector.WriteMode
	key   []int
	// given and omitted say of each column whether some row has a value for it, and whether some has none.
	given, omitted []bool
}

func (s *session) stageRows(ctx context.Context, t *target, load *sqltable.Load, types []*columnType) error {
	key := slices.Sorted(slices.Values(load.Key))
	if t.stage != nil && (!slices.Equal(t.stage.key, key) || len(t.stage.batches) >= batchesPerMerge) {
		if err := s.merge(ctx, t); err != nil {
			return err
		}
	}
	if t.stage == nil {
		if err := s.createStage(ctx, t, load, key); err != nil {
			return err
		}
	}
	numbers := record.NewColumn(record.Int, load.Rows.Rows)
	for row := range load.Rows.Rows {
		numbers.AppendInt(int64(t.stage.rows + row))
	}
	t.stage.add(load.Rows)
	columns := append([]record.Column{numbers, t.stage.absences(load)}, load.Rows.Columns...)
	types = append([]*columnType{builtIn("bigint", pgtype.Int8OID), builtIn("text", pgtype.TextOID)}, types...)
	to := destination{load.Table.Name, t.stage.name, "n, absent, " + sqltable.List(load.Places, ", ", staged)}
	return s.copyRows(ctx, to, types, load.Rows.With(nil, columns))
}

func staged(place int) string { return "c" + strconv.Itoa(place) }

func (s *session) createStage(ctx context.Context, t *target, load *sqltable.Load, key []int) error {
	if err := s.endCopy(); err != nil {
		return err
	}
	t.stage = &stage{
		name: tableName{"pg_temp", "penstock_stage_" + strconv.Itoa(slices.Index(s.targets, t))}, table: load.Table.Name, mode: load.Mode, key: key,
		given: make([]bool, len(t.columns)), omitted: make([]bool, len(t.columns)),
	}
	columns := []string{"n bigint", "absent text"}
	for place, column := range t.columns {
		columns = append(columns, staged(place)+" "+column.kind.plain+column.collation)
	}
	return s.exec(ctx, "CREATE TEMPORARY TABLE "+t.stage.name.sql()+" ("+strings.Join(columns, ", ")+")")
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

// merge moves the staged rows into their table, and drops the stage.
func (s *session) merge(ctx context.Context, t *target) error {
	st := t.stage
	if st == nil {
		return nil
	}
	t.stage = nil
	if err := s.endCopy(); err != nil {
		return err
	}
	if err := s.exec(ctx, "ANALYZE "+st.name.sql()+" ("+sqltable.List(st.key, "", func(place int) string { return staged(place) + ", " })+"n)"); err != nil {
		return err
	}
	statement := st.statement(t)
	try := func(from, to int) error {
		if err := s.exec(ctx, "SAVEPOINT merging"); err != nil {
			return err
		}
		_, err := s.query(ctx, statement, strconv.Itoa(from), strconv.Itoa(to))
		switch {
		case err == nil:
			return s.exec(ctx, "RELEASE merging")
		case refusedRow(st.table, err) != nil:
			if err := s.script(ctx, "ROLLBACK TO merging; RELEASE merging"); err != nil {
				return err
			}
		}
		return err
	}
	err := try(0, st.rows)
	if err == nil {
		return s.exec(ctx, "DROP TABLE "+st.name.sql())
	}
	// The server does not say which row it refused, so halve the range until one is left.
	from, to := 0, st.rows
	for refusedRow(st.table, err) != nil && to-from > 1 {
		middle := (from + to) / 2
		if half := try(from, middle); half != nil {
			err, to = half, middle
		} else {
			from = middle
		}
	}
	if refused := refusedRow(st.table, err); refused != nil {
		return st.blame(from, refused)
	}
	return err
}

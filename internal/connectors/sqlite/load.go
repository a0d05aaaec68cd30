package sqlite

import (
	"context"
	"errors"
	"slices"
	"strings"

	lib "modernc.org/sqlite/lib"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

const (
	// cellsPerInsert spreads the cost of running a statement over many rows.
	cellsPerInsert = 512
	// mostPrepared bounds the statements that are kept: sparse rows can need one each.
	mostPrepared = 256
)

// loader writes one Load. Upserts go row by row, so the last of a key wins and SQLite alone compares keys.
type loader struct {
	*session
	*sqltable.Load
	target *target
	types  []*columnType
	// all and key are positions in Rows.
	all, key []int
	// wanted holds, for each key column, its values in every spelling that a stored row may have.
	wanted [][]record.Column
	// abort overrides a table's ON CONFLICT clause, which would drop or replace rows without a word.
	abort string

	// given is the columns that the row before had, and insert and update are for those.
	given, changed []int
	insert, update *statement
	// deletion is its SQL.
	deletion string
}

func (s *session) Load(ctx context.Context, load *sqltable.Load) error {
	l := s.newLoader(load)
	l.target.stream = load.Table.Stream
	err := l.spellKeys(s.conn, load.Table)
	if err == nil {
		err = l.guarded(l.write)
	}
	return writing.explain(ctx, "write to "+load.Table.Name, err)
}

func (s *session) newLoader(load *sqltable.Load) *loader {
	l := &loader{session: s, Load: load, target: s.targets[load.Table.SQL]}
	for i, place := range load.Places {
		l.types, l.all = append(l.types, load.Table.Columns[place].Type.(*columnType)), append(l.all, i)
		if slices.Contains(load.Key, place) {
			l.key = append(l.key, i)
		}
	}
	if strings.Contains(fold(l.target.definition), "conflict") {
		l.abort = " OR ABORT"
	}
	return l
}

func (l *loader) write() error {
	if l.Mode != connector.Append {
		if err := l.provideIndex(); err != nil {
			return err
		}
	}
	// A trigger can fail part way through a statement and keep the rows before.
	together := l.Mode == connector.Append && !l.target.triggered && !slices.ContainsFunc(l.all, func(i int) bool {
		return len(l.Rows.Columns[i].Absent) > 0 && l.Table.Columns[l.Places[i]].Default != ""
	})
	group := max(cellsPerInsert/len(l.all), 1)
	row := 0
	if together {
		many, err := l.cached(l.insertion(l.all, group))
		for ; err == nil && row+group <= l.Rows.Rows; row += group {
			for r := row; r < row+group; r++ {
				l.bindRow(many, l.all, r)
			}
			if err = many.run(); l.refusedRow(err) {
				// The statement was undone, and going on one by one finds the row.
				err = nil
				break
			}
		}
		if err != nil {
			return err
		}
	}
	return l.writeEach(row)
}

func (l *loader) refusedRow(err error) bool {
	return hasCode(err, lib.SQLITE_CONSTRAINT, lib.SQLITE_MISMATCH, lib.SQLITE_TOOBIG)
}

func (l *loader) writeEach(from int) error {
	var given []int
	for row := from; row < l.Rows.Rows; row++ {
		given = given[:0]
		first := row
		if l.Step(row) == sqltable.MoveFrom {
			row++
		}
		for i := range l.all {
			if !l.Rows.Columns[i].IsAbsent(row) {
				given = append(given, i)
			}
		}
		if l.Step(row) != sqltable.Remove && (l.insert == nil || !slices.Equal(given, l.given)) {
			if err := l.prepareFor(given); err != nil {
				return err
			}
		}
		err := l.writeRow(first)
		if errors.Is(err, errUnstored) {
			err = l.Refuse(first, sqltable.Unstored(l.Table.Name))
		} else if l.refusedRow(err) {
			cause := sqltable.RefusedRow(l.Table.Name, err.Error(), isDuplicate(err))
			if !l.inTransaction() {
				// A trigger has rolled everything back, so there is no carrying on.
				return l.Rows.Blame(first, cause)
			}
			err = l.Refuse(first, cause)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) writeRow(row int) error {
	step := l.Step(row)
	switch {
	case step == sqltable.Remove || l.Mode == connector.Delete:
		return l.remove(row)
	case step == sqltable.MoveFrom:
		return l.move(row)
	case l.update != nil:
		l.bindRow(l.update, l.changed, row)
		l.bindKey(l.update, row)
		if err := l.update.run(); err != nil {
			return err
		} else if step == sqltable.Flag || l.session.changed() > 0 {
			return l.tellSurplus(step == sqltable.Flag)
		}
	}
	if step == sqltable.Amend || step == sqltable.MoveAmend {
		return errUnstored
	}
	l.bindRow(l.insert, l.given, row)
	return l.insert.run()
}

func (l *loader) bindKey(s *statement, row int) {
	for k, i := range l.key {
		for n := range l.wanted[k] {
			l.types[i].bind(s, &l.wanted[k][n], row)
		}
	}
}

func (l *loader) bindRow(s *statement, columns []int, row int) {
	for _, i := range columns {
		l.types[i].bind(s, &l.Rows.Columns[i], row)
	}
}

func (l *loader) prepareFor(given []int) (err error) {
	if len(l.prepared) >= mostPrepared {
		l.forget()
	}
	l.given = slices.Clone(given)
	if l.insert, err = l.cached(l.insertion(given, 1)); err != nil {
		return err
	}
	if l.Mode == connector.Upsert {
		l.changed = slices.DeleteFunc(slices.Clone(given), func(i int) bool { return slices.Contains(l.key, i) })
		assignments := sqltable.List(l.changed, ", ", l.equals)
		if assignments == "" {
			assignments = l.quoted(l.key[0]) + " = " + l.quoted(l.key[0])
		}
		l.update, err = l.cached("UPDATE" + l.abort + " " + l.Table.SQL + " SET " + assignments + l.matching())
	}
	return err
}

func (l *loader) quoted(i int) string { return l.Table.Quoted(l.Places[i]) }

func (l *loader) equals(i int) string { return l.quoted(i) + " = ?" }

func (l *loader) matching() string { return " WHERE " + l.sameKey() }

func (l *loader) sameKey() string {
	conditions := make([]string, len(l.key))
	for k, i := range l.key {
		if conditions[k] = l.equals(i); len(l.wanted[k]) > 1 {
			conditions[k] = l.quoted(i) + " IN " + parameters(len(l.wanted[k]))
		}
	}
	return strings.Join(conditions, " AND ")
}

func parameters(n int) string { return "(?" + strings.Repeat(",?", n-1) + ")" }

func (l *loader) insertion(columns []int, rows int) string {
	into := "INSERT" + l.abort + " INTO " + l.Table.SQL
	if len(columns) == 0 {
		return into + " DEFAULT VALUES"
	}
	row := parameters(len(columns))
	return into + " (" + sqltable.List(columns, ", ", l.quoted) + ") VALUES " + row + strings.Repeat(","+row, rows-1)
}

// provideIndex keeps each row's lookup from scanning the table. The index is dropped before the commit,
// unless more commits follow.
func (l *loader) provideIndex() error {
	if slices.Equal(l.target.key, l.Key) {
		return nil
	}
	if err := l.dropIndex(l.target); err != nil {
		return err
	}
	l.target.key = l.Key
	if scans, err := l.scans(l.Table, l.matching()); !scans {
		return err
	}
	index := sqltable.Quote(sqltable.OwnPrefix + "lookup_" + l.Table.Name)
	if !l.run.Read.Resumes() {
		l.target.index = index
	}
	return l.exec("DROP INDEX IF EXISTS "+index, "CREATE INDEX "+index+" ON "+l.Table.SQL+" ("+sqltable.List(l.key, ", ", l.quoted)+")")
}

func (s *session) dropIndex(t *target) error {
	index := t.index
	if t.index, t.key = "", nil; index == "" {
		return nil
	}
	return s.exec("DROP INDEX " + index)
}

func (s *session) cached(sql string) (*statement, error) {
	if known := s.prepared[sql]; known != nil {
		return known, nil
	}
	prepared, err := s.prepare(sql)
	if err == nil {
		s.prepared[sql] = prepared
	}
	return prepared, err
}

func (s *session) forget() {
	for _, prepared := range s.prepared {
		prepared.close()
	}
	clear(s.prepared)
}

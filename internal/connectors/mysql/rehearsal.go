package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// rehearsal runs the session's own statements on temporary tables, which no one else sees. Each has its table's columns,
// indexes and checks, and those of its rows that the sample could meet, so the server itself judges the DDL and the rows.
type rehearsal struct {
	*session
	shadows map[*target]*shadow
}

// shadow is what is known of the table for which a temporary one stands.
type shadow struct {
	// original is nil if the run would create the table.
	original *definition
	id       string
	// fetched and keyed are conditions on the table's rows: those that have been copied, and those that the sample's keys match.
	fetched, keyed []string
	// unread says that some could not be.
	unread bool
}

func (d database) Rehearse(ctx context.Context, run sqltable.Run) (sqltable.Rehearsal, error) {
	s, err := d.newSession(ctx, run)
	if err != nil {
		return nil, d.address.writing().explain(ctx, connecting, err)
	}
	if problem := s.checkWritable(ctx).Problem; problem != nil {
		s.main.close()
		return nil, problem
	}
	// Nothing is done again, so nothing is journalled.
	s.main.takesFiles, s.journal.lost = false, true
	return &rehearsal{s, map[*target]*shadow{}}, nil
}

func (*rehearsal) Claim(context.Context, *sqltable.Table) error { return nil }

func (r *rehearsal) Describe(ctx context.Context, name string) (*sqltable.Table, error) {
	table, err := r.Find(ctx, name)
	if err != nil {
		return nil, err
	}
	t := r.targets[table.SQL]
	if own := r.shadows[t]; own != nil {
		if t.definition, err = r.side.define(ctx, t.name, t.sql); err == nil {
			t.fill(table)
			table.ID = own.id
		}
		return table, r.explain(ctx, "look at the table "+name, err)
	}
	if table, err = r.describe(ctx, name); err != nil || !table.Exists {
		return table, r.explain(ctx, "look at the table "+name, err)
	}
	if problem := r.checkRights(ctx, table).Problem; problem != nil {
		return nil, problem
	}
	if r.triggered(ctx, t) {
		r.run.Warn(sqltable.Untested("what the triggers on %s would do", table.Name))
	}
	d := t.definition
	options := ") ENGINE = InnoDB CHARACTER SET " + syntax.Quote(d.charset) + pick(d.collation == "", "", " COLLATE "+syntax.Quote(d.collation))
	return table, r.cast(ctx, t, &shadow{original: d, id: table.ID}, " ("+strings.Join(d.portable, ", ")+options)
}

// cast makes a target's temporary table.
func (r *rehearsal) cast(ctx context.Context, t *target, own *shadow, body string) error {
	t.sql = tableName{t.name.schema, fmt.Sprintf("%sshadow%d", sqltable.OwnPrefix, len(r.shadows))}.sql()
	r.shadows[t] = own
	err := r.side.exec(ctx, "CREATE TEMPORARY TABLE "+t.sql+body)
	if denied(err) {
		lack := r.side.lacks("create the temporary table in which a dry run tries the rows", "CREATE TEMPORARY TABLES", r.side.whole(t.name))
		lack.Code = fault.SinkUnrehearsed
		return lack
	} else if refusal := serverError(err); refusal != nil && own.original != nil {
		return fault.New(fault.SinkUnrehearsed, "no temporary table can be made like %s: %s", t.shown, r.words(refusal))
	}
	return r.explain(ctx, "create the table "+t.shown, err)
}

func (r *rehearsal) Apply(ctx context.Context, table *sqltable.Table, change sqltable.Change) ([]string, error) {
	t := r.targets[table.SQL]
	verb, rest, problem := r.side.statement(t.definition, change)
	if problem != nil {
		return nil, problem
	}
	ddl := []string{verb + table.SQL + rest}
	if change.Kind != sqltable.Create {
		if original := r.shadows[t].original; original != nil && original.versioned {
			r.run.Warn(sqltable.Untested("whether the server lets %s be altered, which is system-versioned", table.Name))
		}
		return ddl, r.explain(ctx, change.Describe(r, table), r.side.exec(ctx, verb+t.sql+rest))
	}
	if problem := r.checkRights(ctx, table).Problem; problem != nil {
		return nil, problem
	}
	return ddl, r.cast(ctx, t, &shadow{}, rest)
}

func (r *rehearsal) Count(ctx context.Context, table *sqltable.Table) (int64, error) {
	rows, _, err := r.Stored(ctx, table)
	return rows, err
}

func (r *rehearsal) Stored(ctx context.Context, table *sqltable.Table) (rows int64, estimated bool, err error) {
	const mostCounted = 1_000_000
	t := r.targets[table.SQL]
	if r.shadows[t].original == nil {
		return 0, false, nil
	}
	found, err := r.lookUp(ctx, t.name)
	if err == nil && found != nil && found.int(1) > mostCounted {
		return int64(found.int(1)), true, nil
	}
	rows, err = r.countWhere(ctx, table, []string{"true"})
	return rows, false, err
}

func (r *rehearsal) Matched(ctx context.Context, table *sqltable.Table) (int64, error) {
	own := r.shadows[r.targets[table.SQL]]
	if own.unread {
		return connector.UnknownRows, nil
	}
	return r.countWhere(ctx, table, append([]string{"false"}, own.keyed...))
}

func (r *rehearsal) countWhere(ctx context.Context, table *sqltable.Table, conditions []string) (int64, error) {
	counted, err := r.side.row(ctx, "SELECT count(*) FROM "+table.SQL+" WHERE "+strings.Join(conditions, " OR "))
	if err != nil {
		return 0, r.explain(ctx, "count the rows of "+table.Name, err)
	}
	return int64(counted.int(0)), nil
}

func (r *rehearsal) Load(ctx context.Context, load *sqltable.Load) (err error) {
	l := r.newLoader(load)
	own := r.shadows[l.target]
	switch stored := own.original != nil && !l.target.cleared; {
	case stored && !r.run.Blind:
		if err = l.fetch(ctx, own); denied(err) || r.refusedRow("", err) != nil {
			r.run.Warn(sqltable.Untested("how the sample compares with the rows of %s", load.Table.Name))
			own.fetched, own.keyed, own.unread, err = nil, nil, true, nil
		}
	case stored && load.Mode == connector.Upsert && (len(load.Places) < len(load.Table.Columns) || slices.ContainsFunc(load.Rows.Columns, func(c record.Column) bool { return len(c.Absent) > 0 })):
		return nil // the stored row would supply the rest
	}
	if err == nil {
		err = r.main.exec(ctx, "BEGIN")
	}
	if err == nil {
		err = l.write(ctx, true)
	}
	if err == nil {
		err = r.main.exec(ctx, "COMMIT")
	}
	return r.explain(ctx, "write to "+load.Table.Name, err)
}

// fetch copies the stored rows that have the key of a loaded row, or one of its unique values.
func (l *loader) fetch(ctx context.Context, own *shadow) error {
	// A column keeps its place when it is renamed.
	original := func(i int) string { return syntax.Quote(own.original.columns[l.Places[i]].name) }
	matching := func(columns []int) (conditions []string) {
		var values []string
		for row := range l.Rows.Rows {
			if !slices.ContainsFunc(columns, func(i int) bool { return l.Rows.Columns[i].IsNull(row) || l.Places[i] >= len(own.original.columns) }) {
				values = append(values, string(l.appendTuple(nil, columns, row)))
			}
		}
		if len(values) == 0 || len(columns) == 0 {
			return nil
		}
		return []string{"(" + sqltable.List(columns, ", ", original) + ") IN (" + strings.Join(values, ", ") + ")"}
	}
	wanted := matching(l.key)
	own.keyed = append(own.keyed, wanted...)
	for _, i := range l.target.definition.indexes {
		if columns := l.positions(i.columns); i.unique && len(columns) == len(i.columns) && !slices.Equal(columns, l.key) {
			wanted = append(wanted, matching(columns)...)
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	var from, to []string
	for place, c := range own.original.columns {
		if !c.generated {
			from, to = append(from, syntax.Quote(c.name)), append(to, l.Table.Quoted(place))
		}
	}
	sql := fmt.Sprintf("INSERT IGNORE INTO %s (%s) SELECT %s FROM %s WHERE (%s) AND (%s) IS NOT TRUE", l.target.sql, strings.Join(to, ", "), strings.Join(from, ", "),
		l.Table.SQL, strings.Join(wanted, " OR "), strings.Join(append([]string{"false"}, own.fetched...), " OR "))
	if own.fetched = append(own.fetched, wanted...); len(sql) >= l.main.longestPacket {
		return fault.New(fault.SinkUnrehearsed, "the sample's keys are longer than the server's max_allowed_packet")
	}
	return l.main.exec(ctx, sql)
}

// Commit tests the foreign keys to and from the tables that the run leaves alone.
func (r *rehearsal) Commit(ctx context.Context) error {
	if r.run.Blind {
		return nil
	}
	err := r.findOrphans(ctx, func(t *target, s *suspects) bool {
		other := pick(s.child == t.name, s.parent, s.child)
		if rule, _ := r.deleteRule(ctx, s); rule != "" || other == t.name {
			r.run.Warn(sqltable.Untested("what the foreign key from %s to %s would do", r.side.shown(s.child), r.side.shown(s.parent)))
			return false
		}
		// Without its other rows, a parent can be judged only by those that it has lost.
		return r.sqlOf(other) == other.sql() && (s.child == t.name || !s.all || t.cleared)
	})
	// The server fails on a renamed column, and a run with a dlq would reject only some rows.
	if refusal, coded := errors.AsType[*fault.Error](err); serverError(err) != nil || (coded && r.run.Tolerant && refusal.Code == fault.SinkRejected) {
		r.run.Warn(sqltable.Untested("which rows break a foreign key"))
		err = nil
	}
	return r.explain(ctx, "check the foreign keys", err)
}

func (r *rehearsal) Close() error {
	r.main.close()
	return nil
}

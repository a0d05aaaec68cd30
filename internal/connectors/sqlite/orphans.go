package sqlite

import (
	"maps"
	"slices"
	"strconv"

	lib "modernc.org/sqlite/lib"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// SQLite enforces foreign keys only for connections that ask, so a file may already hold rows
// that break them. A run is held to adding none.

const relatedQuery = `
SELECT DISTINCT s.name FROM sqlite_schema s, pragma_foreign_key_list(s.name) k
WHERE s.type = 'table' AND (s.name = ?1 OR k."table" = ?1 COLLATE NOCASE)`

// countOrphans notes the state of a table, and of those that refer to it, before they change.
func (s *session) countOrphans(table string) error {
	s.entered = true
	related, err := s.query(relatedQuery, table)
	if err != nil {
		return err
	}
	for _, row := range related {
		if _, counted := s.orphans[row[0]]; counted {
			continue
		}
		count, _, err := s.orphansOf(row[0])
		switch {
		case hasCode(err, lib.SQLITE_ERROR):
			// A foreign key whose parent columns are not unique cannot be enforced by anyone.
		case err != nil:
			return err
		default:
			s.orphans[row[0]] = count
		}
	}
	return nil
}

func (s *session) orphansOf(table string) (count int, parents []string, err error) {
	rows, err := s.query("SELECT count(*), parent FROM pragma_foreign_key_check(?) GROUP BY parent", table)
	for _, row := range rows {
		n, _ := strconv.Atoi(row[0]) // SQLite's own integer
		count, parents = count+n, append(parents, row[1])
	}
	return count, parents, err
}

func (s *session) checkOrphans() error {
	if !s.entered {
		return nil
	}
	s.entered = false
	for _, table := range slices.Sorted(maps.Keys(s.orphans)) {
		count, parents, err := s.orphansOf(table)
		if err != nil {
			return err
		}
		if count > s.orphans[table] {
			refusal := s.orphaned(strconv.Itoa(count-s.orphans[table])+" rows", table, parents...)
			for _, name := range append(parents, table) {
				if t := s.targets[sqltable.Quote(name)]; t != nil && t.stream != "" {
					refusal.Stream = t.stream
				}
			}
			return refusal
		}
		s.orphans[table] = count
	}
	return nil
}

func (s *session) orphaned(rows, table string, parents ...string) *fault.Error {
	return fault.New(fault.SinkRejected, "the run would leave %s of %s with a foreign key that matches nothing in %s", rows, s.mention(table), sqltable.List(parents, ", ", s.mention)).
		Suggest("Write the rows that they refer to in the same run, or remove them first. An upsert removes no row.")
}

func cellsOf(row string, columns []string) string {
	return "(" + sqltable.List(columns, ", ", func(name string) string { return row + "." + sqltable.Quote(name) }) + ")"
}

// orphan is the condition that a row of the child has no parent.
func (k *link) orphan(row string) string {
	values := cellsOf(row, k.from)
	return values + " = " + values + " AND NOT EXISTS (SELECT 1 FROM " + sqltable.Quote(k.parent) + " far WHERE " + cellsOf("far", k.to) + " = " + values + ")"
}

// guarded writes with triggers that refuse a row which breaks a foreign key to or from a table outside the run, or
// one in dispute, so that it can be rejected. A rehearsal's database has none of the other table's rows.
func (l *loader) guarded(write func() error) error {
	if !l.run.Tolerant || l.identity == nil {
		return write()
	}
	links, err := l.linksOf(l.Table.Name)
	if err != nil {
		return err
	}
	var create, drop []string
	guard := func(event, when string) {
		name := sqltable.OwnPrefix + "guard_" + strconv.Itoa(len(create))
		create = append(create, "CREATE TEMP TRIGGER "+name+" AFTER "+event+" ON "+l.Table.SQL+" WHEN "+when+" BEGIN SELECT RAISE(ABORT, 'FOREIGN KEY constraint failed'); END")
		drop = append(drop, "DROP TRIGGER IF EXISTS temp."+name)
	}
	outside := func(table string) bool {
		return fold(table) != fold(l.Table.Name) && (l.run.OneTable() || !l.run.MayWrite(table))
	}
	for _, k := range links {
		// among narrows a guard to the child rows, by their name in it, that are judged at once.
		among := func(string) string { return "" }
		if !outside(k.parent) && !outside(k.child) {
			list, err := l.disputed(k)
			if err != nil {
				return err
			} else if list == "" {
				continue
			}
			among = func(row string) string { return " AND " + cellsOf(row, k.from) + " IN " + list }
		}
		if fold(k.child) == fold(l.Table.Name) {
			orphan := k.orphan("new") + among("new")
			guard("INSERT", orphan)
			guard("UPDATE", cellsOf("new", k.from)+" IS NOT "+cellsOf("old", k.from)+" AND "+orphan)
		}
		if fold(k.parent) == fold(l.Table.Name) {
			orphans := "EXISTS (SELECT 1 FROM " + sqltable.Quote(k.child) + " far WHERE " + cellsOf("far", k.from) + " = " + cellsOf("old", k.to) + among("far") + ")"
			guard("DELETE", orphans)
			guard("UPDATE", cellsOf("new", k.to)+" IS NOT "+cellsOf("old", k.to)+" AND "+orphans)
		}
	}
	if err := l.exec(create...); err != nil {
		return err
	}
	if err := write(); err != nil {
		return err
	}
	return l.exec(drop...)
}

// mention names a table in a message, if the config may know of it.
func (s *session) mention(table string) string {
	if !s.offers(table) {
		return sqltable.Unnamed
	}
	return table
}

func (s *session) offers(table string) bool { return s.admit(table, nil) == nil }

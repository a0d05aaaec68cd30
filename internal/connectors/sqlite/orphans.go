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
	for _, table := range slices.Sorted(maps.Keys(s.orphans)) {
		count, parents, err := s.orphansOf(table)
		if err != nil {
			return err
		}
		if count > s.orphans[table] {
			return s.orphaned(strconv.Itoa(count-s.orphans[table])+" rows", table, parents...)
		}
	}
	return nil
}

func (s *session) orphaned(rows, table string, parents ...string) *fault.Error {
	return fault.New(fault.SinkRejected, "the run would leave %s of %s with a foreign key that matches nothing in %s", rows, s.mention(table), sqltable.List(parents, ", ", s.mention)).
		Suggest("Write the rows that they refer to in the same run, or remove them first. An upsert removes no row.")
}

// mention names a table in a message, if the config may know of it.
func (s *session) mention(table string) string {
	if !s.offers(table) {
		return sqltable.Unnamed
	}
	return table
}

func (s *session) offers(table string) bool { return s.admit(table, nil) == nil }

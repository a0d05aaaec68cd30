package sqlite

import (
	"maps"
	"slices"
	"strconv"

	lib "modernc.org/sqlite/lib"

	"github.com/penstock-io/penstock/fault"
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

func (s *session) orphansOf(table string) (count int, parents string, err error) {
	rows, err := s.query("SELECT count(*), group_concat(DISTINCT parent) FROM pragma_foreign_key_check(?)", table)
	if err != nil {
		return 0, "", err
	}
	count, err = strconv.Atoi(rows[0][0])
	return count, rows[0][1], err
}

func (s *session) checkOrphans() error {
	for _, table := range slices.Sorted(maps.Keys(s.orphans)) {
		count, parents, err := s.orphansOf(table)
		if err != nil {
			return err
		}
		if count > s.orphans[table] {
			return fault.New(fault.SinkRejected, "the run would leave %d rows of %s with a foreign key that matches nothing in %s", count-s.orphans[table], table, parents).
				Suggest("Write the rows that they refer to in the same run, or remove them first. An upsert removes no row.")
		}
	}
	return nil
}

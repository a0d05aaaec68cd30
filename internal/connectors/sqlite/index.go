package sqlite

import (
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-io/penstock/internal/sqltable"
)

type uniqueIndex struct {
	columns []indexed
	partial bool
}

// indexed is a column of an index.
type indexed struct {
	// place is negative for an expression.
	place int
	// collation is a COLLATE clause, or empty for the column's own.
	collation string
}

const uniqueQuery = `
SELECT x.seqno, l.partial, x.cid, x.coll FROM pragma_index_list(?) l, pragma_index_xinfo(l.name) x WHERE l."unique" AND x.key ORDER BY l.seq, x.seqno`

func (c *conn) uniqueIndexes(table *sqltable.Table) (indexes []uniqueIndex, err error) {
	rows, err := c.query(uniqueQuery, table.Name)
	for _, row := range rows {
		if row[0] == "0" {
			indexes = append(indexes, uniqueIndex{partial: row[1] == "1"})
		}
		place, _ := strconv.Atoi(row[2]) // SQLite's own integer
		index := &indexes[len(indexes)-1]
		index.columns = append(index.columns, indexed{place, " COLLATE " + sqltable.Quote(row[3])})
	}
	if len(table.Key) == 1 {
		// An INTEGER PRIMARY KEY is not listed.
		indexes = append(indexes, uniqueIndex{columns: []indexed{{place: placeOf(table, table.Key[0])}}})
	}
	return indexes, err
}

func placeOf(table *sqltable.Table, name string) int {
	return slices.IndexFunc(table.Columns, func(c sqltable.Column) bool { return fold(c.Name) == fold(name) })
}

// scans reports whether a WHERE clause has to read the whole table for want of an index.
func (c *conn) scans(table *sqltable.Table, where string) (bool, error) {
	plan, err := c.query("EXPLAIN QUERY PLAN SELECT 1 FROM " + table.SQL + where)
	return err == nil && strings.HasPrefix(plan[0][3], "SCAN") && !strings.Contains(plan[0][3], "VIRTUAL TABLE"), err
}

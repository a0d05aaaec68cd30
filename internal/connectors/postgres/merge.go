package postgres

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// statement applies the staged rows from $1 up to $2. Only the server compares keys, since
// it alone knows when two are equal (1.0 and 1.00, a collation). It needs no unique index.
func (st *stage) statement(t *target) string {
	rows := st.name.sql() + " s WHERE s.n >= $1 AND s.n < $2"
	name := func(place int) string { return sqltable.Quote(t.columns[place].Name) }
	matching := sqltable.List(st.key, " AND ", func(place int) string { return "t." + name(place) + " = s." + staged(place) })
	if st.mode == connector.Delete {
		return fmt.Sprintf("DELETE FROM %s t USING %s AND %s", t.sql(), rows, matching)
	}

	var written, updated []int
	for place, given := range st.given {
		if given {
			written = append(written, place)
			if !slices.Contains(st.key, place) && !t.columns[place].Fixed {
				updated = append(updated, place)
			}
		}
	}
	valueOr := func(place int, otherwise string) string {
		if !st.omitted[place] {
			return "s." + staged(place)
		}
		return fmt.Sprintf("CASE WHEN s.absent%d THEN %s ELSE s.%s END", place, otherwise, staged(place))
	}
	insert := fmt.Sprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM fresh s ORDER BY s.n", t.sql(), sqltable.List(written, ", ", name),
		sqltable.List(written, ", ", func(place int) string { return valueOr(place, cmp.Or(t.columns[place].Default, "NULL")) }))
	if st.mode == connector.Append {
		return fmt.Sprintf("WITH fresh AS (SELECT %s FROM %s) %s", st.cells(written, func(cell, _ string) string { return cell }), rows, insert)
	}

	// Each cell comes from the key's last row that gives it.
	key := sqltable.List(st.key, ", ", staged)
	latest := st.cells(written, func(cell, absent string) string {
		return fmt.Sprintf("first_value(%s) OVER (PARTITION BY %s ORDER BY %s, n DESC)", cell, key, absent)
	})
	steps := fmt.Sprintf("WITH latest AS MATERIALIZED (SELECT DISTINCT ON (%s) %s FROM %s ORDER BY %[1]s, n DESC)", key, latest, rows)
	unmatched := fmt.Sprintf("NOT EXISTS (SELECT FROM %s t WHERE %s)", t.sql(), matching)
	if len(updated) > 0 {
		assignments := sqltable.List(updated, ", ", func(place int) string { return name(place) + " = " + valueOr(place, "t."+name(place)) })
		steps += fmt.Sprintf(", updated AS (UPDATE %s t SET %s FROM latest s WHERE %s RETURNING 1)", t.sql(), assignments, matching)
		// This makes the updates go first: one may free a unique value that a new row takes.
		unmatched += " AND (SELECT count(*) FROM updated) >= 0"
	}
	// Finding all new rows before the first insert keeps the search from scanning them too.
	return fmt.Sprintf("%s, fresh AS MATERIALIZED (SELECT * FROM latest s WHERE %s) %s", steps, unmatched, insert)
}

// cells lists n and the columns. One that some row omits passes through pick, as does its flag absentN.
func (st *stage) cells(places []int, pick func(cell, absent string) string) string {
	cells := []string{"n"}
	for _, place := range places {
		if !st.omitted[place] {
			cells = append(cells, staged(place))
			continue
		}
		absent := fmt.Sprintf("substr(absent, %d, 1) = '1'", place+1)
		cells = append(cells, pick(staged(place), absent)+" AS "+staged(place), fmt.Sprintf("%s AS absent%d", pick(absent, absent), place))
	}
	return strings.Join(cells, ", ")
}

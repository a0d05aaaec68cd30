package postgres

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// statement is SQL whose WITH steps can be joined to another's.
type statement struct {
	steps []string
	last  string
}

// together makes one statement of several. Foreign keys are then checked once all have run.
func together(statements []statement) string {
	var steps []string
	last := statements[len(statements)-1].last
	for i, s := range statements {
		if steps = append(steps, s.steps...); i < len(statements)-1 {
			steps = append(steps, fmt.Sprintf("done%d AS (%s)", i, s.last))
		}
	}
	if steps == nil {
		return last
	}
	return "WITH " + strings.Join(steps, ", ") + " " + last
}

// statement applies the staged rows from $1 up to $2, in steps whose names end in tag. Only the server
// compares keys, since it alone knows when two are equal (1.0 and 1.00, a collation). It needs no unique index.
func (st *stage) statement(t *target, tag string) statement {
	matching := st.matching(t)
	if st.mode == connector.Delete {
		return statement{last: fmt.Sprintf("DELETE FROM %s t USING %s AND %s", t.sql(), st.span(), matching)}
	}
	if slices.Contains(st.steps[sqltable.Amend:], true) {
		return st.collapsing(t, tag, false)
	}
	insert := st.insertion(t, tag, "")
	if st.mode == connector.Append {
		return statement{[]string{"fresh" + tag + " AS (" + st.latest(st.span()) + ")"}, insert}
	}

	steps := []string{"latest" + tag + " AS MATERIALIZED (" + st.latest(st.span()) + ")"}
	unmatched := fmt.Sprintf("NOT EXISTS (SELECT FROM %s t WHERE %s)", t.sql(), matching)
	if updated := st.updated(t); len(updated) > 0 {
		assignments := sqltable.List(updated, ", ", func(place int) string { return t.quoted(place) + " = " + st.valueOr(place, "t."+t.quoted(place)) })
		steps = append(steps, fmt.Sprintf("updated%s AS (UPDATE %s t SET %s FROM latest%[1]s s WHERE %[4]s RETURNING 1)", tag, t.sql(), assignments, matching))
		// This makes the updates go first: one may free a unique value that a new row takes.
		unmatched += " AND (SELECT count(*) FROM updated" + tag + ") >= 0"
	}
	// Finding all new rows before the first insert keeps the search from scanning them too.
	return statement{append(steps, fmt.Sprintf("fresh%s AS MATERIALIZED (SELECT * FROM latest%[1]s s WHERE %s)", tag, unmatched)), insert}
}

// insertion adds the rows of the step fresh.
func (st *stage) insertion(t *target, tag, where string) string {
	written := st.written()
	return fmt.Sprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM fresh%s s%s ORDER BY s.n", t.sql(), sqltable.List(written, ", ", t.quoted),
		sqltable.List(written, ", ", func(place int) string { return st.valueOr(place, cmp.Or(t.columns[place].Default, "NULL")) }), tag, where)
}

func (t *target) quoted(place int) string { return sqltable.Quote(t.columns[place].Name) }

func (st *stage) span() string { return st.name.sql() + " s WHERE s.n >= $1 AND s.n < $2" }

// matching compares the keys of a stored row t and a staged row s.
func (st *stage) matching(t *target) string { return st.comparing(t, staged) }

func (st *stage) comparing(t *target, column func(place int) string) string {
	return sqltable.List(st.key, " AND ", func(place int) string { return "t." + t.quoted(place) + " = s." + column(place) })
}

// written lists the columns that some row gives.
func (st *stage) written() (places []int) {
	for place, given := range st.given {
		if given {
			places = append(places, place)
		}
	}
	return places
}

// updated lists those among them that change in a stored row.
func (st *stage) updated(t *target) []int {
	return slices.DeleteFunc(st.written(), func(place int) bool { return slices.Contains(st.key, place) || t.columns[place].Fixed })
}

// valueOr is the cell of a row s of latest, or else what stands in for an absent one.
func (st *stage) valueOr(place int, otherwise string) string {
	switch {
	case !st.given[place]:
		return otherwise
	case !st.omitted[place]:
		return "s." + staged(place)
	}
	return fmt.Sprintf("CASE WHEN s.absent%d THEN %s ELSE s.%s END", place, otherwise, staged(place))
}

// latest selects the rows to apply. With a key there is one for each, whose cells come from the last row that gives them.
func (st *stage) latest(from string) string {
	if st.mode == connector.Append {
		return "SELECT " + st.cells(st.written(), func(cell, _ string) string { return cell }) + " FROM " + from
	}
	key := sqltable.List(st.key, ", ", staged)
	cells := st.cells(st.written(), func(cell, absent string) string {
		return fmt.Sprintf("first_value(%s) OVER (PARTITION BY %s ORDER BY %s, n DESC)", cell, key, absent)
	})
	return fmt.Sprintf("SELECT DISTINCT ON (%s) %s FROM %s ORDER BY %[1]s, n DESC", key, cells, from)
}

// cells lists n and the columns. One that some row omits passes through pick, as does its flag absentN.
func (st *stage) cells(places []int, pick func(cell, absent string) string) string {
	cells := []string{"n"}
	for _, place := range places {
		if !st.omitted[place] {
			cells = append(cells, staged(place))
			continue
		}
		absent := fmt.Sprintf("substr(absent, %d, 1) <> '0'", place+1)
		cells = append(cells, pick(staged(place), absent)+" AS "+staged(place), fmt.Sprintf("%s AS absent%d", pick(absent, absent), place))
	}
	return strings.Join(cells, ", ")
}

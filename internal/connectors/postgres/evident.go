package postgres

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// dropEvident finds the usual culprits by query, which is much faster than trying rows: those that repeat a unique
// value, those whose parent is neither stored nor staged, and so on down.
func (s *session) dropEvident(ctx context.Context) error {
	q := s.inquiry
	for t := range q.stages {
		if err := s.dropDuplicates(ctx, t); err != nil {
			return err
		}
	}
	for before := -1; q.count > before && q.count <= sqltable.MostRefused; {
		before = q.count
		for t := range q.stages {
			for _, l := range t.links {
				if err := s.dropOrphansOf(ctx, t, l); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

const pairsQuery = `
SELECT c.attname, p.attname FROM pg_catalog.pg_constraint k, ROWS FROM (pg_catalog.unnest(k.conkey), pg_catalog.unnest(k.confkey)) u (child, parent),
	pg_catalog.pg_attribute c, pg_catalog.pg_attribute p
WHERE k.oid = $1 AND (c.attrelid, c.attnum, p.attrelid, p.attnum) = (k.conrelid, u.child, k.confrelid, u.parent)`

// dropOrphansOf leaves it to the merge wherever the stages do not show what would be stored.
func (s *session) dropOrphansOf(ctx context.Context, t *target, l link) error {
	parent := s.farEnd(l)
	if !l.outgoing || l.hidden || l.filtered || t.diverts || t.stage.mode == connector.Delete || (parent != nil && parent.diverts) {
		return nil
	}
	pairs, err := s.query(ctx, pairsQuery, l.oid)
	if err != nil {
		return err
	}
	cell := func(pair row) string { return "s." + staged(t.stage.placeOf(pair[0])) }
	lacking := func(table string, column func(name string) string) string {
		return " AND NOT EXISTS (SELECT FROM " + table + " AND " + sqltable.List(pairs, " AND ", func(pair row) string { return "p." + column(pair[1]) + " = " + cell(pair) }) + ")"
	}
	orphan := sqltable.List(pairs, " IS NOT NULL AND ", cell) + " IS NOT NULL" + lacking(l.parent.sql()+" p WHERE true", sqltable.Quote)
	if parent != nil && parent.stage != nil {
		if slices.ContainsFunc(pairs, func(pair row) bool { return parent.stage.omitted[parent.stage.placeOf(pair[1])] }) {
			return nil
		}
		orphan += lacking(parent.stage.name.sql()+" p WHERE p.n >= 0", func(name string) string { return staged(parent.stage.placeOf(name)) })
	}
	return s.dropSelected(ctx, t, "SELECT DISTINCT n FROM "+t.stage.span()+" AND "+orphan,
		fault.New(fault.SinkRejected, "%s refused the row: by the foreign key %s, its %s must match a row of %s, and none does", t.title, fault.Quote(l.name), l.from, l.other).
			Suggest("Write the row that it refers to, which may be a dead letter too, and replay this one."))
}

// plainUniqueQuery lists the columns of each unique index that compares whole columns of all rows in their usual way.
const plainUniqueQuery = `
SELECT c.relname, a.attname FROM pg_catalog.pg_index i JOIN pg_catalog.pg_class c ON c.oid = i.indexrelid
	JOIN pg_catalog.pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = ANY ((i.indkey::int2[])[0:i.indnkeyatts - 1])
WHERE i.indrelid = $1::regclass AND i.indisunique AND i.indexprs IS NULL AND i.indpred IS NULL ORDER BY 1`

// dropDuplicates finds the rows that would end with another's unique value. The one that has it already keeps it, or else the first.
func (s *session) dropDuplicates(ctx context.Context, t *target) error {
	st := t.stage
	if t.diverts || st.mode == connector.Delete || st.has(sqltable.MoveFrom) {
		return nil
	}
	columns, err := s.query(ctx, plainUniqueQuery, t.sql())
	indexes := map[string][]int{}
	for _, r := range columns {
		indexes[r[0]] = append(indexes[r[0]], st.placeOf(r[1]))
	}
	for name, places := range indexes {
		if err != nil || slices.ContainsFunc(places, func(place int) bool { return st.omitted[place] }) {
			continue
		}
		holder := "EXISTS (SELECT FROM " + t.sql() + " t WHERE " + sqltable.List(places, " AND ", func(place int) string { return "t." + t.quoted(place) + " = s." + staged(place) })
		last, order, held := "SELECT * FROM "+st.span(), "n", holder+")"
		if st.mode == connector.Upsert {
			last = fmt.Sprintf("SELECT DISTINCT ON (%s) * FROM %s ORDER BY %[1]s, n DESC", sqltable.List(st.key, ", ", staged), st.span())
			order, held = holder+" AND "+st.matching(t)+") DESC, n", holder+" AND NOT EXISTS (SELECT FROM "+st.span()+" AND "+st.matching(t)+"))"
		}
		ranked := fmt.Sprintf("SELECT *, row_number() OVER (PARTITION BY %s ORDER BY %s) AS rank FROM (%s) s WHERE step <> %s AND %s IS NOT NULL",
			sqltable.List(places, ", ", staged), order, last, stepNumber(sqltable.Remove), sqltable.List(places, " IS NOT NULL AND ", staged))
		err = s.dropSelected(ctx, t, "WITH ranked AS ("+ranked+") SELECT n FROM ranked WHERE rank > 1 UNION SELECT n FROM ranked s WHERE "+held,
			fault.New(fault.SinkRejected, "%s refused the row: by the unique index %s, no other row may have its %s, and one does", t.title, fault.Quote(name), sqltable.List(places, ", ", t.quoted)).
				Suggest("If such a row should replace the other, set write to upsert with those columns as key."))
	}
	return err
}

func (st *stage) placeOf(name string) int {
	return slices.IndexFunc(st.columns, func(c tableColumn) bool { return c.Name == name })
}

// dropSelected takes the rows whose numbers a query of the whole stage gives as culprits.
func (s *session) dropSelected(ctx context.Context, t *target, query string, cause *fault.Error) error {
	var selected []row
	err := s.attempt(ctx, func() (err error) {
		selected, err = s.query(ctx, query+" ORDER BY 1 LIMIT "+strconv.Itoa(sqltable.MostRefused+1), "0", strconv.Itoa(t.stage.rows))
		return err
	})
	if serverError(err, classSyntax) != nil {
		return nil //nolint:nilerr // the user may not read the table, or two columns' collations differ
	} else if err != nil {
		return err
	}
	var rows []int
	for _, r := range selected {
		rows, s.inquiry.found[t][r.int(0)] = append(rows, r.int(0)), cause
	}
	s.inquiry.count += len(rows)
	return s.drop(ctx, t.stage, rows)
}

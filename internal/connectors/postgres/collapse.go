package postgres

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-io/penstock/internal/sqltable"
)

// unstored is in the error by which a statement refuses an Amend, since plain SQL can raise one only by a failing cast.
const unstored = "penstock: no stored row "

// stepNumbers spells the steps' numbers in SQL that has their names in braces.
var stepNumbers = strings.NewReplacer("{put}", stepNumber(sqltable.Put), "{amend}", stepNumber(sqltable.Amend), "{remove}", stepNumber(sqltable.Remove),
	"{from}", stepNumber(sqltable.MoveFrom), "{to}", stepNumber(sqltable.MoveTo), "{to amend}", stepNumber(sqltable.MoveAmend))

func stepNumber(step sqltable.Step) string { return strconv.Itoa(int(step)) }

// stored names the column of latest that has the key of the stored row to update.
func stored(place int) string { return "k" + strconv.Itoa(place) }

func (st *stage) has(steps ...sqltable.Step) bool {
	return slices.ContainsFunc(steps, func(step sqltable.Step) bool { return st.steps[step] })
}

// collapsing is statement for rows that are not all a Put. Each row's changes become one, so that a row which is
// moved, or deleted and inserted again, is updated in place and keeps the rows that refer to it. Deletes go first
// and inserts last, since each may free a unique value for the next.
//
// With again, it only puts back the rows as they should have ended, after a foreign key's action may have changed them.
func (st *stage) collapsing(t *target, tag string, again bool) statement {
	latest, matching := "latest"+tag, st.comparing(t, stored)
	if again {
		matching = st.matching(t)
	}
	outcomes, gone := st.outcomes(), "EXISTS (SELECT FROM "+latest+" s WHERE s.gone AND "+st.matching(t)+")"
	if st.has(sqltable.MoveFrom) {
		outcomes = st.movedOutcomes(t)
		gone = fmt.Sprintf("EXISTS (SELECT FROM %s AND %s) AND NOT EXISTS (SELECT FROM %s s WHERE %s)", st.span(), st.matching(t), latest, matching)
	}
	with, after := []string{latest + " AS MATERIALIZED (" + outcomes + ")"}, ""
	add := func(name, sql string) {
		with = append(with, name+tag+" AS ("+sql+after+" RETURNING 1)")
		after += " AND (SELECT count(*) FROM " + name + tag + ") >= 0"
	}
	if st.has(sqltable.Remove, sqltable.MoveFrom) && !again {
		add("removed", "DELETE FROM "+t.sql()+" t WHERE "+gone)
	}
	if assignments := st.assignments(t, again); assignments != "" {
		add("updated", fmt.Sprintf("UPDATE %s t SET %s FROM %s s WHERE NOT s.gone AND %s", t.sql(), assignments, latest, matching))
	}
	with = append(with, fmt.Sprintf("fresh%s AS MATERIALIZED (SELECT * FROM %s s WHERE NOT s.gone AND NOT EXISTS (SELECT FROM %s t WHERE %s)%s)", tag, latest, t.sql(), matching, after))
	return statement{with, st.insertion(t, tag, " WHERE CASE WHEN s.whole THEN true WHEN s.needy THEN ('"+unstored+"' || s.n)::bool END")}
}

// assignments gives a reborn row the defaults for what it does not say, as a new row would have.
func (st *stage) assignments(t *target, again bool) string {
	rebirths := st.has(sqltable.Remove, sqltable.MoveFrom) && !again
	var assignments []string
	for place, column := range t.columns {
		otherwise := "t." + t.quoted(place)
		if rebirths {
			otherwise = "CASE WHEN s.reborn THEN " + cmp.Or(column.Default, "NULL") + " ELSE " + otherwise + " END"
		}
		assigned := !column.Fixed && !column.Generated && (st.given[place] || rebirths)
		if slices.Contains(st.key, place) {
			assigned = st.has(sqltable.MoveFrom) && !again
		}
		if assigned {
			assignments = append(assignments, t.quoted(place)+" = "+st.valueOr(place, otherwise))
		}
	}
	return strings.Join(assignments, ", ")
}

// lastOf selects one row for each group of events, with each cell from the last event that gives it. Whole says
// that it may be inserted, and needy that it is an error if it may not and there is no stored row.
func (st *stage) lastOf(group, more, events string) string {
	facts := "true AS whole, false AS needy"
	if st.has(sqltable.Amend, sqltable.Flag, sqltable.MoveAmend) {
		facts = stepNumbers.Replace("bool_or(step IN ({put}, {to})) OVER life AS whole, bool_or(step IN ({amend}, {to amend})) OVER life AS needy")
	}
	cells := st.cells(st.written(), func(cell, absent string) string {
		return fmt.Sprintf("first_value(%s) OVER (PARTITION BY %s ORDER BY %s, n DESC, step DESC)", cell, group, absent)
	})
	return fmt.Sprintf("SELECT DISTINCT ON (%s) %s, %s, %s FROM %s WINDOW life AS (PARTITION BY %[1]s %[6]s) ORDER BY %[1]s, n DESC, step DESC",
		group, cells, facts, more, events, wholeFrame)
}

// wholeFrame names an order that it does not need, so that one sort serves every window.
const wholeFrame = "ORDER BY n DESC, step DESC ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING"

// outcomes selects what becomes of each key. Only what follows its last removal counts.
func (st *stage) outcomes() string {
	key := sqltable.List(st.key, ", ", staged)
	events := "(SELECT *, max(n) FILTER (WHERE step = " + stepNumber(sqltable.Remove) + ") OVER (PARTITION BY " + key + " " + wholeFrame + ") AS cut FROM " + st.span() + ") e WHERE n >= coalesce(cut, 0)"
	keys := sqltable.List(st.key, ", ", func(place int) string {
		return "CASE WHEN whole OR NOT reborn THEN " + staged(place) + " END AS " + stored(place)
	})
	return "SELECT *, " + keys + " FROM (" + st.lastOf(key, stepNumbers.Replace("step = {remove} AS gone, cut IS NOT NULL AS reborn"), events) + ") s"
}

// rowsThroughMoves follows each row from key to key. A stay is its events under one key, from the number since to
// the number until, and the halves of a move, which have the same n, join one stay to the next. A row is attached if
// its first stay is the first of its key, so that it may be a stored one, and ousted if another takes its key.
const rowsThroughMoves = `(WITH RECURSIVE
counted AS (SELECT *, n * 8 + step AS event, count(*) FILTER (WHERE step >= {remove}) OVER so_far - (step IN ({remove}, {from}))::int AS turn
	FROM %[1]s WINDOW so_far AS (PARTITION BY %[2]s ORDER BY n, step)),
stays AS (SELECT *, min(event) OVER stay AS since, max(event) OVER stay AS until, turn < max(turn) OVER (PARTITION BY %[2]s) AS ousted
	FROM counted WINDOW stay AS (PARTITION BY %[2]s, turn)),
chains (since, until, root, attached, %[3]s) AS (SELECT since, until, since, turn = 0, %[2]s FROM stays WHERE event = since AND step < {to}
	UNION ALL SELECT s.since, s.until, root, attached, %[3]s FROM chains c JOIN stays s ON s.n = c.until / 8 AND s.step >= {to} AND c.until %% 8 = {from})
SELECT s.*, root, attached, %[3]s FROM stays s JOIN chains USING (since)) e`

// movedOutcomes selects the rows that are left. One is carried if it was stored from the start. Any other is reborn
// in the stored row that has its key, unless that is carried elsewhere.
func (st *stage) movedOutcomes(t *target) string {
	first := func(place int) string { return "f" + strconv.Itoa(place) }
	firsts := sqltable.List(st.key, ", ", first)
	events := fmt.Sprintf(stepNumbers.Replace(rowsThroughMoves), st.span(), sqltable.List(st.key, ", ", staged), firsts)
	rows := st.lastOf("root", stepNumbers.Replace("step = {remove} OR ousted AS gone, attached, ")+firsts, events)
	taken := sqltable.List(st.key, " AND ", func(place int) string { return "other." + first(place) + " = s." + staged(place) })
	keys := sqltable.List(st.key, ", ", func(place int) string {
		return fmt.Sprintf("CASE WHEN s.carried THEN s.%s WHEN s.whole AND other.n IS NULL THEN s.%s END AS %s", first(place), staged(place), stored(place))
	})
	return fmt.Sprintf(`WITH kept AS MATERIALIZED (SELECT *, attached AND EXISTS (SELECT FROM %s t WHERE %s) AS carried FROM (%s) s WHERE NOT gone)
		SELECT s.*, NOT s.carried AS reborn, %s FROM kept s LEFT JOIN kept other ON other.carried AND %s`, t.sql(), st.comparing(t, first), rows, keys, taken)
}

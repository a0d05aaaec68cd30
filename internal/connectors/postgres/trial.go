package postgres

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// sample is a stage whose rows are kept here, since a read-only transaction has no temporary tables.
type sample struct {
	*stage
	// cells holds a JSON object for each row, with the text of its cells by their names in the stage. A rejected row's is empty.
	cells []string
	// longest holds the length of each column's longest text.
	longest map[int]int
}

func (s *sample) keep(t *target, load *sqltable.Load) {
	s.follow(t)
	rows, types := s.take(t, load)
	names := []string{"n", "absent"}
	for _, place := range load.Places {
		names = append(names, staged(place))
	}
	var text, object []byte
	for row := range rows.Rows {
		opener := `{"`
		object = object[:0]
		for i := range rows.Columns {
			if !rows.Columns[i].IsNull(row) {
				text = types[i].appendText(text[:0], &rows.Columns[i], row)
				if own := i - (len(names) - len(load.Places)); own >= 0 {
					s.longest[load.Places[own]] = max(s.longest[load.Places[own]], len(text))
				}
				object, opener = record.AppendJSONString(append(object, opener+names[i]+`":`...), text), `,"`
			}
		}
		s.cells = append(s.cells, string(object)+"}")
	}
}

// trial asks the server, by queries alone, what it would make of a sample. They can use these steps:
//
//   - sample and latest are the stage and what the real statement applies of it.
//   - stored is the table, as if the run's DDL had been made.
//   - final is the rows as they would be written, with their number in "penstock n".
//
// The columns of the last two keep their names from before the run, which the table's rules use.
type trial struct {
	*rehearsal
	*draft
	sample *sample
	target *target
	// compares says that stored rows may be looked at, and would still be there.
	compares bool
	// early says that more tables may still join the run.
	early bool
}

func (r *rehearsal) trial(t *target, s *sample) *trial {
	d, before := r.drafts[t], *t
	before.columns = slices.Clone(t.columns)
	for place, column := range d.stored {
		before.columns[place].Name = column.Name
	}
	s.follow(t)
	return &trial{rehearsal: r, draft: d, sample: s, target: &before, compares: d.may != nil && !t.clearing && !r.run.Blind}
}

const rowNumber = `"penstock n"`

// ask runs a query on the sample's rows from one number up to another.
func (t *trial) ask(ctx context.Context, question, query string, from, to int) ([]row, error) {
	texts, cells := []string{"n bigint", "absent text"}, []string{"n", "absent"}
	var stored, final []string
	for place, column := range t.target.columns {
		name, old := t.target.quoted(place), "NULL::"+column.kind.plain
		if place < len(t.stored) {
			if old = name; t.stored[place].kind.plain != column.kind.plain {
				old = t.stored[place].kind.widened(name, column.kind)
			}
		}
		texts, cells = append(texts, staged(place)+" text"), append(cells, staged(place)+"::"+column.stagedType()+" AS "+staged(place))
		stored, final = append(stored, old+" AS "+name), append(final, t.finalValue(place)+" AS "+name)
	}
	// The series tells the planner how many rows there are.
	steps := fmt.Sprintf("WITH sample AS MATERIALIZED (SELECT %s FROM ROWS FROM (json_to_recordset($1) AS (%s), generate_series(1, %d)) WHERE n IS NOT NULL), latest AS MATERIALIZED (%s)",
		strings.Join(cells, ", "), strings.Join(texts, ", "), to-from, t.sample.latest("sample"))
	source := "latest s"
	if t.compares {
		steps += fmt.Sprintf(`, stored AS NOT MATERIALIZED (SELECT %s, true AS "penstock stored" FROM %s)`, strings.Join(stored, ", "), t.target.sql())
	}
	if t.updates() {
		source += " LEFT JOIN stored t ON " + t.sample.matching(t.target)
	}
	steps += fmt.Sprintf(", final AS MATERIALIZED (SELECT s.n AS %s, %s FROM %s) ", rowNumber, strings.Join(final, ", "), source)
	return t.probe(ctx, question, steps+query, "["+strings.Join(t.sample.cells[from:to], ",")+"]")
}

func (t *trial) updates() bool { return t.compares && t.sample.mode == connector.Upsert }

// known reports whether a column's final value can be told. A default that calls a function cannot be tried: it might be nextval.
func (t *trial) known(place int) bool {
	column := t.target.columns[place]
	unseen := t.sample.mode == connector.Upsert && t.may != nil && !t.compares
	guessed := t.sample.omitted[place] && (unseen || strings.Contains(column.Default, "("))
	return !guessed && !column.Generated && !t.rules.rewritten && t.sample.mode != connector.Delete
}

func (t *trial) allKnown(numbers []int) bool {
	return !slices.ContainsFunc(numbers, func(number int) bool {
		place := slices.IndexFunc(t.stored, func(c tableColumn) bool { return c.number == number })
		return place < 0 || !t.known(place)
	})
}

func (t *trial) finalValue(place int) string {
	column := t.target.columns[place]
	if !t.known(place) {
		return "NULL::" + column.kind.plain
	}
	otherwise := "(" + cmp.Or(column.Default, "NULL") + ")::" + column.kind.plain
	if t.updates() {
		otherwise = `CASE WHEN t."penstock stored" THEN t.` + t.target.quoted(place) + " ELSE " + otherwise + " END"
	}
	if column.kind.domain {
		return "(" + t.sample.valueOr(place, otherwise) + ")::" + column.kind.name
	}
	return t.sample.valueOr(place, otherwise)
}

func (t *trial) countMatches(ctx context.Context) (int64, error) {
	rows, err := t.ask(ctx, "how many rows of "+t.target.title+" the sample's keys match",
		"SELECT count(*) FROM stored t WHERE EXISTS (SELECT FROM latest s WHERE "+t.sample.matching(t.target)+")", 0, t.sample.rows)
	switch {
	case len(rows) > 0:
		return int64(rows[0].int(0)), nil
	case refusesRow(err):
		return connector.UnknownRows, nil // judge will name the row
	}
	return connector.UnknownRows, err
}

// judge returns the refusal of the first row that the server would not store, or nil.
func (t *trial) judge(ctx context.Context) error {
	t.warnOfGuesses()
	found, err := t.verdicts(ctx)
	if err != nil || len(found) == 0 {
		return err
	}
	return t.sample.blame(found[0].row, found[0].cause)
}

// reject takes the offending rows of the sample's last load out of it.
func (t *trial) reject(ctx context.Context, load *sqltable.Load) error {
	t.early = true
	for first := t.sample.rows - load.Rows.Rows; ; {
		found, err := t.verdicts(ctx)
		found = slices.DeleteFunc(found, func(v verdict) bool { return v.row < first })
		if err != nil || len(found) == 0 {
			return err
		}
		// A row repeats another's value only if that one stays.
		if slices.ContainsFunc(found, func(v verdict) bool { return !v.repeats }) {
			found = slices.DeleteFunc(found, func(v verdict) bool { return v.repeats })
		}
		for _, v := range slices.CompactFunc(found, func(a, b verdict) bool { return a.row == b.row }) {
			t.sample.cells[v.row] = "{}"
			if err := load.Reject(v.row-first, v.cause); err != nil {
				return err
			}
		}
	}
}

// verdict is why the server would refuse a row. Repeats says that it is for an earlier row of the sample.
type verdict struct {
	row     int
	cause   *fault.Error
	repeats bool
}

// verdicts lists them in the order of the rows.
func (t *trial) verdicts(ctx context.Context) (all []verdict, err error) {
	// What needs no stored row is asked in one go. The rest may be slow or forbidden, each by itself.
	groups := [][]offence{t.ownOffences()}
	if t.compares || t.target.clearing && !t.run.Blind {
		for _, o := range slices.Concat(t.clashes(), t.orphans()) {
			groups = append(groups, []offence{o})
		}
	}
	for i, group := range groups {
		question, queries := "whether "+t.target.title+" would take the rows", make([]string, len(group))
		if i > 0 {
			question = "whether " + t.target.title + " would refuse a row because " + group[0].reason
		}
		for n, o := range group {
			queries[n] = fmt.Sprintf("SELECT n, %d FROM (%s) offenders (n)", n, o.rows)
		}
		err := bisect(0, t.sample.rows, func(from, to int) error {
			found, err := t.ask(ctx, question, strings.Join(queries, " UNION ALL ")+" ORDER BY 1, 2", from, to)
			for _, r := range found {
				o := group[r.int(1)]
				cause := refusedRow(t.target.title, &pgconn.PgError{Code: o.state, Message: o.reason, ColumnName: o.field})
				all = append(all, verdict{r.int(0), cause, i == 0 && o.state == stateUnique})
			}
			return err
		}, func(row int, err error) error {
			all = append(all, verdict{row: row, cause: t.causeOf(t.target, err)})
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(all, func(a, b verdict) int { return cmp.Compare(a.row, b.row) })
	return all, nil
}

// warnOfGuesses tells of what only the run can find out about the table's unique indexes and its links to itself.
func (t *trial) warnOfGuesses() {
	if t.target.refersToItself() {
		t.run.Warn(sqltable.Untested("whether the foreign key from %s to itself would hold", t.target.title))
	}
	// An index's entry holds some 2,700 bytes, after compression.
	const longestEntry = 2700
	for _, u := range t.rules.unique {
		var places []int
		for place, column := range t.target.columns {
			if slices.Contains(u.columns, column.number) || (u.columns == nil && slices.Contains(t.target.key, column.Name)) {
				places = append(places, place)
			}
		}
		switch {
		case t.sample.mode == connector.Delete:
		case !t.allKnown(u.columns):
			t.run.Warn(sqltable.Untested("whether the values that %s fills in would break %s", t.target.title, u.name))
		case slices.ContainsFunc(places, func(place int) bool { return t.sample.longest[place] > longestEntry }):
			t.run.Warn(sqltable.Untested("whether the longest values would fit in %s of %s", u.name, t.target.title))
		case t.updates() && slices.ContainsFunc(places, func(place int) bool { return slices.Contains(t.sample.updated(t.target), place) }):
			t.run.Warn(sqltable.Untested("whether rows of %s pass values of %s to each other, which works only in the right order", t.target.title, u.name))
		}
	}
}

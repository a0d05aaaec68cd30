package postgres

import (
	"fmt"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// offence is one way in which the server could refuse a row.
type offence struct {
	// rows is a query for the numbers of the rows at fault.
	rows string
	// reason completes "refused the row:".
	reason, field, state string
}

func finalWhere(condition string) string {
	return "SELECT " + rowNumber + " FROM final WHERE " + condition
}

func (t *trial) ownOffences() []offence {
	// The first finds no row, but has the server parse every value and try it on its domain.
	offences := []offence{{rows: finalWhere(rowNumber + " < 0")}}
	for place, column := range t.target.columns {
		if column.required && t.known(place) {
			offences = append(offences, offence{finalWhere(t.target.quoted(place) + " IS NOT DISTINCT FROM NULL"),
				fmt.Sprintf("the column %q is NOT NULL, and would be NULL", column.Name), column.Name, classConstraint})
		}
	}
	for _, check := range t.rules.checks {
		if t.allKnown(check.columns) && t.sample.mode != connector.Delete {
			offences = append(offences, offence{rows: finalWhere("NOT (" + check.condition + ")"), reason: "it violates " + check.name, state: classConstraint})
		}
	}
	for _, u := range t.rules.unique {
		if t.allKnown(u.columns) {
			offences = append(offences, offence{reason: "an earlier row has the same value for " + u.name, state: stateUnique,
				rows: fmt.Sprintf("SELECT n FROM (SELECT %s n, row_number() OVER (PARTITION BY %s ORDER BY %[1]s) turn FROM final WHERE ROW(%[2]s) IS NOT NULL AND %s) ranked WHERE turn > 1",
					rowNumber, u.keys, u.where)})
		}
	}
	return offences
}

// clashes finds rows whose unique values are those of a stored row that the sample does not update.
func (t *trial) clashes() (offences []offence) {
	for _, u := range t.rules.unique {
		if !t.compares || !t.allKnown(u.columns) {
			continue
		}
		staying, names := u.where, make([]string, u.size)
		if t.updates() {
			// Spelt so, it is hashed however few rows the planner expects.
			staying += fmt.Sprintf(" AND (%s) IN (SELECT %s FROM latest) IS NOT TRUE", sqltable.List(t.sample.key, ", ", t.target.quoted), sqltable.List(t.sample.key, ", ", staged))
		}
		for i := range names {
			names[i] = staged(i)
		}
		offences = append(offences, offence{reason: "a stored row has the same value for " + u.name, state: stateUnique,
			rows: fmt.Sprintf("SELECT n FROM (SELECT %s, %s FROM final WHERE %s) f (n, %s) WHERE (%[4]s) IN (SELECT %[2]s FROM stored t WHERE %[5]s)",
				rowNumber, u.keys, u.where, strings.Join(names, ", "), staying)})
	}
	return offences
}

// orphans passes over a foreign key whose other table is in the run too, since the rows after the sample may mend it.
// One whose other table may still come waits for the commit, as it does in a run.
func (t *trial) orphans() (offences []offence) {
	deleting := t.sample.mode == connector.Delete
	for _, l := range t.target.links {
		switch {
		case t.farEnd(l) != nil || l.incoming != deleting:
		case t.early && !t.run.OneTable() && t.run.MayWrite(l.far().table):
		case l.hidden || l.filtered:
			// The answer would give the hidden table's keys away, or miss the rows that are filtered out.
			t.run.Warn(sqltable.Untested("whether a foreign key between %s and %s would hold", t.target.title, l.other))
		case deleting && l.cascades:
			t.run.Warn(sqltable.Untested("which rows of %s would be deleted or changed with those of %s", l.other, t.target.title))
		case deleting:
			offences = append(offences, offence{reason: "rows of " + l.other + " refer to it", state: stateForeignKey,
				rows: fmt.Sprintf("SELECT s.n FROM latest s WHERE EXISTS (SELECT FROM stored t WHERE %s AND (%s) IN (SELECT %s FROM %s))",
					t.sample.matching(t.target), l.to, l.from, l.child.sql())})
		case l.child == t.target.tableName && t.allKnown(attnums(l.numbers)):
			names := make([]string, len(attnums(l.numbers)))
			for i := range names {
				names[i] = `"penstock ` + staged(i) + `"`
			}
			offences = append(offences, offence{reason: fmt.Sprintf("its foreign key (%s) matches no row of %s", l.from, l.other), state: stateForeignKey,
				rows: finalWhere(fmt.Sprintf("ROW(%s) IS NOT NULL AND NOT EXISTS (SELECT FROM (SELECT %s FROM %s) p (%s) WHERE (%[4]s) = (%[1]s))",
					l.from, l.to, l.parent.sql(), strings.Join(names, ", ")))})
		}
	}
	return offences
}

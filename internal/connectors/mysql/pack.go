package mysql

import (
	"fmt"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// packetBytes is the size at which a packet of statements ends.
const packetBytes = 512 << 10

const moveSavepoint = sqltable.OwnPrefix + "move"

// unit is the statements of a packet that write the rows from first up to end.
type unit struct {
	first, end int
	// start is its offset in the packet.
	start, statements int
	// together says that one statement has several rows, or that it may fail for a row that is right.
	together, moves bool
	// unmatched, if set, refuses its row when no stored one has the key.
	unmatched *fault.Error
}

// pack writes the statements for at most so many rows.
func (l *loader) pack(first, window int) {
	l.statements, l.units, l.starts = l.statements[:0], l.units[:0], l.starts[:0]
	for row, end := first, min(first+window, l.Rows.Rows); row < end && !l.full(); {
		u := unit{first: row, end: row + 1, start: len(l.statements)}
		switch step := l.step(row); {
		case l.Mode == connector.Append:
			l.insert(&u, end)
		case step == sqltable.Remove:
			l.remove(&u, end)
		case step == sqltable.MoveFrom:
			l.move(&u)
		case step == sqltable.Put && window > 1 && l.mergeable(row):
			l.merge(&u, end)
		default:
			l.put(&u, row, row)
		}
		l.units, row = append(l.units, u), u.end
		if u.moves && u.unmatched != nil {
			break // it may have to be undone, so what follows waits for its outcome
		}
	}
}

func (l *loader) full() bool { return len(l.statements) >= min(packetBytes, l.main.longestPacket/2) }

func (l *loader) add(text string) { l.statements = append(l.statements, text...) }

// begin starts the unit's next statement.
func (l *loader) begin(u *unit, text string) {
	l.add(pick(len(l.statements) > 0, ";", ""))
	l.starts = append(l.starts, len(l.statements))
	l.add(text)
	u.statements++
}

func (l *loader) quoted(i int) string { return l.Table.Quoted(l.Places[i]) }

// given lists the columns that a statement about the row names. The word DEFAULT is not the same as leaving one out:
// it is 0 for AUTO_INCREMENT, and an expression sees only the columns before it.
func (l *loader) given(row int) []int {
	if !l.Partial(row) {
		return l.all
	}
	return slices.DeleteFunc(slices.Clone(l.all), func(i int) bool { return l.Rows.Columns[i].IsAbsent(row) && !l.absentIsNull(i) })
}

func (l *loader) absentIsNull(i int) bool {
	return l.Mode == connector.Append && l.column(i).fallback == "" && !l.column(i).required
}

// insert appends rows. The server refuses one that lacks a value, but for an enum, of which it takes the first label.
func (l *loader) insert(u *unit, end int) {
	given := l.given(u.first)
	if lacking := l.lacking(given, needsLabel); lacking != nil {
		l.begin(u, "DO 0")
		u.unmatched = l.incomplete(lacking)
		return
	}
	l.insertMany(u, end, given, func(row int) bool { return slices.Equal(l.given(row), given) })
	u.together = u.end > u.first+1
}

func (l *loader) incomplete(lacking *column) *fault.Error {
	return sqltable.RefusedRow(l.Table.Name, fmt.Sprintf("it is new and lacks the column %q, which is NOT NULL and has no default", lacking.name), false).InField(lacking.name)
}

func needsValue(c *column) bool { return c.required && c.fallback == "" && !c.generated }
func needsLabel(c *column) bool { return needsValue(c) && c.kind.family == enums }

func (l *loader) addValues(columns []int, row int) {
	for n, i := range columns {
		l.add(pick(n > 0, ",", ""))
		l.statements = appendLiteral(l.statements, &l.Rows.Columns[i], row)
	}
}

// appendTuple writes the row's values in these columns, to be compared with them.
func (l *loader) appendTuple(sql []byte, columns []int, row int) []byte {
	for n, i := range columns {
		sql = l.column(i).kind.appendOperand(append(sql, pick(n > 0, ",", "(")...), &l.Rows.Columns[i], row)
	}
	return append(sql, ')')
}

func (l *loader) addMatch(row int) {
	for n, i := range l.key {
		l.add(pick(n > 0, " AND ", "(") + l.quoted(i) + " = ")
		l.statements = l.column(i).kind.appendOperand(l.statements, &l.Rows.Columns[i], row)
	}
	l.add(")")
}

func (l *loader) insertInto(columns []int) string {
	return "INSERT INTO " + l.target.sql + " (" + sqltable.List(columns, ",", l.quoted) + ")"
}

// insertMany takes the unit's first row, and the next for as long as they are alike.
func (l *loader) insertMany(u *unit, end int, columns []int, alike func(row int) bool) {
	l.begin(u, l.insertInto(columns)+" VALUES ")
	for u.end = u.first; u.end == u.first || (u.end < end && !l.full() && alike(u.end)); u.end++ {
		l.add(pick(u.end > u.first, ",(", "("))
		l.addValues(columns, u.end)
		l.add(")")
	}
}

// lacking returns a column that is needed, and that these are without.
func (l *loader) lacking(given []int, needed func(*column) bool) *column {
	for place := range l.target.definition.columns {
		c := &l.target.definition.columns[place]
		if needed(c) && !slices.ContainsFunc(given, func(i int) bool { return l.Places[i] == place }) {
			return c
		}
	}
	return nil
}

// mergeable reports whether the row can be offered as a new one. That would use up a value of AUTO_INCREMENT.
func (l *loader) mergeable(row int) bool {
	return l.unique && l.lacking(l.given(row), func(c *column) bool { return needsValue(c) || c.kind.counting }) == nil
}

// merge updates or adds rows that have the same columns.
func (l *loader) merge(u *unit, end int) {
	given := l.given(u.first)
	l.insertMany(u, end, given, func(row int) bool { return l.step(row) == sqltable.Put && slices.Equal(l.given(row), given) })
	stored := func(i int) string { return l.target.sql + "." + l.quoted(i) }
	offered := func(i int) string {
		return fmt.Sprintf(pick(l.main.maria, "VALUES(%s)", sqltable.OwnPrefix+"new.%s"), l.quoted(i))
	}
	// The server would also update a row that is met by another unique index. Then this divides by zero, and the rows go one by one.
	same := sqltable.List(l.key, " AND ", func(i int) string { return stored(i) + " <=> " + offered(i) })
	l.add(fmt.Sprintf("%s ON DUPLICATE KEY UPDATE %s = if(1 / (%s), %[2]s, %[2]s)", pick(l.main.maria, "", " AS "+sqltable.OwnPrefix+"new"), stored(l.key[0]), same))
	for _, i := range given {
		if !slices.Contains(l.key, i) {
			l.add(", " + stored(i) + " = " + offered(i))
		}
	}
	u.together = true
}

// put updates the rows that have the key of from and, unless its step says otherwise, adds the row if there is none.
func (l *loader) put(u *unit, row, from int) {
	given := l.given(row)
	l.begin(u, "UPDATE "+l.target.sql+" SET ")
	changed := slices.DeleteFunc(slices.Clone(given), func(i int) bool { return row == from && slices.Contains(l.key, i) })
	for n, i := range changed {
		l.add(pick(n > 0, ", ", "") + l.quoted(i) + " = ")
		l.addValues([]int{i}, row)
	}
	l.add(pick(len(changed) == 0, l.quoted(l.key[0])+" = "+l.quoted(l.key[0]), "") + " WHERE ")
	l.addMatch(from)
	switch step, lacking := l.step(row), l.lacking(given, needsValue); {
	case step == sqltable.Flag:
	case step == sqltable.Amend || step == sqltable.MoveAmend:
		u.unmatched = sqltable.Unstored(l.Table.Name)
	case lacking != nil:
		u.unmatched = l.incomplete(lacking)
	default:
		l.begin(u, l.insertInto(given)+" SELECT ")
		l.addValues(given, row)
		l.add(" FROM DUAL WHERE row_count() = 0")
	}
}

// remove takes several rows only where none can match more than one, since a surplus is counted by key.
func (l *loader) remove(u *unit, end int) {
	const most = 1000
	l.begin(u, "DELETE FROM "+l.target.sql+" WHERE ")
	for l.addMatch(u.first); l.unique && u.end < min(end, u.first+most) && l.step(u.end) == sqltable.Remove && !l.full(); u.end++ {
		l.add(" OR ")
		l.addMatch(u.end)
		u.together = true
	}
}

// move gives the stored row its new key and values, in place of any other row with that key.
func (l *loader) move(u *unit) {
	from, to := u.first, u.first+1
	u.moves, u.end = true, to+1
	l.begin(u, "SAVEPOINT "+moveSavepoint)
	// The old and the new key may be equal to the server, as where it ignores case.
	l.begin(u, "DELETE FROM "+l.target.sql+" WHERE ")
	l.addMatch(to)
	l.add(" AND NOT ")
	l.addMatch(from)
	l.put(u, to, from)
}

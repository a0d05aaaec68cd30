package mysql

import (
	"context"
	"fmt"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// The server checks a foreign key at each row, and a source sends its tables in any order. So a table that is linked
// with another of the run is written without the server's checks, as is the removal of all rows, and the commit makes them.

// mostSuspects is how many values are checked one by one. Past it the whole child table is.
const mostSuspects = 100_000

// suspects are the values of a foreign key that may have no parent, each as a list of literals.
type suspects struct {
	link
	// values is true of those whose parent was deleted.
	values map[string]bool
	all    bool
}

func (l link) id() string { return fmt.Sprint(l.child, l.columns, l.parent) }

// findLinks lists a table's own foreign keys, and those to it from one database or, for "", from any.
func (s *session) findLinks(ctx context.Context, t *target, from string) error {
	if _, known := s.children[from]; !known {
		rows, err := s.side.query(ctx, "SELECT table_schema, table_name, constraint_name, referenced_table_schema, referenced_table_name, column_name, referenced_column_name"+
			" FROM information_schema.key_column_usage WHERE referenced_table_name IS NOT NULL"+pick(from == "", "", " AND table_schema = "+literal(from))+
			" ORDER BY 1, 2, 3, ordinal_position")
		if err != nil {
			return err
		}
		links := []link{}
		for i, r := range rows {
			if i == 0 || !slices.Equal(r[:3], rows[i-1][:3]) {
				links = append(links, link{child: s.side.folded(tableName{r[0], r[1]}), parent: s.side.folded(tableName{r[3], r[4]})})
			}
			last := &links[len(links)-1]
			last.columns, last.referenced = append(last.columns, r[5]), append(last.referenced, r[6])
		}
		s.children[from] = links
	}
	t.links = nil
	for _, l := range t.definition.foreign {
		l.parent = s.side.folded(l.parent)
		t.links = append(t.links, l)
	}
	for _, l := range s.children[pick(s.children[""] != nil, "", from)] {
		if l.parent == t.name && l.child != t.name {
			t.links = append(t.links, l)
		}
	}
	return nil
}

// deferred reports whether the table's foreign keys wait for the commit.
func (s *session) deferred(t *target) bool {
	return slices.ContainsFunc(t.links, func(l link) bool {
		other := pick(l.child == t.name, l.parent, l.child)
		return other == t.name || (!s.run.OneTable() && s.run.MayWrite(other.table))
	})
}

// checkLinks has the server check the foreign keys of the statements that follow, or not.
func (s *session) checkLinks(ctx context.Context, t *target, checking bool) error {
	if !checking && t.triggers == nil && s.triggered(ctx, t) {
		warning := fault.New(fault.SinkDrift, "the triggers on %s run while foreign keys are off, so what they write is not checked and does not cascade", t.shown).
			Suggest("Write linked tables in pipelines of their own, parents first.")
		warning.Stream = t.stream
		s.run.Warn(warning)
	}
	if value := pick(checking, "1", "0"); value != s.checking {
		s.checking = value
		return s.do(ctx, t, "SET foreign_key_checks = "+value)
	}
	return nil
}

// triggered reports whether the table has triggers that the user can see.
func (s *session) triggered(ctx context.Context, t *target) bool {
	if t.triggers == nil {
		found, _ := s.side.row(ctx, "SELECT 1 FROM information_schema.triggers WHERE event_object_schema = "+literal(t.name.schema)+
			" AND event_object_table = "+literal(t.name.table)) // a broken connection shows at the next statement
		t.triggers = new(found != nil)
	}
	return *t.triggers
}

func (t *target) suspectsOf(l link) *suspects {
	if t.unchecked == nil {
		t.unchecked = map[string]*suspects{}
	}
	if t.unchecked[l.id()] == nil {
		t.unchecked[l.id()] = &suspects{link: l, values: map[string]bool{}}
	}
	return t.unchecked[l.id()]
}

// suspectAll is for a table whose rows are all removed.
func (t *target) suspectAll() {
	for _, l := range t.links {
		if l.parent == t.name {
			t.suspectsOf(l).all = true
		}
	}
}

// suspect notes the parents that a load's rows name, and those that it removes.
func (l *loader) suspect() {
	removes := func(row int) bool { return l.step(row) == sqltable.Remove || l.step(row) == sqltable.MoveFrom }
	for _, link := range l.target.links {
		if link.child == l.target.name {
			l.suspectValues(l.target.suspectsOf(link), link.columns, func(row int) bool { return !removes(row) })
		}
		if link.parent != l.target.name || l.Mode == connector.Append {
			continue
		}
		if own := l.target.suspectsOf(link); within(link.referenced, l.names(l.key)) {
			l.suspectValues(own, link.referenced, removes)
		} else {
			own.all = true // the rows do not say what those columns held
		}
	}
}

func (l *loader) suspectValues(s *suspects, columns []string, wanted func(row int) bool) {
	given := l.positions(columns)
	defaulted := slices.ContainsFunc(columns, func(name string) bool { c := l.target.definition.column(name); return c.fallback != "" || c.generated })
	for row := 0; row < l.Rows.Rows && !s.all; row++ {
		if !wanted(row) {
			continue
		}
		said := slices.DeleteFunc(slices.Clone(given), func(i int) bool { return l.Rows.Columns[i].IsAbsent(row) })
		if len(said) == len(columns) {
			value := string(l.appendTuple(nil, said, row))
			s.values[value] = s.values[value] || l.step(row) == sqltable.Remove
		}
		s.all = len(s.values) > mostSuspects || (len(said) < len(columns) && (len(said) > 0 || defaulted))
	}
}

package mysql

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// The server checks a foreign key at each row, and a source sends its tables in any order. So a table that is linked
// with another of the run, or is overwritten, is written without the server's checks, and the commit makes them.

// mostSuspects is how many values are checked one by one. Past it the whole child table is.
const mostSuspects = 100_000

// suspects are the values of a foreign key that may have no parent, each as a list of literals.
type suspects struct {
	link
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
	return t.cleared || slices.ContainsFunc(t.links, func(l link) bool {
		other := pick(l.child == t.name, l.parent, l.child)
		return other == t.name || (!s.run.OneTable() && s.run.MayWrite(other.table))
	})
}

// checkLinks has the server check the foreign keys of the statements that follow, or not.
func (s *session) checkLinks(ctx context.Context, t *target, checking bool) error {
	if value := pick(checking, "1", "0"); value != s.checking {
		s.checking = value
		return s.do(ctx, t, "SET foreign_key_checks = "+value)
	}
	return nil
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
			s.values[string(l.appendTuple(nil, said, row))] = true
		}
		s.all = len(s.values) > mostSuspects || (len(said) < len(columns) && (len(said) > 0 || defaulted))
	}
}

// findOrphans refuses rows without their parent. If judged is set, it says which links can be.
func (s *session) findOrphans(ctx context.Context, judged func(*target, *suspects) bool) error {
	const valuesPerQuery = 1000
	for _, t := range s.targets {
		for _, own := range t.unchecked {
			if judged != nil && !judged(t, own) {
				continue
			}
			columns := sqltable.List(own.columns, ", ", func(name string) string { return "c." + syntax.Quote(name) })
			var conditions, matches []string
			for i, name := range own.columns {
				conditions = append(conditions, "c."+syntax.Quote(name)+" IS NOT NULL")
				matches = append(matches, "p."+syntax.Quote(own.referenced[i])+" = c."+syntax.Quote(name))
			}
			sql := fmt.Sprintf("SELECT 1 FROM %s AS c WHERE %s AND NOT EXISTS (SELECT 1 FROM %s AS p WHERE %s)",
				s.sqlOf(own.child), strings.Join(conditions, " AND "), s.sqlOf(own.parent), strings.Join(matches, " AND "))
			queries := pick(own.all, []string{sql}, nil)
			for values := range slices.Chunk(pick(own.all, nil, slices.Collect(maps.Keys(own.values))), valuesPerQuery) {
				queries = append(queries, sql+" AND ("+columns+") IN ("+strings.Join(values, ", ")+")")
			}
			for _, query := range queries {
				if err := s.refuseOrphan(ctx, t, own.link, query); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (s *session) refuseOrphan(ctx context.Context, t *target, l link, query string) error {
	found, err := s.main.row(ctx, query+" LIMIT 1")
	if denied(err) {
		other := s.side.shown(pick(l.child == t.name, l.parent, l.child))
		return fault.New(fault.SinkDenied, "the foreign key between %s and %s cannot be checked", t.shown, other).Suggest("Grant the user SELECT on %s.", other)
	} else if found == nil {
		return err
	}
	refusal := fault.New(fault.SinkRejected, "rows of %s would have no parent in %s", s.side.shown(l.child), s.side.shown(l.parent)).
		Suggest("Write the missing parents, or remove or filter out their children. Nothing of this commit was kept.")
	refusal.Stream = t.stream
	return refusal
}

// sqlOf is the name under which statements reach a table.
func (s *session) sqlOf(name tableName) string {
	if t := s.targets[s.side.local(name).sql()]; t != nil && t.touched {
		return t.sql
	}
	return name.sql()
}

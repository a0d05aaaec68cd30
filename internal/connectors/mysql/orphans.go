package mysql

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// What a commit does for the foreign keys that the server has not checked.

// orphaned returns conditions on the child table, as c, that together find the rows with these values and no parent.
// Nil stands for any value.
func (s *session) orphaned(l link, values []string) []string {
	const valuesPerQuery = 1000
	var conditions, matches []string
	for i, name := range l.columns {
		conditions = append(conditions, "c."+syntax.Quote(name)+" IS NOT NULL")
		matches = append(matches, "p."+syntax.Quote(l.referenced[i])+" = c."+syntax.Quote(name))
	}
	all := fmt.Sprintf("%s AND NOT EXISTS (SELECT 1 FROM %s AS p WHERE %s)", strings.Join(conditions, " AND "), s.sqlOf(l.parent), strings.Join(matches, " AND "))
	conditions = pick(values == nil, []string{all}, nil)
	for some := range slices.Chunk(values, valuesPerQuery) {
		conditions = append(conditions, all+" AND ("+l.childColumns("")+") IN ("+strings.Join(some, ", ")+")")
	}
	return conditions
}

func (l link) childColumns(suffix string) string {
	return sqltable.List(l.columns, ", ", func(name string) string { return "c." + syntax.Quote(name) + suffix })
}

// deleteRule returns what becomes of the children of the parents that the run has deleted, and the values of those.
func (s *session) deleteRule(ctx context.Context, own *suspects) (rule string, deleted []string) {
	deleted = slices.DeleteFunc(slices.Collect(maps.Keys(own.values)), func(value string) bool { return !own.values[value] })
	if len(deleted) == 0 {
		return "", nil
	}
	child, err := s.side.define(ctx, own.child, own.child.sql())
	for i := 0; err == nil && i < len(child.foreign); i++ {
		if l := child.foreign[i]; s.side.folded(l.parent) == own.parent && slices.Equal(l.columns, own.columns) && (l.onDelete == "cascade" || l.onDelete == "set") {
			return l.onDelete, deleted
		}
	}
	return "", nil // the search for orphans tells what is wrong
}

// cascade follows ON DELETE for the children that the transaction has left with a deleted parent.
func (s *session) cascade(ctx context.Context) error {
	for _, t := range s.targets {
		for _, own := range t.unchecked {
			rule, deleted := s.deleteRule(ctx, own)
			if rule == "" {
				continue
			}
			statement := "UPDATE " + own.child.sql() + " AS c SET " + own.childColumns(" = NULL") + " WHERE "
			if rule == "cascade" {
				statement = "DELETE c FROM " + own.child.sql() + " AS c WHERE "
			}
			for _, condition := range s.orphaned(own.link, deleted) {
				// The server follows the keys from there on. It cannot change a table that a subquery reads, unless that is a copy.
				if own.child == own.parent {
					condition = strings.Replace(condition, s.sqlOf(own.parent)+" AS p", "(SELECT DISTINCT "+sqltable.List(own.referenced, ", ", syntax.Quote)+" FROM "+own.parent.sql()+") AS p", 1)
				}
				if err := s.main.exec(ctx, "SET foreign_key_checks = 1", statement+condition); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// findOrphans refuses rows without their parent. If judged is set, it says which links can be.
func (s *session) findOrphans(ctx context.Context, judged func(*target, *suspects) bool) error {
	for _, t := range s.targets {
		for _, own := range t.unchecked {
			if (len(own.values) == 0 && !own.all) || (judged != nil && !judged(t, own)) {
				continue
			}
			for _, condition := range s.orphaned(own.link, pick(own.all, nil, slices.Collect(maps.Keys(own.values)))) {
				if err := s.refuseOrphan(ctx, t, own.link, condition); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (s *session) refuseOrphan(ctx context.Context, t *target, l link, condition string) error {
	found, err := s.main.row(ctx, "SELECT "+l.childColumns("")+" FROM "+s.sqlOf(l.child)+" AS c WHERE "+condition+" LIMIT 1")
	if denied(err) {
		other := s.side.shown(pick(l.child == t.name, l.parent, l.child))
		return fault.New(fault.SinkDenied, "the foreign key between %s and %s cannot be checked", t.shown, other).Suggest("Grant the user SELECT on %s.", other)
	} else if found == nil {
		return err
	}
	refusal := fault.New(fault.SinkRejected, "rows of %s would have no parent in %s", s.side.shown(l.child), s.side.shown(l.parent)).
		Suggest("Write the missing parents, or remove or filter out their children. If the source changed them by ON UPDATE CASCADE, which its log may lack, run with resync.")
	if refusal.Stream = t.stream; s.env.Screen == nil {
		refusal.Message += fmt.Sprintf(", such as those whose %s is %s", strings.Join(l.columns, ", "), sqltable.List(found, ", ", fault.Quote))
	}
	return refusal
}

// sqlOf is the name under which statements reach a table.
func (s *session) sqlOf(name tableName) string {
	if t := s.targets[s.side.local(name).sql()]; t != nil && t.touched {
		return t.sql
	}
	return name.sql()
}

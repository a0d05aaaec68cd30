package sqlite

import (
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// excerpt is the part of a stored table that a rehearsal has copied into memory.
type excerpt struct {
	// table is as the file has it. Its columns keep their places whatever the run does to them.
	table *sqltable.Table
	// identity is an expression that tells its rows apart. Copied and matched are sets of its values.
	identity        string
	copied, matched map[string]bool
	unique          []uniqueIndex
	// links are the foreign keys from and to the table.
	links   []*link
	cleared bool
}

// newExcerpt starts with the last row, so that the table in memory gives out the same next id.
func (r *rehearsal) newExcerpt(table *sqltable.Table) (*excerpt, error) {
	e := &excerpt{table: table, identity: r.targets[table.SQL].rowID(table), copied: map[string]bool{}, matched: map[string]bool{}}
	last := " ORDER BY " + e.identity + " DESC LIMIT 1"
	if e.identity == "" {
		e.identity, last = sqltable.List(table.Columns, " || ',' || ", func(c sqltable.Column) string { return "hex(quote(" + sqltable.Quote(c.Name) + "))" }), " LIMIT 1"
	}
	var err error
	if e.unique, err = r.uniqueIndexes(table); err != nil {
		return nil, err
	}
	if e.links, err = r.file.linksOf(table.Name); err != nil || r.run.Blind {
		return e, err
	}
	return e, r.copyRows(e, table, last, func(*statement) {}, nil)
}

// fetch copies the stored rows that share a key or a unique value with a row of the load.
func (r *rehearsal) fetch(e *excerpt, l *loader) error {
	if len(l.key) > 0 {
		if err := r.fetchKeys(e, l, nil); err != nil {
			return err
		}
	}
	for _, index := range e.unique {
		var terms []term
		for _, column := range index.columns {
			if i := slices.Index(l.Places, column.place); i >= 0 {
				terms = append(terms, term{column, l.types[i], &l.Rows.Columns[i]})
			}
		}
		if len(terms) < len(index.columns) {
			continue
		}
		err := r.lookUp(e, terms, func(clause string, bind func(*statement)) error { return r.copyRows(e, l.Table, clause, bind, nil) })
		if err != nil {
			return err
		}
	}
	return nil
}

// fetchKeys tries each spelling of the key's columns that follow those in terms.
func (r *rehearsal) fetchKeys(e *excerpt, l *loader, terms []term) error {
	k := len(terms)
	if k == len(l.key) {
		return r.lookUp(e, terms, func(clause string, bind func(*statement)) error {
			if l.Mode == connector.Delete {
				if err := r.noteReferences(e, clause, bind); err != nil {
					return err
				}
			}
			return r.copyRows(e, l.Table, clause, bind, e.matched)
		})
	}
	i := l.key[k]
	if l.Places[i] >= len(e.table.Columns) {
		return nil
	}
	for n := range l.wanted[k] {
		if err := r.fetchKeys(e, l, append(terms, term{indexed{place: l.Places[i]}, l.types[i], &l.wanted[k][n]})); err != nil {
			return err
		}
	}
	return nil
}

// term is a stored column, and the values to look for in it.
type term struct {
	indexed
	kind   *columnType
	values *record.Column
}

// lookUp gives visit clauses that, after the table's name, together pick the stored rows with these values.
// A join uses the whole of an index. Without one, IN reads the table once, where a join would first sort it.
func (r *rehearsal) lookUp(e *excerpt, terms []term, visit func(clause string, bind func(*statement)) error) error {
	const mostParameters = 30000 // SQLite allows 32766
	column := func(t term) string { return e.table.Quoted(t.place) + t.collation }
	scans, err := r.file.scans(e.table, " WHERE "+sqltable.List(terms, " = ? AND ", column)+" = ?")
	if err != nil {
		return err
	}
	var names, aliases []string
	for i := range terms {
		names = append(names, fmt.Sprintf(`"penstock %d"`, i))
		aliases = append(aliases, fmt.Sprintf("column%d AS %s", i+1, names[i]))
	}
	columns, rows, one := "("+sqltable.List(terms, ", ", column)+")", terms[0].values.Len(), parameters(len(terms))
	for from, group := 0, mostParameters/len(terms); from < rows; from += group {
		to := min(from+group, rows)
		values := "(VALUES " + one + strings.Repeat(","+one, to-from-1) + ")"
		clause := " WHERE " + columns + " IN (SELECT * FROM " + values + ")"
		if !scans {
			clause = " JOIN (SELECT DISTINCT " + strings.Join(aliases, ", ") + " FROM " + values + ") ON " + columns + " = (" + strings.Join(names, ", ") + ")"
		}
		err := visit(clause, func(s *statement) {
			for row := from; row < to; row++ {
				for _, t := range terms {
					t.kind.bind(s, t.values, row)
				}
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// copyRows copies the stored rows that a clause picks, each only once, and adds them all to found.
func (r *rehearsal) copyRows(e *excerpt, now *sqltable.Table, clause string, bind func(*statement), found map[string]bool) error {
	var places []int
	for place, column := range e.table.Columns {
		if !column.Generated {
			places = append(places, place)
		}
	}
	from, err := r.file.prepare("SELECT " + sqltable.List(places, ", ", e.table.Quoted) + ", " + e.identity + " FROM " + e.table.SQL + clause)
	if err != nil {
		return err
	}
	defer from.close()
	into, err := r.prepare("INSERT OR IGNORE INTO " + now.SQL + " (" + sqltable.List(places, ", ", now.Quoted) + ") VALUES " + parameters(len(places)))
	if err != nil {
		return err
	}
	defer into.close()
	for bind(from); ; {
		if more, err := from.step(); !more {
			return err
		}
		identity := string(from.text(len(places)))
		if found != nil {
			found[identity] = true
		}
		if e.copied[identity] {
			continue
		}
		e.copied[identity] = true
		for i := range places {
			into.bindFrom(from, i)
		}
		if err := into.run(); err != nil {
			return err
		}
	}
}

package sqlite

import (
	"maps"
	"slices"

	"github.com/penstock-io/penstock/internal/sqltable"
)

// link is a foreign key.
type link struct {
	child, parent string
	// from and to are its columns in the child and the parent.
	from, to []string
	// broken says that a stored row refers to one that the sample deletes.
	broken bool
}

// linksQuery takes the parent's primary key where a foreign key names no columns.
const linksQuery = `
SELECT s.name, k."table", k.seq, k."from", coalesce(k."to", (SELECT name FROM pragma_table_info(k."table") WHERE pk = k.seq + 1))
FROM sqlite_schema s, pragma_foreign_key_list(s.name) k
WHERE s.type = 'table' AND (s.name = ?1 OR k."table" = ?1 COLLATE NOCASE) AND EXISTS (SELECT 1 FROM pragma_table_info(k."table"))
ORDER BY s.name, k.id, k.seq`

// linksOf lists the foreign keys from and to a table, but for those whose parent or its key is missing.
func (c *conn) linksOf(table string) ([]*link, error) {
	rows, err := c.query(linksQuery, table)
	var links []*link
	for _, row := range rows {
		if row[2] == "0" {
			links = append(links, &link{child: row[0], parent: row[1]})
		}
		l := links[len(links)-1]
		l.from, l.to = append(l.from, row[3]), append(l.to, row[4])
	}
	return slices.DeleteFunc(links, func(l *link) bool { return slices.Contains(l.to, "") }), err
}

func tuple(names []string) string { return sqltable.List(names, ", ", sqltable.Quote) }

// noteReferences marks the links by which other rows refer to those that a clause picks.
func (r *rehearsal) noteReferences(e *excerpt, clause string, bind func(*statement)) error {
	for _, l := range e.links {
		if l.broken || l.child == e.table.Name {
			continue
		}
		s, err := r.file.prepare("SELECT 1 FROM " + sqltable.Quote(l.child) + " WHERE (" + tuple(l.from) + ") IN (SELECT " + tuple(l.to) + " FROM " + e.table.SQL + clause + ")")
		if err != nil {
			return err
		}
		bind(s)
		l.broken, err = s.step()
		if s.close(); err != nil {
			return err
		}
	}
	return nil
}

// foreseeOrphans passes over a link whose two tables are both in the run, since the rows after the sample may mend it.
// It also passes over a table that the config may not know of, whose keys it would give away.
func (r *rehearsal) foreseeOrphans() error {
	written := map[string]bool{}
	for _, t := range r.targets {
		written[fold(t.name)] = true
	}
	for _, name := range slices.Sorted(maps.Keys(r.excerpts)) {
		e := r.excerpts[name]
		if e == nil {
			continue
		}
		for _, l := range e.links {
			var err error
			switch {
			case fold(l.child) == fold(l.parent):
				r.run.Warn(sqltable.Untested("whether the foreign key from %s to itself would hold", e.table.Name))
			case written[fold(l.child)] && written[fold(l.parent)]:
			case !r.offers(l.child) || !r.offers(l.parent):
				r.run.Warn(sqltable.Untested("whether a foreign key between %s and %s would hold", e.table.Name, sqltable.Unnamed))
			case l.child == e.table.Name:
				err = r.findParents(e, l)
			case l.broken:
				err = r.orphaned("rows", l.child, l.parent)
			case e.cleared:
				r.run.Warn(sqltable.Untested("whether the new rows of %s include all that %s refers to", e.table.Name, l.child))
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// findParents looks for the parent of each row in memory. A value that a stored row already has adds nothing new to complain of.
func (r *rehearsal) findParents(e *excerpt, l *link) error {
	now, err := r.query("SELECT name FROM pragma_table_xinfo(?) ORDER BY cid", e.table.Name)
	if err != nil {
		return err
	}
	renamed := func(name string) string { return sqltable.Quote(now[placeOf(e.table, name)][0]) }
	values, err := r.prepare("SELECT DISTINCT " + sqltable.List(l.from, ", ", renamed) + " FROM " + e.table.SQL + " WHERE " +
		sqltable.List(l.from, " IS NOT NULL AND ", renamed) + " IS NOT NULL")
	if err != nil {
		return err
	}
	defer values.close()
	among := func(table string, columns []string) string {
		return "SELECT 1 FROM " + sqltable.Quote(table) + " WHERE (" + tuple(columns) + ") = " + parameters(len(columns))
	}
	missing, err := r.file.prepare("SELECT 1 WHERE NOT EXISTS (" + among(l.parent, l.to) + " UNION ALL " + among(l.child, l.from) + ")")
	if err != nil {
		return err
	}
	defer missing.close()
	for {
		if more, err := values.step(); !more {
			return err
		}
		for i := range 2 * len(l.from) {
			missing.bindFrom(values, i%len(l.from))
		}
		if orphan, err := missing.step(); err != nil {
			return err
		} else if orphan {
			return r.orphaned("rows", l.child, l.parent)
		}
	}
}

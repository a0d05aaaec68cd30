package postgres

import (
	"context"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// The server checks a foreign key at the end of each statement, and a source sends its tables in any order.
// So the rows of linked tables wait in their stages until the commit, which applies them in an order that works.

// link is a foreign key from or to a target, or one of its partitions.
type link struct {
	oid, name     string
	child, parent tableName
	// from and to list its quoted columns in the child and the parent, and numbers the former's attnums.
	from, to, numbers string
	// outgoing says that the target is the child, and incoming that it is the parent. It may be both.
	outgoing, incoming bool
	// cascades says that deleting a parent's row deletes or changes the child's.
	// Acts says that deleting it or changing its key does.
	cascades, acts, deferred bool
	// other names the table at the far end, which is sqltable.Unnamed if hidden.
	other string
	// hidden says that the config may not know of that table, and filtered that row-level security applies to it.
	hidden, filtered bool
}

// far returns the table at the other end from the target.
func (l link) far() tableName {
	if l.outgoing {
		return l.parent
	}
	return l.child
}

// linksQuery leaves out the copies of a constraint that the server makes for partitions.
const linksQuery = `
WITH own AS (SELECT $1::regclass relid UNION SELECT relid FROM pg_catalog.pg_partition_tree($1::regclass)),
links AS (SELECT *, conrelid IN (TABLE own) outgoing, confrelid IN (TABLE own) incoming FROM pg_catalog.pg_constraint
	WHERE contype = 'f' AND (conrelid IN (TABLE own) OR confrelid IN (TABLE own)))
SELECT k.oid, k.conname, cn.nspname, c.relname, pn.nspname, p.relname,
	(SELECT pg_catalog.string_agg(pg_catalog.quote_ident(attname), ', ' ORDER BY pg_catalog.array_position(k.conkey, attnum))
		FROM pg_catalog.pg_attribute WHERE attrelid = c.oid AND attnum = ANY (k.conkey)),
	(SELECT pg_catalog.string_agg(pg_catalog.quote_ident(attname), ', ' ORDER BY pg_catalog.array_position(k.confkey, attnum))
		FROM pg_catalog.pg_attribute WHERE attrelid = p.oid AND attnum = ANY (k.confkey)),
	pg_catalog.array_to_string(k.conkey, ' '), k.outgoing, k.incoming, k.confdeltype IN ('c', 'n', 'd'), k.condeferred,
	pg_catalog.pg_table_is_visible(far.oid), pg_catalog.row_security_active(far.oid), k.confupdtype IN ('c', 'n', 'd')
FROM links k JOIN pg_catalog.pg_class c ON c.oid = k.conrelid JOIN pg_catalog.pg_namespace cn ON cn.oid = c.relnamespace
	JOIN pg_catalog.pg_class p ON p.oid = k.confrelid JOIN pg_catalog.pg_namespace pn ON pn.oid = p.relnamespace,
	LATERAL (SELECT CASE WHEN k.outgoing THEN p.oid ELSE c.oid END) far (oid)
WHERE k.conparentid NOT IN (SELECT oid FROM links) ORDER BY k.oid`

func (s *session) findLinks(ctx context.Context, t *target) error {
	rows, err := s.query(ctx, linksQuery, t.sql())
	for _, r := range rows {
		l := link{
			oid: r[0], name: r[1], child: tableName{r[2], r[3]}, parent: tableName{r[4], r[5]}, from: r[6], to: r[7], numbers: r[8],
			outgoing: r.bool(9), incoming: r.bool(10), cascades: r.bool(11), deferred: r.bool(12), filtered: r.bool(14), acts: r.bool(11) || r.bool(15),
		}
		far := l.far()
		if l.outgoing {
			s.ends[linkEnd{l.oid, true}] = t
		}
		if l.incoming {
			s.ends[linkEnd{l.oid, false}] = t
		}
		if l.other, l.hidden = far.shown(r.bool(13)), s.admit(far, far, r.bool(13), true) != nil; l.hidden {
			l.other = sqltable.Unnamed
		}
		t.links = append(t.links, l)
	}
	return err
}

func (t *target) refersToItself() bool {
	return slices.ContainsFunc(t.links, func(l link) bool { return l.outgoing && l.incoming })
}

// waits reports whether a table's rows may depend on what the run does to another table.
func (s *session) waits(t *target) bool {
	removing := s.emptying() || s.run.Write == connector.Delete || (s.run.Read == connector.CDC && s.run.Keyed())
	// Constraints stay deferred in a run that empties tables.
	lateVerdict := s.run.Tolerant && s.emptying()
	return (lateVerdict && t.defers) || slices.ContainsFunc(t.links, func(l link) bool {
		if lateVerdict && l.outgoing && l.deferred {
			return true
		}
		if l.outgoing && l.incoming {
			// Its rows need wait only where each batch would otherwise be a statement of its own.
			return s.run.Tolerant
		}
		return !s.run.OneTable() && (l.outgoing || removing) && (!s.run.Tolerant || s.run.MayWrite(l.far().table))
	})
}

// followsParent reports whether a foreign key's action can change the table's rows.
func (t *target) followsParent() bool {
	return slices.ContainsFunc(t.links, func(l link) bool { return l.outgoing && l.acts })
}

// linkEnd is the child's or the parent's end of a foreign key.
type linkEnd struct {
	oid   string
	child bool
}

// farEnd returns the target at the other end of a link, or nil if the run does not write that table.
func (s *session) farEnd(l link) *target { return s.ends[linkEnd{l.oid, !l.outgoing}] }

// mergeOrder lists the staged tables, parents first, or children first for a delete.
// Those that refer to each other in a circle, and those that wait for them, are one last group.
// So are all linked tables if a change removes a row of one, since children must then go both before and after.
func (s *session) mergeOrder() (groups [][]*target) {
	left := slices.DeleteFunc(slices.Clone(s.targets), func(t *target) bool { return t.stage == nil })
	linked := slices.DeleteFunc(slices.Clone(left), func(t *target) bool {
		return !slices.ContainsFunc(t.links, func(l link) bool { return l.outgoing != l.incoming && slices.Contains(left, s.farEnd(l)) })
	})
	if slices.ContainsFunc(linked, func(t *target) bool { return t.stage.has(sqltable.Remove, sqltable.MoveFrom) }) {
		groups, left = append(groups, linked), slices.DeleteFunc(left, func(t *target) bool { return slices.Contains(linked, t) })
	}
	for len(left) > 0 {
		i := slices.IndexFunc(left, func(t *target) bool {
			return !slices.ContainsFunc(t.links, func(l link) bool {
				return l.outgoing != l.incoming && l.incoming == (s.run.Write == connector.Delete) && slices.Contains(left, s.farEnd(l))
			})
		})
		if i < 0 {
			return append(groups, left)
		}
		groups = append(groups, []*target{left[i]})
		left = slices.Delete(left, i, i+1)
	}
	return groups
}

// brokenLink returns the foreign key that the server's error is about, if it is one from or to a target.
func (s *session) brokenLink(err error) (*target, link) {
	if refusal := serverError(err, stateForeignKey); refusal != nil {
		for _, t := range s.targets {
			for _, l := range t.links {
				if l.name == refusal.ConstraintName && (l.outgoing || l.child == tableName{refusal.SchemaName, refusal.TableName}) {
					return t, l
				}
			}
		}
	}
	return nil, link{}
}

// refusedDiscreetly is refusedRow without what the config may not know:
// tables that are not offered, and the stored values that an update or delete would show.
func (s *session) refusedDiscreetly(table string, err error) *fault.Error {
	refusal := serverError(err, classConstraint)
	if refusal == nil {
		return refusedRow(table, err)
	}
	discreet := *refusal
	if s.run.Keyed() {
		discreet.Detail = ""
	}
	child := tableName{refusal.SchemaName, refusal.TableName}
	if t, l := s.brokenLink(err); l.hidden || (t == nil && refusal.Code == stateForeignKey && s.admit(child, child, false, true) != nil) {
		discreet.Message, discreet.Detail = "it would break a foreign key with "+sqltable.Unnamed, ""
	}
	return refusedRow(table, &discreet)
}

package mysql

import (
	"context"
	"slices"
	"strings"
	"unicode/utf8"

	my "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// dialect is what planning must know.
type dialect struct{}

func (dialect) Fold(name string) string { return strings.ToLower(name) }

func (dialect) TypeFor(_ *sqltable.Table, field record.Field) string {
	return typeFor(field, 0).String()
}

// exactCollation tells every two strings apart, as their source may have. The defaults ignore case, accents and spaces at the end.
func (c *conn) exactCollation() string { return pick(c.maria, "utf8mb4_nopad_bin", "utf8mb4_0900_bin") }

func checkName(kind, name string) *fault.Error {
	const longest = 64
	if name == "" || utf8.RuneCountInString(name) > longest || strings.HasSuffix(name, " ") || strings.ContainsFunc(name, func(r rune) bool { return r == 0 || r > 0xffff }) {
		return fault.New(fault.DataUnsupported, "%s cannot name a %s: MySQL's names have 1 to %d characters, no NUL, no emoji and no space at the end", fault.Quote(name), kind, longest).
			Suggest("Give the %s another name.", kind)
	}
	return nil
}

// spell writes a column's type, with its character set if that is not to be the table's.
func (c *conn) spell(t *columnType, inherits bool) string {
	if !inherits && (t.family == texts || t.family == enums || t.family == sets) {
		return t.bare() + " CHARACTER SET utf8mb4 COLLATE " + c.exactCollation()
	}
	return t.bare()
}

// defineNew writes a column that has no default and takes NULL, which older servers do not assume of a timestamp.
func (c *conn) defineNew(field record.Field, keyed int, inherits bool) string {
	t := typeFor(field, keyed)
	defined := syntax.Quote(field.Name) + " " + c.spell(t, inherits)
	if t.family == timestamps {
		defined += pick(keyed > 0, " NOT NULL DEFAULT CURRENT_TIMESTAMP"+strings.TrimPrefix(t.bare(), t.base), " NULL")
	}
	return defined + t.comment()
}

// redefine writes a column with another type. MODIFY drops whatever it does not repeat.
func (c *conn) redefine(old *column, to *columnType) string {
	parts := []string{syntax.Quote(old.name), c.spell(to, old.kind.family == texts)}
	if old.kind.family == texts && old.spelling != "" {
		parts = append(parts, old.spelling)
	}
	for _, a := range old.attributes {
		switch {
		case (a.keyword == "comment" && (old.kind.marked || to.marked)) || (a.keyword == "check" && old.kind.checksJSON):
		case a.keyword == "default" && old.fallback != "" && to.long():
			parts = append(parts, "DEFAULT ("+old.fallback+")") // MySQL allows these only an expression
		case (a.keyword == "default" || a.keyword == "on") && to.calendar() && strings.Contains(strings.ToLower(a.text), "current_timestamp"):
			parts = append(parts, pick(a.keyword == "on", "ON UPDATE", "DEFAULT")+" CURRENT_TIMESTAMP(6)") // it must be as fine as its column
		default:
			parts = append(parts, a.text)
		}
	}
	return strings.Join(parts, " ") + to.comment()
}

// statement returns the parts of a change's SQL before and after the table's name.
func (c *conn) statement(d *definition, change sqltable.Change) (verb, rest string, _ *fault.Error) {
	for _, name := range append(fieldNames(change.Fields), pick(change.Kind == sqltable.Rename, []string{change.NewName}, nil)...) {
		if problem := checkName("column", name); problem != nil {
			return "", "", problem
		}
	}
	switch change.Kind {
	case sqltable.Create:
		body := sqltable.List(change.Fields, ", ", func(field record.Field) string {
			return c.defineNew(field, pick(slices.Contains(change.Key, field.Name), len(change.Key), 0), true)
		})
		if len(change.Key) > 0 {
			body += ", PRIMARY KEY (" + sqltable.List(change.Key, ", ", syntax.Quote) + ")"
		}
		return "CREATE TABLE ", " (" + body + ") ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE " + c.exactCollation(), nil
	case sqltable.Add:
		rest = sqltable.List(change.Fields, ",", func(field record.Field) string { return " ADD COLUMN " + c.defineNew(field, 0, false) })
	case sqltable.Rename:
		rest = " RENAME COLUMN " + syntax.Quote(d.columns[change.Place].name) + " TO " + syntax.Quote(change.NewName)
		if !c.maria {
			rest += d.recheck(d.columns[change.Place].name, change.NewName)
		}
	case sqltable.Widen:
		rest = " MODIFY COLUMN " + c.redefine(&d.columns[change.Place], change.To.(*columnType))
	case sqltable.Settle:
		rest = " MODIFY COLUMN " + c.defineNew(change.Fields[0], pick(d.columns[change.Place].kind.indexed, len(d.primary), 0), false)
	}
	return "ALTER TABLE ", rest, nil
}

// recheck spells the clauses that make the checks on a renamed column anew, which MySQL does not do by itself.
func (d *definition) recheck(old, renamed string) (clauses string) {
	for _, check := range d.checks {
		tokens, rewritten := phraseOf(check), check
		for _, token := range slices.Backward(tokens[2:]) {
			if token.Kind == sqltable.QuotedName && token.Bare() == old {
				rewritten = rewritten[:token.Start] + syntax.Quote(renamed) + rewritten[token.End():]
			}
		}
		if rewritten != check {
			clauses += ", DROP CHECK " + tokens[1].Text + ", ADD " + rewritten
		}
	}
	return clauses
}

func fieldNames(fields []record.Field) []string { return (&record.Schema{Fields: fields}).Names() }

func (s *session) Apply(ctx context.Context, table *sqltable.Table, change sqltable.Change) (ddl []string, err error) {
	t := s.targets[table.SQL]
	verb, rest, problem := s.side.statement(t.definition, change)
	if problem != nil {
		return nil, problem
	}
	ddl = []string{verb + table.SQL + rest}
	if change.Kind == sqltable.Create {
		err = s.side.exec(ctx, ddl[0])
		t.created = err == nil
	} else {
		if err = s.alter(ctx, t, rest); err == nil && change.Kind == sqltable.Widen {
			err = s.respell(ctx, t, &t.definition.columns[change.Place], change.To.(*columnType))
		}
		clear(s.children)
	}
	if serverError(err, my.ER_TOO_BIG_ROWSIZE, my.ER_TOO_MANY_FIELDS, my.ER_TOO_LONG_KEY) != nil {
		return nil, fault.From(s.explain(ctx, change.Describe(s, table), err), "").Suggest("Make the table yourself, with narrower types or fewer columns.")
	}
	return ddl, s.explain(ctx, change.Describe(s, table), err)
}

// respell mends the run's earlier values in a fresh column that has become text, where they were sent in MySQL's spelling.
func (s *session) respell(ctx context.Context, t *target, old *column, to *columnType) error {
	name := syntax.Quote(old.name)
	text := map[record.Type]string{record.Bool: "elt(" + name + " + 1, 'false', 'true')", record.TimestampTZ: "concat(" + name + ", 'Z')"}[old.kind.holds]
	if to.family != texts || text == "" || !t.touched {
		return nil
	}
	return s.do(ctx, t, "UPDATE "+t.sql+" SET "+name+" = "+text)
}

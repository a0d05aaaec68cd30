package mysql

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// definition is a table as SHOW CREATE TABLE has it. Unlike information_schema, that is alike on both servers,
// needs no more than a right to the table, and knows temporary tables.
type definition struct {
	columns []column
	// primary is the primary key.
	primary []string
	indexes []index
	foreign []link
	// portable has the text of all its columns, indexes and checks that a temporary table can have too.
	portable []string
	// checks has the text of those checks that are not a column's.
	checks                              []string
	engine, charset, collation, comment string
	versioned                           bool
}

type column struct {
	name string
	kind *columnType
	// spelling is its character set and collation, if they are not the table's. attributes is the clauses after those.
	spelling   string
	attributes []attribute
	// fallback is its default, if it has one other than NULL.
	fallback            string
	required, generated bool
	// unloggable says why the binary log's form of it cannot be read.
	unloggable string
}

type attribute struct{ keyword, text string }

type index struct {
	columns []string
	// whole says that it is on plain columns, not on prefixes or expressions.
	unique, whole bool
}

// link is a foreign key.
type link struct {
	child, parent       tableName
	columns, referenced []string
	// acts says that a change of the parent changes the child.
	acts bool
	// onDelete is "cascade", "set" for SET NULL, or another word.
	onDelete string
}

// define describes a table. SQL is its quoted name, or that of a temporary table that stands for it.
func (c *conn) define(ctx context.Context, name tableName, sql string) (*definition, error) {
	shown, err := c.row(ctx, "SHOW CREATE TABLE "+sql)
	if err != nil {
		return nil, err
	}
	return parseDefinition(name, shown[1]), nil
}

func parseDefinition(name tableName, sql string) *definition {
	items, options := phraseOf(sql).list()
	option := func(word string) string {
		value, _ := options.after(word, "=")
		return value.next()
	}
	d := &definition{engine: option("engine"), charset: option("charset"), collation: option("collate"), comment: option("comment"), versioned: options.has("system", "versioning")}
	for _, item := range items {
		if len(item) < 2 {
			continue
		}
		// Each ends its line, perhaps with a comment that its tokens lack.
		remark, _, _ := strings.Cut(sql[item[len(item)-1].End():], "\n")
		line := item.in(sql) + strings.TrimSuffix(remark, ",")
		switch {
		case item[0].Kind == sqltable.QuotedName:
			d.columns = append(d.columns, parseColumn(item, sql, line, d.charset))
		case item.has("foreign", "key"):
			d.foreign = append(d.foreign, parseLink(name, item))
			continue
		case item[0].Is("primary", "unique", "key"):
			if d.indexes = append(d.indexes, parseIndex(item)); item.starts("primary") {
				d.primary = d.indexes[len(d.indexes)-1].columns
			}
		case item.has("check"):
			d.checks = append(d.checks, line)
		default:
			continue
		}
		d.portable = append(d.portable, line)
	}
	partitioning, _ := options.after("partition", "by")
	for _, c := range d.columns {
		c.kind.indexed = slices.ContainsFunc(d.indexes, func(i index) bool { return slices.Contains(i.columns, c.name) })
		// A default is written again when its column is altered, and MariaDB shows an emoji in one as a question mark.
		c.kind.fixed = strings.Contains(c.fallback, unprintable) || slices.ContainsFunc(partitioning, func(t sqltable.Token) bool { return t.Bare() == c.name })
	}
	return d
}

func parseColumn(item phrase, sql, line, charset string) column {
	c := column{name: item.next()}
	c.kind, item = readType(item)
	if strings.Contains(line, "/* mariadb-5.3 */") || strings.Contains(line, "/* 5.5 binary format */") {
		c.unloggable = "is stored in a form from before MySQL 5.6"
	} else if item.take("compressed") {
		c.unloggable = "is compressed"
	}
	spelt := item
	if item.take("character", "set") {
		charset = item.next()
	}
	if item.take("collate") {
		item.next()
	}
	if c.spelling = spelt[:len(spelt)-len(item)].in(sql); c.kind.family == texts {
		c.kind.charset = charset
	}
	for _, clause := range clausesOf(item) {
		a := attribute{strings.ToLower(clause[0].Text), clause.in(sql)}
		switch c.attributes = append(c.attributes, a); a.keyword {
		case "not":
			c.required = true
		case "default":
			c.fallback = pick(clause.starts("default", "null"), "", clause[1:].in(sql))
		case "auto_increment":
			c.fallback, c.kind.counting = "AUTO_INCREMENT", true
		case "generated":
			c.generated = true
		case "comment":
			c.kind.mark(clause[len(clause)-1].Bare())
		case "check":
			if a.text == "CHECK (json_valid("+syntax.Quote(c.name)+"))" && c.kind.family == texts {
				c.kind.holds, c.kind.checksJSON = record.JSON, true
			}
		}
	}
	c.kind.fillsNull = c.kind.counting || (c.required && c.kind.family == timestamps)
	return c
}

// clausesOf cuts what follows a column's type at its keywords.
func clausesOf(tokens phrase) (clauses []phrase) {
	start, depth := 0, 0
	for i, t := range tokens {
		begins := t.Is("not", "default", "auto_increment", "generated", "invisible", "comment", "check", "on", "srid") || (t.Is("null") && i > 0 && !tokens[i-1].Is("not", "default"))
		if depth == 0 && begins && i > start {
			clauses, start = append(clauses, tokens[start:i]), i
		}
		depth += nesting(t)
	}
	if start < len(tokens) {
		clauses = append(clauses, tokens[start:])
	}
	return clauses
}

func parseIndex(item phrase) index {
	parts, _ := item.list()
	i := index{unique: !item.starts("key"), whole: true}
	for _, part := range parts {
		i.whole = i.whole && !part.has("(") && !part.has("without")
		i.columns = append(i.columns, part.next())
	}
	return i
}

func parseLink(child tableName, item phrase) link {
	names := func(items []phrase) (names []string) {
		for _, item := range items {
			names = append(names, item.next())
		}
		return names
	}
	own, rest := item.list()
	rest.take("references")
	l := link{child: child, parent: rest.table(child.schema), columns: names(own)}
	referenced, rest := rest.list()
	l.referenced, l.acts = names(referenced), rest.has("cascade") || rest.has("set")
	rule, _ := rest.after("on", "delete")
	l.onDelete = strings.ToLower(rule.next())
	return l
}

// column finds one by its name, or gives nil.
func (d *definition) column(name string) *column {
	if i := slices.IndexFunc(d.columns, func(c column) bool { return strings.EqualFold(c.name, name) }); i >= 0 {
		return &d.columns[i]
	}
	return nil
}

// key is the primary key or, as for the server, else the first unique index on columns that have no NULLs.
func (d *definition) key() []string {
	for _, i := range d.indexes {
		if d.primary == nil && i.unique && i.whole && !slices.ContainsFunc(i.columns, func(name string) bool { return !cmp.Or(d.column(name), &column{}).required }) {
			return i.columns
		}
	}
	return d.primary
}

// uniqueOn reports whether a unique index has exactly these columns, in any order.
func (d *definition) uniqueOn(columns []string) bool {
	return slices.ContainsFunc(d.indexes, func(i index) bool {
		return i.unique && i.whole && len(i.columns) == len(columns) && within(i.columns, columns)
	})
}

func within(some, all []string) bool {
	return !slices.ContainsFunc(some, func(name string) bool { return !slices.Contains(all, name) })
}

// transactional reports whether its engine has transactions and snapshots.
func (d *definition) transactional() bool {
	return slices.Contains([]string{"innodb", "rocksdb"}, strings.ToLower(d.engine))
}

package mysql

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// tableName is a table's name and its database's, which MySQL also calls a schema.
type tableName struct{ schema, table string }

func (n tableName) sql() string { return syntax.QuoteTable(n.schema, n.table) }

func (n tableName) String() string { return sqltable.JoinName(n.schema, n.table) }

// local leaves out the database if it is the url's, which is not to be shown.
func (c *conn) local(n tableName) tableName {
	if c.fold(n.schema) == c.fold(c.name) {
		n.schema = ""
	}
	return n
}

func (c *conn) folded(n tableName) tableName { return tableName{c.fold(n.schema), c.fold(n.table)} }

func isSystem(schema string) bool {
	return slices.Contains([]string{"mysql", "sys", "information_schema", "performance_schema"}, strings.ToLower(schema))
}

// relation is a table or view, as the catalog lists it.
type relation struct {
	sqltable.Relation
	name tableName
	// rows is the engine's estimate.
	rows int64
}

// relations lists what the user has some right to. Other databases than the url's are looked at only if a name could
// mean them, since MariaDB opens every table that it lists.
func (s *source) relations(ctx context.Context, c *conn) ([]relation, *sqltable.Catalog, error) {
	sql := "SELECT table_schema, table_name, table_type, table_rows FROM information_schema.tables WHERE table_type <> 'TEMPORARY'"
	if c.name != "" && !slices.ContainsFunc(slices.Concat(s.Streams(), c.env.Offered), func(name string) bool { return strings.Contains(name, ".") }) {
		sql += " AND table_schema = " + literal(c.name)
	}
	rows, err := c.query(ctx, sql)
	relations := make([]relation, len(rows))
	for i, r := range rows {
		relations[i] = c.relation(tableName{r[0], r[1]}, strings.HasSuffix(r[2], "VIEW"))
		relations[i].rows = pick(r[3] == "", connector.UnknownRows, int64(r.int(3)))
	}
	slices.SortFunc(relations, func(a, b relation) int {
		return cmp.Or(cmp.Compare(c.local(a.name).schema, c.local(b.name).schema), cmp.Compare(a.name.table, b.name.table))
	})
	shared := make([]sqltable.Relation, len(relations))
	for i := range relations {
		shared[i] = relations[i].Relation
	}
	return relations, s.Among(shared, c.fold), err
}

// relation gives a table each name by which the server would find it.
func (c *conn) relation(name tableName, view bool) relation {
	r, local := relation{name: name}, c.local(name)
	r.Name, r.Qualified, r.Spellings = local.String(), true, []string{name.sql(), local.sql()}
	r.Outside, r.View, r.System = local.schema != "", view, isSystem(name.schema) || sqltable.IsOwn(name.table)
	if r.Derived = r.View || r.System; !r.Outside {
		r.Aliases, r.Spellings = []string{name.String()}, append(r.Spellings, name.table)
	}
	return r
}

// chosen returns the relations that a request reads.
func (s *source) chosen(ctx context.Context, c *conn, request connector.ReadRequest) (chosen []*relation, _ error) {
	relations, catalog, err := s.relations(ctx, c)
	if err != nil {
		return nil, c.reading().explain(ctx, "list the tables", err)
	}
	places, err := catalog.Resolve(request.Stream, request.Skip...)
	for _, i := range places {
		chosen = append(chosen, &relations[i])
	}
	return chosen, err
}

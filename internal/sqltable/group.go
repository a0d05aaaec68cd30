package sqltable

import "github.com/penstock-io/penstock/fault"

// Group is a set of tables that the database keeps under a name.
type Group struct {
	// Key is the setting that names it, and Name its value.
	Key, Name string
	// Has takes a relation's position.
	Has func(position int) bool
	// All says that the settings name no tables of their own, so their glob stands for its tables in every schema.
	All bool
}

// Limit has the settings pick only among the group's tables.
func (c *Catalog) Limit(group *Group) { c.group = group }

func (g *Group) lacks(position int) bool { return g != nil && !g.Has(position) }

func (g *Group) takesAll() bool { return g != nil && g.All }

// missing explains a name or a glob that picks none of its tables.
func (g *Group) missing(name string) *fault.Error {
	if g.All {
		return fault.New(fault.SourceNotFound, "the %s %s has no table to read", g.Key, fault.Quote(g.Name)).At(g.Key).
			Suggest("Add a table to it and, for a connection, check that its streams name that table.")
	}
	return fault.New(fault.SourceNotFound, "the %s %s has no table %s", g.Key, fault.Quote(g.Name), fault.Quote(name)).At(g.Key).Suggest("Add the table to it, or read another.")
}

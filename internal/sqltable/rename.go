package sqltable

import (
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// renames lists those of the settings that are still to be made.
func (t *target) renames() (changes []Change) {
	for _, rename := range t.settings.Renames {
		place, found := t.place(rename.Key)
		if _, done := t.place(rename.Value); found && !done {
			changes = append(changes, Change{Kind: Rename, Place: place, NewName: rename.Value})
		}
	}
	return changes
}

// possibleRename warns if the rows bring a column that the table lacks, and lack one that it has. Last is the schema
// of the stream's batch before, if there was one.
func (t *target) possibleRename(last, schema *record.Schema) *fault.Error {
	// Where the values decide the columns, one that a batch lacks may be back in the next.
	if !t.table.Exists || t.settings.Write == connector.Delete || last == schema || (last != nil && schema.Open) {
		return nil
	}
	has := func(schema *record.Schema, column Column) bool {
		return slices.ContainsFunc(schema.Fields, func(f record.Field) bool {
			return t.dialect.Fold(t.settings.renamed(f.Name)) == t.dialect.Fold(column.Name)
		})
	}
	for _, field := range schema.Fields {
		name := t.settings.renamed(field.Name)
		if _, found := t.place(name); found || name == DeletedAt {
			continue
		}
		gone := slices.DeleteFunc(slices.Clone(t.table.Columns), func(c Column) bool {
			return c.Generated || c.Name == DeletedAt || has(schema, c) || (last != nil && !has(last, c)) || (last == nil && t.created)
		})
		if len(gone) == 0 {
			return nil
		}
		old := gone[max(slices.IndexFunc(gone, func(c Column) bool { return c.Type.Keeps() == field.Type }), 0)].Name
		return fault.New(fault.SinkDrift, "possible rename: the rows lack the column %q of %s, and have a new one, %s", old, t.table.Name, fault.Quote(name)).
			At("renames", old).InField(name).
			Suggest("If it is the same column, set renames: {%q: %q} on the sink. If the new one has been added already, the older rows lack its values until a resync.", old, name)
	}
	return nil
}

package sqltable

import (
	"slices"

	"github.com/penstock-io/penstock/record"
)

// withGoneMembers gives NULL for the members that a batch's Wholes lack, which an upsert would leave as they were.
// The batch's columns keep their places. One that only the table has is taken for its own if it has a default.
func (t *target) withGoneMembers(batch *record.Batch) (*record.Batch, error) {
	if len(batch.Wholes) == 0 || batch.Rows == 0 {
		return batch, nil
	}
	fields, columns, given := slices.Clone(batch.Schema.Fields), slices.Clone(batch.Columns), map[string]bool{}
	for i, field := range fields {
		given[t.dialect.Fold(t.settings.renamed(field.Name))] = true
		columns[i].Absent = t.stillAbsent(batch, field.Name, columns[i].Absent)
	}
	blank := record.AbsentColumn(record.String, batch.Rows)
	for _, column := range t.table.Columns {
		if column.Default != "" || column.Generated || column.Fixed || given[t.dialect.Fold(t.settings.renamed(column.Name))] || column.Name == DeletedAt {
			continue
		}
		name, gone := column.Name, blank
		for _, rename := range t.settings.Renames {
			if rename.Value == column.Name && (name == column.Name || !t.isMember(batch, name)) {
				name = rename.Key
			}
		}
		if t.isMember(batch, name) {
			gone.Absent, given[t.dialect.Fold(t.settings.renamed(name))] = t.stillAbsent(batch, name, blank.Absent), true
			fields, columns = append(fields, record.Field{Name: name, Untyped: true}), append(columns, gone)
		}
	}
	schema, err := record.NewSchema(fields, batch.Schema.Key...)
	if err != nil {
		return nil, err
	}
	schema.Open = batch.Schema.Open
	return batch.With(schema, columns), nil
}

func (t *target) isMember(batch *record.Batch, name string) bool {
	return slices.ContainsFunc(batch.Wholes, func(whole record.Whole) bool { return whole.Members.HasFolded(name, t.dialect.Fold) })
}

// stillAbsent returns those of a column's absent cells of which no Whole speaks.
func (t *target) stillAbsent(batch *record.Batch, name string, absent record.Bitmap) record.Bitmap {
	for _, whole := range batch.Wholes {
		if len(absent) == 0 || !whole.Members.HasFolded(name, t.dialect.Fold) {
			continue
		}
		var left record.Bitmap
		for row := range batch.Rows {
			if absent.Has(row) && whole.Unsaid.Has(row) {
				left.Set(row)
			}
		}
		absent = left
	}
	return absent
}

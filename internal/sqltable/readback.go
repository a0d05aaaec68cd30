package sqltable

import (
	"context"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// ReadBacker is a Database whose tables can be read back.
type ReadBacker interface {
	// ReadBack is a Session's Describe, without its lock.
	ReadBack(ctx context.Context, name string) (*Table, Reader, error)
}

// Reader reads one table back. It holds no transaction between calls.
type Reader interface {
	Dialect
	// Respell returns the values as the column would give them back, where that is more than a change of type.
	Respell(ctx context.Context, column Column, field record.Field, values *record.Column) (record.Column, error)
	// Read is a source's, for a table that exists.
	Read(ctx context.Context, out connector.Output) error
	Close()
}

// QuoteForJSON is the Respell of a database that changes nothing but strings in a JSON column.
func QuoteForJSON(column Column, field record.Field, values *record.Column) record.Column {
	if column.Type.Keeps() == record.JSON && values.Type == record.String && !field.Raw {
		quoted, _ := column.Type.Fit(field, values) // any string can be quoted
		return quoted
	}
	return *values
}

// stored is a table, as verifying sees it.
type stored struct {
	Reader
	target
	upserted bool
}

func (s *sink) ReadBack(ctx context.Context, request connector.OpenRequest, stream record.Object) (connector.Stored, error) {
	database, able := s.database.(ReadBacker)
	if !able {
		return nil, fault.New(fault.VerifyUnsupported, "this database cannot be read back")
	} else if s.settings.JSONColumn != "" || s.settings.DeleteMarker != nil {
		return nil, fault.New(fault.VerifyUnsupported, "a table that is written with json_column or delete_marker cannot be compared with its source").Suggest("Compare their counts by a query.")
	}
	table, reader, err := database.ReadBack(ctx, s.database.TableFor(s.settings.Table, stream.Name, stream.Qualified))
	if err != nil {
		return nil, err
	}
	found := &stored{reader, target{settings: Run{&s.settings, request}.settingsFor(stream.Name), dialect: reader}, s.Mode(request.Read) == connector.Upsert}
	found.setTable(table)
	return found, nil
}

func (s *stored) Target() connector.Target {
	return connector.Target{ID: s.table.SQL, Name: s.table.Name}
}

// columnFor finds where a column of the rows is. Until a run has renamed it, that is under its old name.
func (s *stored) columnFor(name string) (_ Column, found bool) {
	place, found := s.placeBeforeRenames(name)
	if !found {
		return Column{Name: s.settings.renamed(name)}, false
	}
	return s.table.Columns[place], true
}

func (s *stored) Expect(ctx context.Context, read *record.Batch) (expected connector.Expected, err error) {
	given := read
	if s.upserted {
		if given, err = s.withGoneMembers(read); err != nil {
			return expected, err
		}
	}
	var fields []record.Field
	var columns []record.Column
	unmixed := given.Unmix()
	for i, field := range unmixed.Schema.Fields {
		column, found := s.columnFor(field.Name)
		if column.Generated || (!found && s.table.Exists && s.settings.OnDrift == Ignore) {
			expected.LeftOut = append(expected.LeftOut, field.Name)
			continue
		}
		values, kept := unmixed.Columns[i], connector.Kept{Defaulted: column.Default != ""}
		if found {
			if kept.Type = column.Type.Keeps(); kept.Type == record.JSON {
				values = given.Columns[i] // JSON can tell 4 from "4"
			}
			if kept.Type == record.Bytes && values.Type != record.Bytes {
				if fitted, misfits := column.Type.Fit(field, &values); len(misfits) == 0 {
					values = fitted
				}
			}
			if values, err = s.Respell(ctx, column, field, &values); err != nil {
				return expected, err
			}
		}
		if kept.Defaulted && i < len(read.Columns) {
			values.Absent = read.Columns[i].Absent // a batch without this member leaves it to the default
		}
		field.Name, field.Type = column.Name, values.Type
		fields, columns, expected.Kept = append(fields, field), append(columns, values), append(expected.Kept, kept)
	}
	key := s.keyAmong(fields, given.Schema.Key)
	expected.Distinct = len(given.Schema.Key) > 0 && !slices.ContainsFunc(given.Schema.Key, func(name string) bool {
		column, _ := s.columnFor(name)
		return !slices.Contains(key, column.Name)
	})
	schema, err := record.NewSchema(fields, key...)
	expected.Batch = given.With(schema, columns)
	return expected, err
}

// keyAmong returns the first of the settings' key, the source's and the table's that the fields have.
func (s *stored) keyAmong(fields []record.Field, ofSource []string) []string {
	for _, names := range [][]string{s.settings.Key, ofSource, s.table.Key} {
		var key []string
		for _, name := range names {
			if column, _ := s.columnFor(name); slices.ContainsFunc(fields, func(field record.Field) bool { return field.Name == column.Name }) {
				key = append(key, column.Name)
			}
		}
		if len(key) > 0 && len(key) == len(names) {
			return key
		}
	}
	return nil
}

func (s *stored) Read(ctx context.Context, out connector.Output) error {
	if !s.table.Exists {
		return nil
	}
	if mark, found := s.columnFor(DeletedAt); found && s.settings.Deletes == Soft {
		out = living{out, mark.Name}
	}
	return s.Reader.Read(ctx, out)
}

// living passes on the rows that have NULL in the column of soft deletes.
type living struct {
	connector.Output
	mark string
}

func (l living) Emit(batch *record.Batch) error {
	i := batch.Schema.Index(l.mark)
	if i < 0 {
		return l.Output.Emit(batch) // it has been dropped since the table was described
	}
	rows := make([]int, 0, batch.Rows)
	for row := range batch.Rows {
		if batch.Columns[i].IsNull(row) {
			rows = append(rows, row)
		}
	}
	return l.Output.Emit(batch.Take(rows))
}

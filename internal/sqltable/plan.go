package sqltable

import (
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// target is a table, and what a run has done to it.
type target struct {
	settings *SinkSettings
	dialect  Dialect
	table    *Table
	// stream is the first that reached the table.
	stream string
	places map[string]int // by folded name
	// resumes says that the run keeps positions, so the table outlives changes to its source.
	resumes bool

	// entered says that the table was described in this transaction, and created that it was made in it.
	entered, created bool
	// fresh holds the columns that this transaction made, by folded name. It is true of those that have had only NULLs of no type.
	fresh map[string]bool
	// replacing says that an overwrite or a resync has removed rows.
	replacing bool
	written   int
}

func (t *target) setTable(table *Table) {
	table.Stream = t.stream
	t.table, t.places = table, make(map[string]int, len(table.Columns))
	for place, column := range table.Columns {
		t.places[t.dialect.Fold(column.Name)] = place
	}
}

func (t *target) place(name string) (int, bool) {
	place, found := t.places[t.dialect.Fold(name)]
	return place, found
}

// drift is the policy in force. A table that this transaction created has no shape to
// defend, and what it holds should not depend on where the first batch ended.
func (t *target) drift() Drift {
	switch {
	case t.settings.Write == connector.Delete:
		return Ignore
	case t.created:
		return Evolve
	}
	return t.settings.OnDrift
}

// plan is how a batch gets into its table. While there are changes, the rest
// is incomplete: make them, then plan again. Planning does no I/O.
type plan struct {
	changes     []Change
	columns     []record.Column
	given       []record.Type
	places, key []int
	refusals    []refusal
	warnings    []*fault.Error
}

type refusal struct {
	row, place int
	cause      *fault.Error
}

func (t *target) plan(given *record.Batch) (*plan, error) {
	batch := given.Unmix()
	fields, positions, err := t.fieldsOf(batch.Schema)
	if err != nil {
		return nil, err
	}
	key, err := t.keyOf(batch, positions)
	if err != nil {
		return nil, err
	}
	p := &plan{}
	if !t.table.Exists {
		if len(fields) > 0 {
			p.changes = []Change{{Kind: Create, Fields: fields, Key: fieldNames(fields, key)}}
		}
		return p, nil
	}
	for i, field := range fields {
		inKey := slices.Contains(key, i)
		if !inKey && t.settings.Write == connector.Delete {
			continue
		}
		values := &batch.Columns[i]
		place, found := t.place(field.Name)
		if !found {
			if err := t.planNewField(p, field, fields[i+1:], inKey); err != nil {
				return nil, err
			}
			continue
		}
		if t.table.Columns[place].Type.Keeps() == record.JSON {
			// JSON can tell 4 from "4", so a Mixed column stays as it is.
			values = &given.Columns[i]
		}
		if err := t.planField(p, batch, field, place, values, inKey); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func fieldNames(fields []record.Field, positions []int) []string {
	var names []string
	for _, i := range positions {
		names = append(names, fields[i].Name)
	}
	return names
}

// fieldsOf returns the fields under their names in the table, and their positions by folded name.
func (t *target) fieldsOf(schema *record.Schema) ([]record.Field, map[string]int, error) {
	fields, positions := slices.Clone(schema.Fields), make(map[string]int, len(schema.Fields))
	for i := range fields {
		fields[i].Name = t.settings.renamed(fields[i].Name)
		folded := t.dialect.Fold(fields[i].Name)
		if earlier, taken := positions[folded]; taken {
			return nil, nil, fault.New(fault.ColumnConflict, "%s and %s would be the same column of %s",
				fault.Quote(schema.Fields[earlier].Name), fault.Quote(schema.Fields[i].Name), t.table.Name).
				InField(schema.Fields[i].Name).Suggest("Rename or drop one of them with a transform. If they are one column that CSV files spell differently, set lower_names on the source.")
		}
		positions[folded] = i
	}
	return fields, positions, nil
}

// withOmittedKey lets rows that all lack the table's key be refused one by one, as they would be among rows that have it.
func (t *target) withOmittedKey(batch *record.Batch) (*record.Batch, error) {
	if len(batch.Origin.Omitted) == 0 || !t.settings.Keyed() || len(t.settings.Key) > 0 {
		return batch, nil
	}
	fields, columns := slices.Clip(batch.Schema.Fields), slices.Clip(batch.Columns)
	for _, name := range t.table.Key {
		isIt := func(field record.Field) bool {
			return t.dialect.Fold(t.settings.renamed(field.Name)) == t.dialect.Fold(name)
		}
		if slices.ContainsFunc(batch.Origin.Omitted, isIt) && !slices.ContainsFunc(fields, isIt) {
			fields, columns = append(fields, record.Field{Name: name, Untyped: true}), append(columns, record.AbsentColumn(record.String, batch.Rows))
		}
	}
	if len(columns) == len(batch.Columns) {
		return batch, nil
	}
	schema, err := record.NewSchema(fields, batch.Schema.Key...)
	if err != nil {
		return nil, err
	}
	schema.Open = batch.Schema.Open
	return batch.With(schema, columns), nil
}

// keyOf returns the positions in the batch of the key's columns, where a key matters.
func (t *target) keyOf(batch *record.Batch, positions map[string]int) ([]int, error) {
	names := t.settings.Key
	// An append that resumes adds each version of a row, so the source's key does not tell its rows apart.
	if len(names) == 0 && (t.settings.Keyed() || !t.resumes) {
		names = batch.Schema.Key
	}
	switch {
	case batch.Rows == 0 && len(positions) == 0:
		return nil, nil
	case t.created && !t.settings.Keyed():
		// Some databases would let NULL into the primary key, or make a value up.
		names = t.table.Key
	case t.table.Exists && !t.settings.Keyed():
		return nil, nil
	case len(names) == 0:
		names = t.table.Key
	}
	if len(names) == 0 && t.settings.Keyed() {
		return nil, fault.New(fault.SinkKey, "%s needs a key, and neither the source nor the table %s has one", t.settings.Write, t.table.Name).
			At("write").Suggest("Set key on the sink to the columns that identify a row. %s", fault.Choose("", batch.Schema.Names()))
	}
	key := make([]int, len(names))
	for i, name := range names {
		var found bool
		if key[i], found = positions[t.dialect.Fold(t.settings.renamed(name))]; !found {
			return nil, fault.New(fault.SinkKey, "the rows for %s lack the key column %s", t.table.Name, fault.Quote(name)).
				At("key").InField(name).Suggest("Set key to columns that the rows have. %s", fault.Choose(name, batch.Schema.Names()))
		}
	}
	return key, nil
}

func (t *target) planField(p *plan, batch *record.Batch, field record.Field, place int, values *record.Column, inKey bool) error {
	column := t.table.Columns[place]
	untyped, fresh := t.fresh[t.dialect.Fold(field.Name)]
	switch {
	case column.Generated && inKey:
		return fault.New(fault.SinkKey, "the key column %q of %s is generated", column.Name, t.table.Name).
			At("key").InField(field.Name).Suggest("Set key to the columns that it is computed from.")
	case column.Generated:
		p.warn(field, "%s computes its column %q, so the rows' own values for it are left out", t.table.Name, column.Name)
		return nil
	case untyped && !field.Untyped:
		p.changes = append(p.changes, Change{Kind: Settle, Place: place, Fields: []record.Field{field}})
		return nil
	case column.Fixed && !inKey && t.settings.Write == connector.Upsert:
		p.warn(field, "the column %q of %s cannot be updated, so stored rows keep their value for it", column.Name, t.table.Name)
	}

	stored, misfits := column.Type.Fit(field, values)
	if row, narrow := tooNarrow(misfits); narrow && t.drift() != Ignore {
		if wider := narrowestWider(column.Type, fresh, field, values); wider != nil {
			change := Change{Kind: Widen, Place: place, To: wider}
			if t.drift() == Fail {
				return batch.Blame(row, t.misfit(fault.SinkDrift, column, values, Misfit{Row: row}).
					Suggest("Set on_drift to evolve, or %s yourself.", change.Describe(t.dialect, t.table)))
			}
			p.changes = append(p.changes, change)
			return nil
		}
	}
	if quotesDocuments(field, values, &stored) {
		p.warnings = append(p.warnings, fault.New(fault.SinkDrift, "strings that spell JSON objects or arrays are stored in the column %q of %s as JSON strings", column.Name, t.table.Name).
			InField(field.Name).Suggest("To store what they spell, add a json_parse transform."))
	}
	for _, misfit := range misfits {
		p.refusals = append(p.refusals, refusal{misfit.Row, place, t.misfit(fault.SinkRejected, column, values, misfit)})
	}
	if inKey {
		p.key = append(p.key, place)
		p.refuseNulls(field, place, values)
	}
	p.columns, p.given, p.places = append(p.columns, stored), append(p.given, values.Type), append(p.places, place)
	return nil
}

// choose offers the table's columns in place of one that it lacks.
func (t *target) choose(name string) string {
	names := make([]string, len(t.table.Columns))
	for i, column := range t.table.Columns {
		names[i] = column.Name
	}
	return fault.Choose(name, names)
}

func (t *target) lacksKey(name string) *fault.Error {
	return fault.New(fault.SinkKey, "the table %s lacks the key column %s", t.table.Name, fault.Quote(name)).
		At("key").InField(name).Suggest("Set key to columns of the table. %s", t.choose(name))
}

func (t *target) planNewField(p *plan, field record.Field, later []record.Field, inKey bool) error {
	switch {
	case inKey:
		// Stored rows would all have NULL there, so none would match and each would be doubled.
		return t.lacksKey(field.Name)
	case t.drift() == Evolve || (t.settings.soft() && field.Name == DeletedAt):
		p.changes = append(p.changes, Change{Kind: Add, Fields: []record.Field{field}})
	case t.drift() == Ignore:
		p.warn(field, "the column %s is left out, because %s lacks it and on_drift is ignore", fault.Quote(field.Name), t.table.Name)
	default:
		return fault.New(fault.SinkDrift, "the table %s has no column %s%s", t.table.Name, fault.Quote(field.Name), t.alsoLacks(later)).
			InField(field.Name).Suggest("Set on_drift to evolve or ignore, or rename the column. %s", t.choose(field.Name))
	}
	return nil
}

// alsoLacks names the other new columns, so that it does not take a run to learn of each.
func (t *target) alsoLacks(fields []record.Field) string {
	const mostNamed = 10
	var names []string
	for _, field := range fields {
		if _, found := t.place(field.Name); !found && (!t.settings.soft() || field.Name != DeletedAt) {
			names = append(names, fault.Quote(field.Name))
		}
	}
	switch {
	case len(names) == 0:
		return ""
	case len(names) > mostNamed:
		return fmt.Sprintf(", nor %s and %d more", strings.Join(names[:mostNamed], ", "), len(names)-mostNamed)
	}
	return ", nor " + strings.Join(names, ", ")
}

func (t *target) misfit(code fault.Code, column Column, values *record.Column, misfit Misfit) *fault.Error {
	value := fault.Quote(values.Text(misfit.Row))
	if misfit.Flaw != "" {
		return fault.New(code, "the value %s for the column %q of %s %s", value, column.Name, t.table.Name, misfit.Flaw).
			InField(column.Name).Suggest("Mend the value with a transform, or filter out the row.")
	}
	advice := misfitAdvice(column, values)
	if t.resumes && !t.created && values.Type != column.Type.Keeps() {
		advice += " If the source's column has a new type, " + t.recreation()
	}
	return fault.New(code, "the %s %s does not fit the column %q of %s, whose type is %s", values.Type, value, column.Name, t.table.Name, column.Type).
		InField(column.Name).Suggest("%s", advice)
}

func (p *plan) warn(field record.Field, format string, args ...any) {
	p.warnings = append(p.warnings, fault.New(fault.SinkDrift, format, args...).InField(field.Name).Suggest("Nothing, if that was meant."))
}

func (p *plan) refuseNulls(field record.Field, place int, values *record.Column) {
	if len(values.Nulls) == 0 {
		return
	}
	for row := range values.Len() {
		if values.IsNull(row) {
			p.refusals = append(p.refusals, refusal{row, place, fault.New(fault.SinkRejected, "the key column %s is NULL, which matches no row", fault.Quote(field.Name)).
				InField(field.Name).Suggest("Give it a value, filter out the row, or choose another key.")})
		}
	}
}

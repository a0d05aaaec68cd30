package sqltable

import (
	"errors"
	"maps"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// What every read of a change log has in common.

// ErrRedefined ends a capture whose positions are all durable, so that another starts from the catalog as it is now.
var ErrRedefined = errors.New("a table's definition has changed")

// Capture calls read again after each ErrRedefined, from the positions that it had reached.
func Capture(request connector.ReadRequest, read func(connector.ReadRequest) error) error {
	// Durable may be behind these, for the sake of a sink that this read does not serve.
	reached := maps.Clone(request.From)
	if lent := request.Sync; lent != nil {
		request.Sync = new(*lent)
		request.Sync.Checkpoint = func(positions connector.Positions, caughtUp bool) error {
			maps.Copy(reached, positions)
			return lent.Checkpoint(positions, caughtUp)
		}
	}
	for {
		if err := read(request); !errors.Is(err, ErrRedefined) {
			return err
		}
		request.From = maps.Clone(reached)
	}
}

// NeedsOf asks the pipeline, if there is one, what it needs of a table's changes.
func NeedsOf(request connector.ReadRequest, table *record.Object, schema *record.Schema) (connector.Needs, error) {
	switch {
	case request.Sync != nil:
		return request.Sync.Needs(table, schema)
	case request.Needs != nil:
		return request.Needs(table, schema)
	}
	return connector.Needs{Key: schema.Key}, nil
}

// KeyedSchema takes the first of the keys whose columns are all among the fields.
func KeyedSchema(fields []record.Field, keys ...[]string) (*record.Schema, error) {
	for _, key := range keys {
		if schema, err := record.NewSchema(fields, key...); err == nil {
			return schema, nil
		}
	}
	return record.NewSchema(fields)
}

// Snapshot is an Output that gives a table's rows the schema that its changes will have.
type Snapshot struct {
	connector.Output
	Schema *record.Schema
	// Change, if set, marks every row.
	Change *record.Change
}

// Emit refuses rows of another shape.
func (o *Snapshot) Emit(batch *record.Batch) error {
	if !slices.EqualFunc(batch.Schema.Fields, o.Schema.Fields, func(a, b record.Field) bool { return a.Type == b.Type }) {
		return AlteredMeanwhile(batch.Stream)
	}
	if batch.Schema = o.Schema; o.Change != nil {
		batch.Changes = slices.Repeat([]record.Change{*o.Change}, batch.Rows)
	}
	return o.Output.Emit(batch)
}

// AlteredMeanwhile has a snapshot taken again.
func AlteredMeanwhile(table string) error {
	return fault.New(fault.SourceBusy, "%s was altered or rewritten just as its snapshot was taken", table)
}

// Stale warns of rows that have changed without a word in the log.
func Stale(table, cause string) *fault.Error {
	return fault.New(fault.SourceStale, "the copy of %s may be out of date: %s, and the log has no changes for the rows that this touched", table, cause).
		Suggest("Run with resync to copy %s again. Until then its new changes are still delivered.", table)
}

// LooseKey warns of a sink's key that the table does not keep unique.
func LooseKey(table string, key []string) *fault.Error {
	warning := fault.New(fault.SinkKey, "no unique index of %s covers the sink's key (%s), so rows that share it, even for a moment, overwrite each other in the copy",
		table, List(key, ", ", fault.Quote)).Suggest("Set key on the sink to the primary key, or add a unique index on these columns.")
	warning.Severity = fault.SeverityWarning
	return warning
}

package kafka

import (
	"slices"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/record"
)

// memory is what earlier messages tell of later ones. It is kept in the position.
type memory struct {
	// Key is that of the last changes, since a truncate has none.
	Key []string `json:"key,omitempty"`
	// Columns names those that have been seen, on a connection with masks.
	Columns []string `json:"columns,omitempty"`
}

// keyed gives truncates the key of the changes before them.
func (m *memory) keyed(batch *record.Batch) (*record.Batch, error) {
	if len(batch.Schema.Key) > 0 {
		m.Key = batch.Schema.Key
	} else if len(batch.Changes) > 0 && !slices.ContainsFunc(batch.Changes, func(c record.Change) bool { return c.Op != record.Truncate }) {
		return padded(batch, m.Key, m.Key)
	}
	return batch, nil
}

// padded adds those of the columns that the batch lacks, as absent.
func padded(batch *record.Batch, names, key []string) (*record.Batch, error) {
	fields, columns := slices.Clip(batch.Schema.Fields), slices.Clip(batch.Columns)
	for _, name := range names {
		if batch.Schema.Index(name) < 0 {
			fields, columns = append(fields, record.Field{Name: name, Untyped: true}), append(columns, record.AbsentColumn(record.String, batch.Rows))
		}
	}
	schema, err := record.NewSchema(fields, key...)
	if err != nil {
		return nil, err
	}
	schema.Open = batch.Schema.Open
	return batch.With(schema, columns), nil
}

// forMasks adds the masked columns that a batch lacks, which masks would otherwise take for renamed, though a tombstone lacks them all.
// It looks for a rename itself: a new column that is not masked, in a row from which on a masked one is no longer seen.
// Expected names masked columns that only later messages may have.
func (m *memory) forMasks(d *decoder, batch *record.Batch, expected []string) (*record.Batch, error) {
	var masked []string
	missed, lastSeen := "", batch.Rows
	firstSeen := map[string]int{}
	for i, field := range batch.Schema.Fields {
		if row, _ := presence(&batch.Columns[i]); row >= 0 && !slices.Contains(m.Columns, field.Name) {
			m.Columns, firstSeen[field.Name] = append(m.Columns, field.Name), row
		}
	}
	if len(m.Columns) > record.MaxColumns {
		return nil, ofStream(format.TooManyColumns(), batch.Stream)
	}
	for _, name := range m.Columns {
		if !d.masks(batch.Origin.Object, name) {
			continue
		}
		last := -1
		if i := batch.Schema.Index(name); i >= 0 {
			_, last = presence(&batch.Columns[i])
		}
		if masked = append(masked, name); last < lastSeen && name != keyColumn && name != headersColumn {
			missed, lastSeen = name, last
		}
	}
	for name, row := range firstSeen {
		if _, declared := d.Columns.Get(name); row > lastSeen && !declared && !slices.Contains(masked, name) {
			// The new name is not shown, since it may be data.
			return nil, ofStream(fault.New(fault.TrustMask, "%s is not read: the masked column %s is missing where a new one turns up, so it may have been renamed", batch.Stream, fault.Quote(missed)).
				At("connection").Suggest("Ask the operator to add the new column to the connection's mask in penstock.yaml or, if it is harmless, to its columns."), batch.Stream)
		}
	}
	return padded(batch, slices.Compact(slices.Sorted(slices.Values(append(masked, expected...)))), batch.Schema.Key)
}

// presence returns the first and the last row that is not absent, or -1.
func presence(column *record.Column) (first, last int) {
	first, last = -1, -1
	for row := range column.Len() {
		if !column.IsAbsent(row) {
			if last = row; first < 0 {
				first = row
			}
		}
	}
	return first, last
}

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
// It looks for a rename itself: a new column that is not masked, and that no row has beside a masked one.
// Expected names masked columns that only later messages may have.
func (m *memory) forMasks(d *decoder, batch *record.Batch, expected []string) (*record.Batch, error) {
	var fresh []int
	for i, field := range batch.Schema.Fields {
		if together(batch, i, i) && !slices.Contains(m.Columns, field.Name) {
			m.Columns, fresh = append(m.Columns, field.Name), append(fresh, i)
		}
	}
	if len(m.Columns) > record.MaxColumns {
		return nil, ofStream(format.TooManyColumns(), batch.Stream)
	}
	masked := slices.DeleteFunc(slices.Clone(m.Columns), func(name string) bool { return !d.masks(batch.Origin.Object, name) })
	inValue := func(names []string) []string { return slices.DeleteFunc(slices.Clone(names), isMetadata) }
	// Until one has been seen, those of later messages stand for them.
	watched := inValue(masked)
	if len(watched) == 0 {
		watched = inValue(expected)
	}
	for _, i := range fresh {
		name := batch.Schema.Fields[i].Name
		if _, declared := d.Columns.Get(name); declared || isMetadata(name) || slices.Contains(masked, name) || slices.Contains(batch.Schema.Key, name) {
			continue
		}
		if missed := slices.IndexFunc(watched, func(other string) bool { return !together(batch, i, batch.Schema.Index(other)) }); missed >= 0 {
			// The new name is not shown, since it may be data.
			return nil, ofStream(fault.New(fault.TrustMask, "%s is not read: the masked column %s is missing where a new one turns up, so it may have been renamed", batch.Stream, fault.Quote(watched[missed])).
				At("connection").Suggest("Ask the operator to add the new column to the connection's mask in penstock.yaml or, if it is harmless, to its columns."), batch.Stream)
		}
	}
	return padded(batch, slices.Compact(slices.Sorted(slices.Values(append(masked, expected...)))), batch.Schema.Key)
}

func isMetadata(name string) bool {
	return slices.Contains([]string{keyColumn, headersColumn, "_topic", "_partition", "_offset", "_timestamp"}, name)
}

// together reports whether some row has both columns. The second may be -1.
func together(batch *record.Batch, i, j int) bool {
	for row := 0; row < batch.Rows && j >= 0; row++ {
		if !batch.Columns[i].IsAbsent(row) && !batch.Columns[j].IsAbsent(row) {
			return true
		}
	}
	return false
}

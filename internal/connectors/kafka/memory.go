package kafka

import (
	"slices"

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

// forMasks tells masks what they need to notice a rename, and adds the masked columns that a batch lacks, as a tombstone does.
// Expected names masked columns that only later messages may have.
func (m *memory) forMasks(d *decoder, batch *record.Batch, expected []string) (*record.Batch, error) {
	for i, field := range batch.Schema.Fields {
		if !slices.Contains(m.Columns, field.Name) && !batch.Lacks(i) {
			m.Columns = append(m.Columns, field.Name)
		}
	}
	if len(m.Columns) > record.MaxColumns {
		return nil, ofStream(format.TooManyColumns(), batch.Stream)
	}
	masked := slices.DeleteFunc(slices.Clone(m.Columns), func(name string) bool { return !d.masks(batch.Origin.Object, name) })
	told, err := padded(batch, slices.Compact(slices.Sorted(slices.Values(slices.Concat(masked, expected)))), batch.Schema.Key)
	if err != nil {
		return nil, err
	}
	told.Origin.Metadata, told.Origin.Declared = metadataColumns, slices.Concat(d.Columns.Keys(), batch.Schema.Key)
	// Until one has been seen, those of later messages stand for them.
	if masked = slices.DeleteFunc(masked, isMetadata); len(masked) == 0 {
		masked = slices.DeleteFunc(slices.Clone(expected), isMetadata)
	}
	for _, name := range masked {
		if i := told.Schema.Index(name); told.Lacks(i) {
			told.Origin.Omitted = append(told.Origin.Omitted, told.Schema.Fields[i])
		}
	}
	return told, nil
}

var metadataColumns = []string{keyColumn, headersColumn, "_topic", "_partition", "_offset", "_timestamp"}

func isMetadata(name string) bool { return slices.Contains(metadataColumns, name) }

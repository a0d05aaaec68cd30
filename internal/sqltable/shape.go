package sqltable

import (
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// DeleteMarker says which rows of an upsert stand for deletes.
type DeleteMarker struct {
	Column string   `json:"column" required:"true" example:"op" formerly:"field" doc:"The column that marks them. It is not written."`
	Values []string `json:"values" required:"true" example:"[d]" doc:"The texts that it has in such a row."`
}

func (s *SinkSettings) checkShape() (findings fault.List) {
	if s.JSONColumn != "" && (s.Keyed() || s.Key != nil) {
		findings = append(findings, fault.New(fault.FieldInvalid, "rows that go into one column have no key").At("json_column").Suggest("Append or overwrite without key, or leave json_column out."))
	}
	if s.DeleteMarker != nil && slices.Contains(s.Key, s.DeleteMarker.Column) {
		findings = append(findings, fault.New(fault.FieldInvalid, "the marker is not written, so it cannot be in the key").At("delete_marker", "column").Suggest("Name another column."))
	}
	return findings
}

// shaped gives a batch the columns that are written. Each row keeps its place.
func (s *SinkSettings) shaped(batch *record.Batch) (*record.Batch, error) {
	switch {
	case s.JSONColumn != "" && s.Keyed():
		return nil, s.checkShape()[0]
	case s.JSONColumn != "":
		return packed(batch, s.JSONColumn)
	case s.DeleteMarker != nil && s.Write == connector.Upsert:
		return s.DeleteMarker.apply(batch)
	}
	return batch, nil
}

func packed(batch *record.Batch, name string) (*record.Batch, error) {
	schema, err := record.NewSchema([]record.Field{{Name: name, Type: record.JSON}})
	if err != nil {
		return nil, err
	}
	column := record.NewColumn(record.JSON, batch.Rows)
	for row := range batch.Rows {
		column.AppendBuilt(batch.AppendObject(column.Data, row, (*record.Column).AppendJSON))
	}
	return batch.With(schema, []record.Column{column}), nil
}

func (m *DeleteMarker) apply(batch *record.Batch) (*record.Batch, error) {
	at := batch.Schema.Index(m.Column)
	if at < 0 {
		return batch, nil
	}
	key := batch.Schema.Key
	if slices.Contains(key, m.Column) {
		key = nil
	}
	schema, err := record.NewSchema(slices.Delete(slices.Clone(batch.Schema.Fields), at, at+1), key...)
	if err != nil {
		return nil, err
	}
	schema.Open = batch.Schema.Open
	out := batch.With(schema, slices.Delete(slices.Clone(batch.Columns), at, at+1))
	if out.Changes = slices.Clone(batch.Changes); out.Changes == nil {
		out.Changes = make([]record.Change, batch.Rows)
	}
	marks := &batch.Columns[at]
	for row, change := range out.Changes {
		// The halves of a move must stay together.
		if marks.IsNull(row) || change.Op.Removes() || change.Op == record.MoveTo {
			continue
		}
		text := marks.AppendText(nil, row)
		if marks.Type == record.JSON && text[0] == '"' {
			text, _ = record.AppendUnquoted(nil, text)
		}
		if slices.Contains(m.Values, string(text)) {
			out.Changes[row].Op = record.Delete
		}
	}
	return out, nil
}

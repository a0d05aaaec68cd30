package engine

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// narrowed leaves out the columns that no field is in, unless one is missing: then they are its choices.
func narrowed(batch *record.Batch, fields []string) *record.Batch {
	var kept []record.Field
	var columns []record.Column
	for _, field := range fields {
		i, _ := columnOf(batch.Schema, field)
		if i < 0 {
			return batch
		}
		if slices.Contains(kept, batch.Schema.Fields[i]) {
			continue
		}
		column := record.NewColumn(batch.Columns[i].Type, batch.Rows)
		for row := range batch.Rows {
			column.AppendFrom(&batch.Columns[i], row)
		}
		kept, columns = append(kept, batch.Schema.Fields[i]), append(columns, column)
	}
	schema, _ := record.NewSchema(kept) // they are some of another's
	return batch.With(schema, columns)
}

// columnOf finds a field's column, or -1, and the members that lead from that to its value.
func columnOf(schema *record.Schema, field string) (column int, members []string) {
	if i := schema.Index(field); i >= 0 {
		return i, nil
	}
	members = strings.Split(field, ".")
	if i := schema.Index(members[0]); i >= 0 && schema.Fields[i].Type == record.JSON {
		return i, members[1:]
	}
	return -1, nil
}

func parentValues(batch *record.Batch, row int, fields []string) (values []record.ParentValue, _ error) {
	values = []record.ParentValue{}
	for _, field := range fields {
		i, members := columnOf(batch.Schema, field)
		if i < 0 {
			return nil, fault.New(fault.ColumnUnknown, "the parent %s has no column %s", batch.Stream, fault.Quote(field)).InField(field).Suggest("%s", fault.Choose(field, batch.Schema.Names()))
		}
		column := &batch.Columns[i]
		value, known := record.ParentValue{Field: field, Type: column.Type}, !column.IsNull(row)
		if known && column.Type == record.JSON {
			value.Text, value.Type, known = member(column.Bytes(row), members)
		} else if known {
			value.Text = column.Text(row)
		}
		if !known {
			return nil, batch.Blame(row, fault.New(fault.DataMismatch, "the parent row has no value for ${parent.%s}", field).InField(field).
				Suggest("Leave such rows out with a filter on the parent, or give them a value with set."))
		}
		values = append(values, value)
	}
	return values, nil
}

func member(document json.RawMessage, members []string) (text string, kind record.Type, known bool) {
	for _, name := range members {
		var object map[string]json.RawMessage
		_ = json.Unmarshal(document, &object) // what is no object has no members
		document = object[name]
	}
	switch _, whole := record.ParseInt(document); {
	case len(document) == 0 || document[0] == 'n':
		return "", 0, false
	case json.Unmarshal(document, &text) == nil:
		return text, record.String, true
	case whole:
		kind = record.Int
	case document[0] == 't' || document[0] == 'f':
		kind = record.Bool
	case document[0] != '{' && document[0] != '[':
		kind = record.Decimal
	}
	return string(document), kind, true
}

package kafka

import (
	"slices"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// table gathers the columns that the parts of some messages give.
type table struct {
	fields  []record.Field
	columns []record.Column
}

func (t *table) index(name string) int {
	return slices.IndexFunc(t.fields, func(field record.Field) bool { return field.Name == name })
}

func (t *table) add(field record.Field, column record.Column) {
	t.fields, t.columns = append(t.fields, field), append(t.columns, column)
}

// fill adds a column, or gives the one of that name the cells that it lacks. With strict, those that both have must agree.
func (t *table) fill(field record.Field, more record.Column, strict bool) *fault.Error {
	i := t.index(field.Name)
	if i < 0 {
		t.add(field, more)
		return nil
	}
	own := &t.columns[i]
	if t.fields[i].Untyped || t.fields[i].Type == field.Type {
		t.fields[i] = record.Widen(t.fields[i], field)
	}
	filled := record.NewColumn(t.fields[i].Type, own.Len())
	for row := range own.Len() {
		switch {
		case own.IsAbsent(row):
			if err := filled.AppendConverted(&more, row); err != nil {
				return err.InField(field.Name)
			}
		case strict && !more.IsAbsent(row) && own.Text(row) != more.Text(row):
			return fault.New(fault.ColumnConflict, "its key and its value differ in %s", fault.Quote(field.Name)).InField(field.Name).
				Suggest("Set key_format to string or bytes and leave key_column out, so that the key has a column of its own.")
		default:
			filled.AppendFrom(own, row)
		}
	}
	t.columns[i] = filled
	return nil
}

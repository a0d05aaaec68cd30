package format

import (
	"regexp"
	"slices"
	"sync"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// Declare gives a batch's columns the types that the user declared.
func (s *ReadSettings) Declare(batch *record.Batch) (*record.Batch, error) {
	if len(s.Columns) == 0 || len(batch.Schema.Fields) == 0 {
		return batch, nil
	}
	fields, columns := slices.Clone(batch.Schema.Fields), slices.Clone(batch.Columns)
	for _, declared := range s.Columns {
		i := batch.Schema.Index(declared.Key)
		if i < 0 {
			return nil, batch.Schema.Unknown(declared.Key).At("columns", declared.Key)
		}
		fields[i].Untyped, fields[i].Mixed, fields[i].Raw = false, false, false
		if fields[i].Type == declared.Value {
			continue
		}
		converted, row, err := s.declared(&columns[i], declared.Value)
		if err != nil {
			if batch.Origin.Lines {
				err.Column = i + 1
			}
			return nil, batch.Blame(row, err.InField(declared.Key))
		}
		fields[i], columns[i] = record.Field{Name: declared.Key, Type: declared.Value}, converted
	}
	schema, err := record.NewSchema(fields, batch.Schema.Key...)
	return batch.With(schema, columns), err
}

// Declared is one column in the type that the user declared, where no setting says how values are spelt.
func Declared(found *record.Column, to record.Type) (record.Column, *fault.Error) {
	if found.Type == to {
		return *found, nil
	}
	converted, _, err := new(ReadSettings).declared(found, to)
	return converted, err
}

func (s *ReadSettings) declared(found *record.Column, to record.Type) (converted record.Column, row int, err *fault.Error) {
	from := found
	if found.Type == record.String && to != record.JSON && to != record.Bytes {
		from = s.Standardise(found)
	}
	converted = record.NewColumn(to, from.Len())
	var text []byte
	for row := range from.Len() {
		if from.IsNull(row) || (to == record.JSON && from.Type != record.String) {
			if err := converted.AppendConverted(from, row); err != nil {
				return converted, row, err
			}
			continue
		}
		text = plainText(text[:0], from, row)
		if len(text) == 0 && to != record.String && to != record.Bytes {
			converted.AppendNull()
		} else if converted.AppendParsed(text) != nil {
			return converted, row, fault.New(fault.DataMismatch, "%s is not a valid %s, as columns declares", fault.Quote(found.Text(row)), to).
				Suggest("%s", mismatchAdvice(to, text))
		}
	}
	return converted, 0, nil
}

// plainText is a value's text without the quotes of a JSON string or the base64 of bytes.
func plainText(dst []byte, column *record.Column, row int) []byte {
	if column.Type == record.Bytes {
		return append(dst, column.Bytes(row)...)
	}
	if column.Type == record.JSON && column.Bytes(row)[0] == '"' {
		if text, ok := record.AppendUnquoted(dst, column.Bytes(row)); ok {
			return text
		}
	}
	return column.AppendText(dst, row)
}

var pastMicroseconds = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`:\d\d\.\d{6}0*[1-9]`) })

func mismatchAdvice(t record.Type, value []byte) string {
	switch {
	case (t == record.Time || t == record.Timestamp || t == record.TimestampTZ) && pastMicroseconds().Match(value):
		return "Its precision is finer than a microsecond: the type keeps 6 digits of a second, and never rounds. Declare the column a string to keep them all."
	case t.Numeric():
		return "Mend the value, declare the column a string, or set decimal_separator, thousands_separator or null_values."
	case t == record.Date || t == record.Timestamp || t == record.TimestampTZ:
		return "Mend the value, or set date_order or null_values. A timestamptz needs a zone, and a timestamp has none."
	}
	return "Mend the value, or declare the column a string."
}

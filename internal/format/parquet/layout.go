package parquet

import (
	"slices"

	"github.com/penstock-io/penstock/record"
)

const (
	// widestDecimal is the most digits that Spark, DuckDB and most other readers take.
	widestDecimal = 38
	// wholeDigitsStep leaves a decimal room to grow, since each change of layout rewrites the file.
	wholeDigitsStep = 10
	intDigits       = 19
)

func layout(have *record.Schema, batch *record.Batch) (*record.Schema, error) {
	var fields []record.Field
	if have != nil {
		fields = slices.Clone(have.Fields)
	}
	for i, field := range batch.Schema.Fields {
		place := -1
		if have != nil {
			place = have.Index(field.Name)
		}
		if place < 0 {
			place, fields = len(fields), append(fields, record.Field{Name: field.Name, Untyped: true})
		}
		fields[place] = holding(fields[place], field, &batch.Columns[i])
	}
	if have != nil && slices.Equal(fields, have.Fields) {
		return have, nil
	}
	return record.NewSchema(fields)
}

// holding returns the stored field for the values written as have and those of a new column.
func holding(have, field record.Field, column *record.Column) record.Field {
	text := record.Field{Name: have.Name}
	field.Native = record.Native{}
	switch wide := record.Widen(have, field); {
	case wide.Mixed:
		return text
	case wide.Type != record.Decimal:
		return wide
	case have.Type == record.Float:
		// The digits of the floats already written are not known, so no DECIMAL is sure to hold them.
		if _, _, err := column.Convert(record.Float); err != nil {
			return text
		}
		return have
	}
	room := digitsOf(have)
	if declared := room.with(digitsOf(field)); declared.fit() {
		room = declared
	}
	seen, finite := digitsIn(column)
	need := room.with(seen)
	if !finite || !need.fit() {
		return text
	}
	if need.whole > room.whole || room == (digits{}) {
		steps := (max(need.whole, 1) + wholeDigitsStep - 1) / wholeDigitsStep
		need.whole = min(steps*wholeDigitsStep, widestDecimal-need.scale)
	}
	return record.Field{Name: have.Name, Type: record.Decimal, Precision: need.whole + need.scale, Scale: need.scale}
}

// digits counts the places before and after a number's point.
type digits struct{ whole, scale int }

func (d digits) with(other digits) digits {
	return digits{max(d.whole, other.whole), max(d.scale, other.scale)}
}

func (d digits) fit() bool { return d.whole+d.scale <= widestDecimal }

// digitsOf returns the digits that a field is known to allow.
func digitsOf(field record.Field) digits {
	switch {
	case field.Type == record.Int:
		return digits{whole: intDigits}
	case field.Type == record.Decimal && field.Precision > 0:
		return digits{field.Precision - field.Scale, field.Scale}
	}
	return digits{}
}

// digitsIn measures a column of numbers. Even one with a known precision may hold NaN.
func digitsIn(column *record.Column) (most digits, finite bool) {
	var text []byte
	for row := range column.Len() {
		if column.IsNull(row) {
			continue
		}
		text = column.AppendText(text[:0], row)
		number, ok := record.SplitNumber(text)
		if !ok {
			return most, false
		}
		most = most.with(digits{number.WholeDigits(), number.Scale()})
	}
	return most, true
}

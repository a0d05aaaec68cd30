package csv

import "github.com/penstock-io/penstock/record"

// Escape returns text as it is written when formulas is escape.
func Escape(text []byte) []byte {
	e := encoder{}
	e.Formulas = "escape"
	return e.defused(text, "")
}

// EscapeColumn is Escape for each value. A column without a formula keeps its type.
func EscapeColumn(values *record.Column) record.Column {
	text, _, _ := values.Convert(record.String) // everything is a String
	escaped, changed := record.NewColumn(record.String, text.Len()), false
	for row := range text.Len() {
		if text.IsNull(row) {
			escaped.AppendFrom(&text, row)
			continue
		}
		escaped.AppendBytes(Escape(text.Bytes(row)))
		changed = changed || isFormula(text.Bytes(row))
	}
	if !changed {
		return *values
	}
	return escaped
}

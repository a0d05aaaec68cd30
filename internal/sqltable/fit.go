package sqltable

import (
	"slices"

	"github.com/penstock-io/penstock/record"
)

// Misfit is a row whose value a column would not keep exactly.
type Misfit struct {
	Row int
	// Flaw is set if no wider type would help. It completes "the value …".
	Flaw string
}

// Convert returns the values in another type, with NULL for each that the type does not hold exactly.
func Convert(values *record.Column, to record.Type) (record.Column, []Misfit) {
	if values.Type == to {
		return *values, nil
	}
	var misfits []Misfit
	converted := record.NewColumn(to, values.Len())
	for row := range values.Len() {
		if converted.AppendConverted(values, row) != nil {
			converted.AppendNull()
			misfits = append(misfits, Misfit{Row: row})
		}
	}
	return converted, misfits
}

// Check adds to misfits each row with a value that fails the test.
func Check(misfits []Misfit, values *record.Column, flaw string, fits func(row int) bool) []Misfit {
	for row := range values.Len() {
		if !values.IsNull(row) && !fits(row) {
			misfits = append(misfits, Misfit{Row: row, Flaw: flaw})
		}
	}
	return misfits
}

// tooNarrow finds the first misfit that a wider type might hold.
func tooNarrow(misfits []Misfit) (row int, found bool) {
	i := slices.IndexFunc(misfits, func(m Misfit) bool { return m.Flaw == "" })
	if i < 0 {
		return 0, false
	}
	return misfits[i].Row, true
}

// narrowestWider returns the first wider type that holds all the values, or nil.
func narrowestWider(current Type, fresh bool, field record.Field, values *record.Column) Type {
	for _, wider := range current.Wider(fresh) {
		_, misfits := wider.Fit(field, values)
		if _, narrow := tooNarrow(misfits); !narrow {
			return wider
		}
	}
	return nil
}

package sqltable

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-io/penstock/record"
)

// Misfit is a row whose value a column would not keep exactly.
type Misfit struct {
	Row int
	// Flaw is set if no wider type would help. It completes "the value …".
	Flaw string
}

// Convert returns the values in another type, with NULL for each that the type does not hold exactly.
// Only Raw text is parsed as JSON: any other string stays a string, whatever it spells.
func Convert(field record.Field, values *record.Column, to record.Type) (record.Column, []Misfit) {
	if values.Type == to {
		return *values, nil
	}
	quoting := to == record.JSON && !field.Raw
	// CSV has only text to spell a boolean with. Where there are strings, "no" is one.
	strictly := to == record.Bool && values.Type == record.String && !field.Raw
	var misfits []Misfit
	converted := record.NewColumn(to, values.Len())
	for row := range values.Len() {
		if quoting && !values.IsNull(row) {
			converted.AppendBuilt(values.AppendJSON(converted.Data, row))
		} else if (strictly && !spellsBool(values, row)) || converted.AppendConverted(values, row) != nil {
			converted.AppendNull()
			misfits = append(misfits, Misfit{Row: row})
		}
	}
	return converted, misfits
}

func spellsBool(values *record.Column, row int) bool {
	return values.IsNull(row) || string(values.Bytes(row)) == "true" || string(values.Bytes(row)) == "false"
}

// AddMisfits adds to misfits each row with a value that fails the test.
func AddMisfits(misfits []Misfit, values *record.Column, flaw string, fits func(row int) bool) []Misfit {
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

// quotesDocuments reports whether some string spells a JSON object or array, and would be stored as a JSON string.
func quotesDocuments(field record.Field, values, stored *record.Column) bool {
	if values.Type != record.String || stored.Type != record.JSON || field.Raw {
		return false
	}
	for row := range values.Len() {
		if text := values.Bytes(row); len(text) > 0 && (text[0] == '{' || text[0] == '[') && json.Valid(text) {
			return true
		}
	}
	return false
}

// misfitAdvice says what to do about values that a column's type does not take.
func misfitAdvice(column Column, values *record.Column) string {
	switch kept := column.Type.Keeps(); {
	case kept == record.Bytes:
		return fmt.Sprintf(`Text could stand for its own bytes or for base64. If it is base64, as Penstock writes bytes, or \x and hex digits, `+
			"set columns: {%q: bytes} on a file source, or cast the column to bytes.", column.Name)
	case kept == record.JSON && values.Type == record.String && !strings.HasSuffix(column.Type.String(), "[]"):
		return fmt.Sprintf("A CSV cell is read as JSON here. To store the text as a JSON string, set columns: {%q: string} on the source.", column.Name)
	}
	return "Mend or cast the value with a transform, or change the column's type."
}

// AsReal is the reverse of record.FromFloat32. It reports whether the real is the same number.
func AsReal(double float64) (float32, bool) {
	if single := float32(double); float64(single) == double || math.IsNaN(double) {
		return single, true
	}
	// Rounding the spelling, not the double, avoids rounding twice.
	var buffer [32]byte
	single, err := strconv.ParseFloat(string(strconv.AppendFloat(buffer[:0], double, 'e', -1, 64)), 32)
	return float32(single), err == nil && record.FromFloat32(float32(single)) == double
}

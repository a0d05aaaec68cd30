package bigquery

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"

	api "google.golang.org/api/bigquery/v2"

	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// typeNames are the types of new columns.
var typeNames = [...]string{
	record.String: "STRING", record.Bool: "BOOL", record.Int: "INT64", record.Float: "FLOAT64", record.Decimal: numeric, record.Bytes: "BYTES",
	record.Date: "DATE", record.Time: "TIME", record.Timestamp: "DATETIME", record.TimestampTZ: "TIMESTAMP", record.UUID: "STRING", record.JSON: "JSON",
}

const (
	numeric    = "NUMERIC"
	bigNumeric = "BIGNUMERIC"

	// The first and last days of the years 1 to 9999.
	firstDay = -719_162
	lastDay  = 2_932_896

	mostJSONLevels = 500
)

// columnType is a field's type, with its parameters.
type columnType struct {
	// name is as in SQL.
	name  string
	holds record.Type
	// opaque types, such as STRUCT and GEOGRAPHY, are given no values.
	opaque bool
	// precision, scale and length are 0 unless they are declared.
	precision, scale, length int
}

func typeOf(field *api.TableFieldSchema) columnType {
	t := columnType{name: field.Type, precision: int(field.Precision), scale: int(field.Scale), length: int(field.MaxLength)}
	switch field.Type {
	case "INTEGER", "FLOAT":
		t.name = map[string]string{"INTEGER": "INT64", "FLOAT": "FLOAT64"}[field.Type]
	case "BOOLEAN":
		t.name = "BOOL"
	case bigNumeric:
		t.holds = record.Decimal
	}
	for held, name := range typeNames {
		if name == t.name {
			t.holds = record.Type(held)
			break
		}
	}
	if field.Mode == "REPEATED" {
		return columnType{name: "ARRAY<" + t.name + ">", opaque: true}
	}
	t.opaque = t.holds == record.String && t.name != "STRING"
	return t
}

func typeNamed(name string) columnType { return typeOf(&api.TableFieldSchema{Type: name}) }

func typeFor(field record.Field) string {
	if whole, scale := typeNamed(numeric).digits(); field.Type == record.Decimal && (field.Scale > scale || field.Precision-field.Scale > whole) {
		return bigNumeric
	}
	return typeNames[field.Type]
}

func (t columnType) String() string {
	switch {
	case t.precision > 0:
		return fmt.Sprintf("%s(%d, %d)", t.name, t.precision, t.scale)
	case t.length > 0:
		return fmt.Sprintf("%s(%d)", t.name, t.length)
	}
	return t.name
}

func (t columnType) Keeps() record.Type { return t.holds }

// digits returns how many a decimal type keeps before the point and after it.
func (t columnType) digits() (whole, scale int) {
	switch {
	case t.precision > 0:
		return t.precision - t.scale, t.scale
	case t.name == bigNumeric:
		return 38, 38
	}
	return 29, 9
}

func (t columnType) Fit(field record.Field, values *record.Column) (record.Column, []sqltable.Misfit) {
	stored, misfits := sqltable.Convert(field, values, t.holds)
	check := func(flaw string, fits func(row int) bool) {
		misfits = sqltable.AddMisfits(misfits, &stored, flaw, fits)
	}
	inYears := func(unit int64) {
		check("is outside the years 1 to 9999, which BigQuery is limited to", func(row int) bool {
			return stored.Ints[row] >= firstDay*unit && stored.Ints[row] < (lastDay+1)*unit
		})
	}
	switch {
	case t.opaque:
		check("cannot be written: Penstock gives no values to a column of type "+t.name, func(int) bool { return false })
	case t.holds == record.Decimal:
		misfits = t.fitDecimals(misfits, &stored)
	case t.holds == record.Float:
		check("is a negative zero, whose sign BigQuery would drop", func(row int) bool { return stored.Floats[row] != 0 || !math.Signbit(stored.Floats[row]) })
	case t.holds == record.Date:
		inYears(1)
	case t.holds == record.Timestamp || t.holds == record.TimestampTZ:
		inYears(record.MicrosPerDay)
	case t.holds == record.Time:
		check("is past 23:59:59.999999, which BigQuery is limited to", func(row int) bool { return stored.Ints[row] < record.MicrosPerDay })
	case t.holds == record.JSON:
		misfits = sqltable.JSONLimits{Type: "BigQuery's JSON", Drops: "second", MostLevels: mostJSONLevels, Holds: jsonHolds}.Check(misfits, &stored)
	case t.length > 0 && t.holds == record.Bytes:
		check("", func(row int) bool { return len(stored.Bytes(row)) <= t.length })
	case t.length > 0:
		check("", func(row int) bool { return utf8.RuneCount(stored.Bytes(row)) <= t.length })
	}
	return stored, misfits
}

func (t columnType) fitDecimals(misfits []sqltable.Misfit, values *record.Column) []sqltable.Misfit {
	whole, scale := t.digits()
	for row := range values.Len() {
		if values.IsNull(row) {
			continue
		}
		if n, finite := record.SplitNumber(values.Bytes(row)); !finite {
			misfits = append(misfits, sqltable.Misfit{Row: row, Flaw: "is not finite, as it must be in " + t.name})
		} else if n.WholeDigits() > whole || neededScale(&n, scale) > scale {
			misfits = append(misfits, sqltable.Misfit{Row: row})
		}
	}
	return misfits
}

// neededScale is the number's scale, less any trailing zeros past the one allowed.
func neededScale(n *record.Number, allowed int) int {
	scale := n.Scale()
	for scale > allowed && n.Digit(-scale) == 0 {
		scale--
	}
	return scale
}

// jsonHolds reports whether a number is a 64-bit integer, or reads back the same from a float.
func jsonHolds(number []byte) bool {
	const safeDigits = 15
	if _, whole := record.ParseInt(number); whole || (len(number) <= safeDigits && !bytes.ContainsAny(number, "eE")) {
		return true
	} else if _, err := strconv.ParseUint(string(number), 10, 64); err == nil {
		return true
	}
	var buffer [32]byte
	float, err := strconv.ParseFloat(string(number), 64)
	_, bounded := record.SplitNumber(number)
	return err == nil && bounded && record.CompareDecimals(number, record.AppendFloat(buffer[:0], float)) == 0
}

// Wider offers for a stored column only what ALTER COLUMN allows. A fresh one exists nowhere yet, and since
// appendValue writes text, the rows in the spool suit a wider type as they are.
func (t columnType) Wider(fresh bool) (wider []sqltable.Type) {
	offer := func(name string, suits bool) {
		if suits {
			wider = append(wider, typeNamed(name))
		}
	}
	declared := cmp.Or(t.precision, t.length) > 0
	offer(t.name, declared)
	offer(numeric, t.holds == record.Int)
	offer(bigNumeric, t.holds == record.Int || t.name == numeric)
	offer("DATETIME", fresh && t.holds == record.Date)
	offer("STRING", fresh && t.holds != record.String && t.holds != record.Bytes && t.holds != record.JSON)
	return wider
}

// appendValue spells a cell that Fit has passed, for a load. All but JSON are strings, which no parser rounds.
func (t columnType) appendValue(dst []byte, values *record.Column, row int) []byte {
	if t.holds == record.JSON || t.holds == record.String {
		return values.AppendJSON(dst, row)
	}
	dst = append(dst, '"')
	switch t.holds {
	case record.Decimal:
		_, scale := t.digits()
		dst = appendDecimal(dst, values.Bytes(row), scale)
	case record.Int:
		dst = strconv.AppendInt(dst, values.Ints[row], 10)
	case record.Bool:
		dst = strconv.AppendBool(dst, values.Ints[row] != 0)
	case record.Float:
		dst = record.AppendFloat(dst, values.Floats[row])
	case record.Bytes:
		dst = values.AppendText(dst, row)
	default:
		dst = record.AppendTemporal(dst, t.holds, values.Ints[row])
	}
	return append(dst, '"')
}

// appendDecimal leaves out the trailing zeros past a scale.
func appendDecimal(dst, text []byte, scale int) []byte {
	n, _ := record.SplitNumber(text)
	dst = n.AppendPlain(dst)
	return bytes.TrimSuffix(dst[:len(dst)-n.Scale()+neededScale(&n, scale)], []byte{'.'})
}

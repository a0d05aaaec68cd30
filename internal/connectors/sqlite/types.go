package sqlite

import (
	"bytes"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// affinity is what SQLite turns a value into when it is stored in a column.
type affinity uint8

const (
	keepsAll     affinity = iota
	makesText             // numbers become text
	makesNumbers          // text that spells a number becomes one, and 5.0 becomes 5
	makesReals            // as makesNumbers, but every number is a real
)

// declaredNames are the types of new columns. TEXT in a name keeps 0.10 from becoming the real 0.1.
var declaredNames = [...]string{
	record.String: "TEXT", record.Bool: "BOOLEAN", record.Int: "INTEGER", record.Float: "REAL",
	record.Decimal: "DECIMAL_TEXT", record.Bytes: "BLOB", record.Date: "DATE", record.Time: "TIME",
	record.Timestamp: "TIMESTAMP", record.TimestampTZ: "TIMESTAMPTZ", record.UUID: "UUID", record.JSON: "JSON_TEXT",
}

// invalidText is the Native.Detail of Bytes that were stored as text, but are not UTF-8.
const invalidText = "text"

// columnType is a declared type. SQLite does not enforce it, so it only says what values are likely.
type columnType struct {
	name     string
	affinity affinity
	// holds is what the name stands for, unless it is loose.
	holds record.Type
	loose bool
	// strict says that the table is STRICT, and so allows only a few names.
	strict bool
}

// typeNamed applies SQLite's rules of affinity, in their order.
func typeNamed(name string, strict bool) *columnType {
	upper := strings.ToUpper(name)
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(upper, part) })
	}
	t := &columnType{name: name, strict: strict}
	switch {
	case has("INT"):
		t.affinity, t.holds = makesNumbers, record.Int
	case has("CHAR", "CLOB", "TEXT"):
		t.affinity, t.holds = makesText, record.String
	case has("BLOB"):
		t.affinity, t.holds = keepsAll, record.Bytes
	case upper == "" || (strict && upper == "ANY"):
		t.affinity, t.loose = keepsAll, true
	case has("REAL", "FLOA", "DOUB"): //nolint:misspell // SQLite looks for these four letters
		t.affinity, t.holds = makesReals, record.Float
	default:
		t.affinity, t.loose = makesNumbers, true
	}
	word, _, _ := strings.Cut(upper, "(")
	word = strings.TrimSpace(word)
	if i := slices.Index(declaredNames[:], word); i >= 0 {
		t.holds, t.loose = record.Type(i), false
	}
	if held, known := map[string]record.Type{"BOOL": record.Bool, "DECIMAL": record.Decimal, "NUMERIC": record.Decimal, "JSON": record.JSON}[word]; known {
		t.holds, t.loose = held, false
	}
	return t
}

// typeFor spells the type of a new column.
func typeFor(field record.Field, strict bool) string {
	switch {
	case strict && field.Native.System == system:
		return "ANY"
	case field.Native.System == system && plainTypeName(field.Native.Name):
		return field.Native.Name
	case !strict:
		return declaredNames[field.Type]
	case field.Type == record.Bool:
		return "INTEGER"
	case field.Type == record.Int || field.Type == record.Float || field.Type == record.Bytes:
		return declaredNames[field.Type]
	}
	return "TEXT"
}

// plainTypeName reports whether a name is only a type when written without quotes. A file can declare any text.
func plainTypeName(name string) bool {
	tokens, err := sqltable.Syntax{}.Lex(name)
	return err == nil && len(tokens) == typeTokens(tokens) && !strings.ContainsAny(name, "-/'\"`[")
}

func (t *columnType) String() string {
	if t.name == "" {
		return "no type"
	}
	return t.name
}

func (t *columnType) Keeps() record.Type { return t.holds }

// Fit finds the values that the declared type does not mean, or that its affinity would change.
func (t *columnType) Fit(field record.Field, values *record.Column) (record.Column, []sqltable.Misfit) {
	stored, misfits := *values, []sqltable.Misfit(nil)
	// What came out of a column of this type may go back in, unless a compound query only borrowed the name.
	borrowed := (t.affinity == makesReals && values.Type == record.Int) || (t.affinity == makesText && values.Type == record.Float)
	asStored := field.Native.System == system && strings.EqualFold(field.Native.Name, t.name) && !borrowed
	switch {
	case asStored && field.Native.Detail == invalidText:
		stored.Type = record.String
	case asStored || t.loose || (values.Type == record.Bool && t.holds == record.Int):
	default:
		stored, misfits = sqltable.Convert(field, values, t.holds)
	}
	if t.affinity != makesNumbers && t.affinity != makesReals {
		return stored, misfits
	}
	switch stored.Type {
	case record.Decimal:
		misfits = sqltable.AddMisfits(misfits, &stored, "", func(row int) bool {
			_, _, class := exactNumber(stored.Bytes(row))
			return class != notExact
		})
	case record.String, record.JSON:
		misfits = sqltable.AddMisfits(misfits, &stored, "", func(row int) bool { return survivesAffinity(stored.Bytes(row)) })
	case record.Float:
		if t.strict {
			misfits = sqltable.AddMisfits(misfits, &stored, "", func(row int) bool { return !math.IsNaN(stored.Floats[row]) })
		}
	default:
	}
	return stored, misfits
}

// Wider never offers text in place of a blob, which text could not be told from.
func (t *columnType) Wider(bool) []sqltable.Type {
	var names []string
	switch {
	case t.holds == record.Bytes || (t.holds == record.String && !t.loose):
		return nil
	case t.strict:
	case t.holds.Numeric() && t.affinity != makesText:
		names = append(names, declaredNames[record.Decimal])
	case t.holds == record.Date:
		names = append(names, declaredNames[record.Timestamp])
	case t.holds == record.JSON && t.affinity != makesText:
		names = append(names, declaredNames[record.JSON])
	}
	var wider []sqltable.Type
	for _, name := range append(names, "TEXT") {
		wider = append(wider, typeNamed(name, t.strict))
	}
	return wider
}

// survivesAffinity reports whether text reads back the same from a numeric column.
func survivesAffinity(text []byte) bool {
	if _, plain := record.ParseInt(text); plain {
		return true
	}
	// SQLite stops reading a number at a NUL.
	text, _, _ = bytes.Cut(text, []byte{0})
	text = bytes.Trim(text, " \t\n\v\f\r")
	if len(bytes.Trim(text, "0123456789+-.eE")) > 0 {
		return true
	}
	value, err := strconv.ParseFloat(string(text), 64)
	return err != nil && !math.IsInf(value, 0)
}

type numberClass uint8

const (
	notExact numberClass = iota
	exactInt
	exactReal
)

// exactNumber finds the integer or real that reads back as a Decimal's value.
func exactNumber(text []byte) (whole int64, float float64, class numberClass) {
	if n, finite := record.SplitNumber(text); finite {
		if whole, ok := n.Int(); ok {
			return whole, 0, exactInt
		}
	}
	var buffer [32]byte
	float, err := strconv.ParseFloat(string(text), 64)
	if err != nil || record.CompareDecimals(text, record.AppendFloat(buffer[:0], float)) != 0 {
		return 0, 0, notExact
	}
	return 0, float, exactReal
}

// bind binds a cell that Fit returned.
func (t *columnType) bind(s *statement, column *record.Column, row int) {
	var buffer [40]byte
	switch {
	case column.IsNull(row):
		s.bindNull()
	case column.Type == record.Bytes:
		s.bindBlob(column.Bytes(row))
	case column.Type == record.Int || column.Type == record.Bool:
		s.bindInt(column.Ints[row])
	case column.Type == record.Float:
		s.bindReal(column.Floats[row])
	case column.Type == record.Decimal && t.affinity == makesNumbers:
		if whole, float, class := exactNumber(column.Bytes(row)); class == exactInt {
			s.bindInt(whole)
		} else {
			s.bindReal(float)
		}
	case column.Type.InSpans():
		s.bindText(column.Bytes(row))
	default:
		s.bindText(appendStoredText(buffer[:0], column, row))
	}
}

// appendStoredText keeps the spelling of a date or time if that is ISO 8601.
func appendStoredText(dst []byte, column *record.Column, row int) []byte {
	if column.Type.InSpans() || (column.Spelt() && isISO(column.Bytes(row))) {
		return append(dst, column.Bytes(row)...)
	}
	return record.AppendTemporal(dst, column.Type, column.Ints[row])
}

func isISO(text []byte) bool {
	_, _, ok := record.ParseTemporal(text)
	return ok
}

// bindReal spells NaN out, because SQLite would store it as NULL.
func (s *statement) bindReal(value float64) {
	if math.IsNaN(value) {
		s.bindText([]byte("NaN"))
	} else {
		s.bindFloat(value)
	}
}

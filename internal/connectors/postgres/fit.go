package postgres

import (
	"bytes"
	"math"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

const (
	// longestName is the bytes after which the server cuts a name short.
	longestName = 63
	// firstDay and lastDay bound a date: 4714-11-24 BC and 5874897-12-31.
	firstDay = -2440588
	lastDay  = 2145042905
)

func (t *columnType) isNative(field record.Field) bool {
	return field.Native.System == system && field.Native == t.native()
}

func (t *columnType) Keeps() record.Type {
	held, _ := t.holds()
	return held
}

// Fit looks for what the server would round or cut without a word, and for what a wider type would take.
func (t *columnType) Fit(field record.Field, values *record.Column) (record.Column, []sqltable.Misfit) {
	if t.element != nil {
		return t.fitArrays(field, values)
	}
	held, _ := t.holds()
	stored, misfits := sqltable.Convert(field, values, held)
	if fits := t.limit(field, &stored); fits != nil {
		misfits = sqltable.AddMisfits(misfits, &stored, "", fits)
	}
	switch {
	case held == record.String && field.Native.System != system:
		misfits = sqltable.AddMisfits(misfits, &stored, "has a NUL character, which PostgreSQL text cannot hold",
			func(row int) bool { return bytes.IndexByte(stored.Bytes(row), 0) < 0 })
	case t.oid == pgtype.JSONBOID && !t.isNative(field):
		misfits = sqltable.JSONLimits{Type: "jsonb", Drops: "first", NoNUL: true}.Check(misfits, &stored)
	}
	return stored, misfits
}

// limit returns the test for a type that holds fewer values than the column's record type, or nil.
func (t *columnType) limit(field record.Field, c *record.Column) func(row int) bool {
	switch t.oid {
	case pgtype.Int2OID:
		return func(row int) bool { return c.Ints[row] >= math.MinInt16 && c.Ints[row] <= math.MaxInt16 }
	case pgtype.Int4OID:
		return func(row int) bool { return c.Ints[row] >= math.MinInt32 && c.Ints[row] <= math.MaxInt32 }
	case pgtype.Float4OID:
		return func(row int) bool {
			_, same := sqltable.AsReal(c.Floats[row])
			return same
		}
	case pgtype.NumericOID:
		return func(row int) bool { return t.holdsNumber(c.Bytes(row)) }
	case moneyOID:
		return func(row int) bool {
			_, whole := moneyUnits(c.Bytes(row), t.moneyScale)
			return whole
		}
	case pgtype.DateOID:
		return func(row int) bool {
			return infinite(c.Ints[row]) || (c.Ints[row] >= firstDay && c.Ints[row] <= lastDay)
		}
	case pgtype.TimeOID, pgtype.TimestampOID, pgtype.TimestamptzOID:
		step := int64(1)
		if t.modifier != noModifier {
			step = int64(math.Pow10(6 - t.modifier))
		}
		return func(row int) bool {
			micros := c.Ints[row]
			return infinite(micros) || (micros >= firstDay*record.MicrosPerDay && (step == 1 || micros%step == 0))
		}
	case pgtype.NameOID:
		return func(row int) bool { return len(c.Bytes(row)) <= longestName }
	}
	switch {
	case t.isNative(field):
	case t.oid == pgtype.QCharOID:
		return func(row int) bool { return len(c.Bytes(row)) <= 1 }
	case t.modifier == noModifier:
	case t.oid == pgtype.VarcharOID || t.oid == pgtype.BPCharOID:
		return func(row int) bool { return utf8.RuneCount(c.Bytes(row)) <= t.modifier-modifierBase }
	case t.oid == pgtype.TimetzOID || t.oid == pgtype.IntervalOID:
		return func(row int) bool { return t.holdsClock(c.Bytes(row)) }
	}
	return nil
}

func infinite(value int64) bool { return value == record.Infinity || value == record.MinusInfinity }

func (t *columnType) holdsNumber(text []byte) bool {
	n, finite := record.SplitNumber(text)
	switch {
	case !finite:
		return t.modifier == noModifier || text[0] == 'N'
	case n.Scale() > mostScale || len(n.Whole)+n.Exponent > mostWholeDigits:
		return false
	case t.modifier == noModifier:
		return true
	}
	precision, scale := t.digits()
	return keepsDigits(&n, precision-scale, scale)
}

// holdsClock judges text for a timetz or interval with a modifier. Only the server
// can read every spelling, so anything that might be rounded counts as too fine.
func (t *columnType) holdsClock(text []byte) bool {
	const everyField = 0x7fff // in the upper half of an interval's modifier
	if t.oid == pgtype.IntervalOID && (t.modifier>>16 != everyField || bytes.Contains(text, []byte("m")) && !bytes.Contains(text, []byte(":"))) {
		return false
	}
	_, fraction, _ := bytes.Cut(text, []byte{'.'})
	digits := fraction[:len(fraction)-len(bytes.TrimLeft(fraction, "0123456789"))]
	return len(bytes.TrimRight(digits, "0")) <= t.modifier&0xffff
}

// Wider offers text only in place of numbers and strings, unless the column is
// fresh: one stray value must not rewrite a column of dates that others rely on.
func (t *columnType) Wider(fresh bool) []sqltable.Type {
	var wider []sqltable.Type
	for _, step := range t.ladder(fresh) {
		wider = append(wider, step)
	}
	return wider
}

func (t *columnType) ladder(fresh bool) []*columnType {
	text := builtIn("text", pgtype.TextOID)
	numbers := []*columnType{builtIn("integer", pgtype.Int4OID), builtIn("bigint", pgtype.Int8OID), builtIn("numeric", pgtype.NumericOID), text}
	var steps []*columnType
	switch {
	case t.domain && !fresh:
		return nil
	case t.element != nil:
		for _, element := range t.element.ladder(false) {
			steps = append(steps, &columnType{name: element.name + "[]", element: element, delimiter: ','})
		}
		return steps
	case t.oid == pgtype.VarcharOID || t.oid == pgtype.NameOID:
		return []*columnType{text}
	case t.modifier != noModifier:
		steps = append(steps, builtIn(t.plain, t.oid))
	}
	switch t.oid {
	case pgtype.Int2OID:
		return numbers
	case pgtype.Int4OID:
		return numbers[1:]
	case pgtype.Int8OID, pgtype.Float8OID:
		return numbers[2:]
	case pgtype.Float4OID:
		return append([]*columnType{builtIn("double precision", pgtype.Float8OID)}, numbers[2:]...)
	case pgtype.NumericOID:
		return append(steps, text)
	case pgtype.DateOID:
		steps = append(steps, builtIn("timestamp without time zone", pgtype.TimestampOID))
	}
	if fresh {
		steps = append(steps, text)
	}
	return steps
}

// widening is the USING expression that carries a column's values into a wider type, spelt as new ones will be.
func (t *columnType) widening(column string, to *columnType) string {
	from := t
	if t.element != nil {
		from = t.element
	}
	switch {
	case from.oid == pgtype.Float4OID || from.oid == pgtype.Float8OID:
		// A direct cast would add digits to a real, and cut a double to fifteen.
		return column + "::text::" + to.name
	case to.oid != pgtype.TextOID:
	case t.oid == pgtype.ByteaOID:
		return "translate(encode(" + column + ", 'base64'), chr(10), '')"
	case t.oid == pgtype.TimestampOID || t.oid == pgtype.TimestamptzOID:
		return "replace(to_json(" + column + ") #>> '{}', '+00:00', 'Z')"
	}
	// Without an expression, a cast that needs no rewrite of the table gets none.
	return column
}

// widened is widening with its cast spelt out, and without the type's limit.
func (t *columnType) widened(column string, to *columnType) string {
	return "(" + t.widening(column, to) + ")::" + to.plain
}

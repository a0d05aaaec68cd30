package verify

import (
	"bytes"
	"encoding/json"
	"hash/maphash"
	"math"
	"math/rand/v2"

	"github.com/penstock-io/penstock/record"
)

// meaning is what a column's values are compared as. A value that has no such meaning is compared as its text,
// so 00417 is never 417.
type meaning uint8

const (
	undecided meaning = iota
	asText
	asNumber
	asTruth
	asMoment
	asUUID
	// asBytes is for a sink that keeps bytes, where text that spells them is another value.
	asBytes
	// asDocument is JSON, and text that spells it.
	asDocument
	// asMember is a value in a JSON object, where text is a string whatever it spells, and null is NULL.
	asMember
)

func meaningOf(t record.Type) meaning {
	switch {
	case t.Numeric():
		return asNumber
	case t == record.Bool:
		return asTruth
	case t.InInts():
		return asMoment
	case t == record.UUID:
		return asUUID
	case t == record.JSON:
		return asDocument
	}
	return asText
}

// The digests of cells without a value.
const (
	null uint64 = iota
	absent
)

// kind keeps values of different kinds apart.
type kind uint8

const (
	textKind kind = iota
	bytesKind
	wholeKind
	fractionKind
	truthKind
	dayKind
	clockKind
	localKind
	instantKind
	literalKind
	arrayKind
	objectKind
	kinds
)

// digester gives equal values equal digests. It is seeded at random, so no data can be made to collide.
type digester struct {
	seed  maphash.Seed
	salts [kinds]uint64

	text, unquoted, digits []byte
	parsed                 record.Column
	members                []member
}

func newDigester() *digester {
	d := &digester{seed: maphash.MakeSeed()}
	for i := range d.salts {
		d.salts[i] = rand.Uint64()
	}
	return d
}

// mix is a permutation in which every bit of the result depends on every bit of x: SplitMix64's last step.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

func (d *digester) word(k kind, value int64) uint64 { return mix(uint64(value) + d.salts[k]) }

func (d *digester) bytes(k kind, value []byte) uint64 {
	return maphash.Bytes(d.seed, value) + d.salts[k]
}

// column fills digests with those of the column's cells.
func (d *digester) column(digests []uint64, c *record.Column, as meaning) {
	for row := range digests {
		switch {
		case !c.IsNull(row):
			digests[row] = d.cell(c, row, as)
		case c.IsAbsent(row):
			digests[row] = absent
		default:
			digests[row] = null
		}
	}
}

func (d *digester) cell(c *record.Column, row int, as meaning) uint64 {
	number, inJSON := as == asNumber, as >= asDocument
	switch t := c.Type; {
	case t == record.String && as == asMember:
		return d.bytes(textKind, c.Bytes(row))
	case t == record.Bytes && as == asBytes:
		return d.bytes(bytesKind, c.Bytes(row))
	case t == record.String:
		return d.spelt(c.Bytes(row), as)
	case (t == record.Int && (number || inJSON)) || (t == record.Bool && number):
		return d.word(wholeKind, c.Ints[row])
	case t == record.Bool && as == asTruth:
		return d.word(truthKind, c.Ints[row])
	case t == record.Float && number && c.Floats[row] == math.Trunc(c.Floats[row]) && math.Abs(c.Floats[row]) <= 1<<53:
		return d.word(wholeKind, int64(c.Floats[row]))
	case as == asMoment && meaningOf(t) == asMoment:
		return d.moment(t, c.Ints[row])
	case inJSON:
		if d.text = c.AppendJSON(d.text[:0], row); as == asMember && string(bytes.TrimSpace(d.text)) == "null" {
			return null
		}
		return d.document(bytes.TrimSpace(d.text))
	case t == record.JSON && as != asText && c.Bytes(row)[0] == '"':
		d.text, _ = record.AppendUnquoted(d.text[:0], c.Bytes(row))
		if len(d.text) > 0 {
			return d.spelt(d.text, as)
		}
	}
	d.text = c.AppendText(d.text[:0], row)
	return d.spelt(d.text, as)
}

// spelt reads text only where a sink would: exactly, and without space around it.
func (d *digester) spelt(text []byte, as meaning) uint64 {
	switch as {
	case asNumber:
		if digest, ok := d.number(text); ok {
			return digest
		}
	case asTruth:
		if value, ok := d.parse(record.Bool, text); ok {
			return d.word(truthKind, value)
		}
	case asMoment:
		if t, value, ok := record.ParseTemporal(text); ok {
			return d.moment(t, value)
		}
	case asUUID:
		if record.IsUUID(text) {
			d.digits = append(d.digits[:0], text...)
			for i := range d.digits {
				d.digits[i] |= 0x20 // lower case; digits and hyphens have the bit already
			}
			text = d.digits
		}
	case asDocument:
		if !json.Valid(text) {
			return d.bytes(literalKind, text)
		}
		return d.document(bytes.TrimSpace(text))
	default:
	}
	return d.bytes(textKind, text)
}

func (d *digester) parse(t record.Type, text []byte) (int64, bool) {
	d.parsed = record.Column{Type: t, Ints: d.parsed.Ints[:0]}
	if len(bytes.TrimSpace(text)) != len(text) || d.parsed.AppendParsed(text) != nil {
		return 0, false
	}
	return d.parsed.Ints[0], true
}

// number gives 1.5, 1.50 and 15e-1 one digest. It reports false for what is not a finite literal.
func (d *digester) number(text []byte) (uint64, bool) {
	n, ok := record.SplitNumber(text)
	if !ok {
		return 0, false
	}
	d.digits = append(append(d.digits[:0], n.Whole...), n.Fraction...)
	digits := bytes.TrimRight(d.digits, "0")
	exponent := int64(n.Exponent + len(n.Whole) - len(digits))
	if digits = bytes.TrimLeft(digits, "0"); len(digits) == 0 {
		return d.word(wholeKind, 0), true
	}
	if exponent >= 0 {
		if whole, fits := n.Int(); fits {
			return d.word(wholeKind, whole), true
		}
	}
	if exponent *= 2; n.Negative {
		exponent++
	}
	return mix(d.bytes(fractionKind, digits) + d.word(fractionKind, exponent)), true
}

// moment takes a date for its midnight, as a widened column does. A zone is never supplied or dropped.
func (d *digester) moment(t record.Type, value int64) uint64 {
	switch {
	case t == record.Time:
		return d.word(clockKind, value)
	case value == record.Infinity || value == record.MinusInfinity:
		return d.bytes(textKind, record.AppendTemporal(d.digits[:0], t, value))
	case t == record.TimestampTZ:
		return d.word(instantKind, value)
	case t == record.Timestamp:
		return d.word(localKind, value)
	}
	if midnight, fits := record.TimestampOf(value, 0); fits {
		return d.word(localKind, midnight)
	}
	return d.word(dayKind, value)
}

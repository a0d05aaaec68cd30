package expression

import (
	"bytes"
	"math"

	"github.com/penstock-io/penstock/record"
)

// maxDigits bounds the numbers that are computed with. Comparisons have no bound.
const maxDigits = 2000

// digits is a finite number spelt out: all × 10^-scale. To be rounded, it must start with a 0 that can take a carry.
type digits struct {
	negative bool
	all      []byte
	scale    int
}

// digits spells a finite number out in the arena.
func (s *state) digits(v value) digits {
	n, ok := record.SplitNumber(s.text(v))
	whole, scale := n.WholeDigits(), n.Scale()
	if !ok || whole+scale > maxDigits {
		s.fail(tooManyDigits())
		return digits{all: []byte{'0'}}
	}
	start := len(s.arena)
	for power := whole; power >= -scale; power-- {
		s.arena = append(s.arena, '0'+n.Digit(power))
	}
	return digits{n.Negative, s.since(start), scale}
}

func (s *state) fromDigits(d digits) value {
	if max(d.significant(), d.scale) > maxDigits {
		return s.fail(tooManyDigits())
	}
	start := len(s.arena)
	s.arena = d.appendTo(s.arena)
	return value{kind: kindDecimal, span: spanOf(s.since(start))}
}

func (d digits) significant() int { return len(bytes.TrimLeft(d.all, "0")) }

func (d digits) appendTo(dst []byte) []byte {
	all := d.all[len(d.all)-d.significant():]
	if d.negative && len(all) > 0 {
		dst = append(dst, '-')
	}
	point := max(len(all)-d.scale, 0)
	if dst = append(dst, all[:point]...); point == 0 {
		dst = append(dst, '0')
	}
	if d.scale > 0 {
		dst = append(dst, '.')
	}
	for range d.scale - len(all) {
		dst = append(dst, '0')
	}
	return append(dst, all[point:]...)
}

type rounding uint8

const (
	halfAway rounding = iota
	down
	up
	towardZero
)

// round works in place. Fewer than no places round to tens, hundreds and so on.
func (d digits) round(places int, mode rounding) digits {
	if places >= d.scale {
		return d
	}
	kept := len(d.all) - (d.scale - places)
	if kept < 1 {
		return digits{all: d.all[:1]}
	}
	dropped := d.all[kept:]
	away := mode == halfAway && dropped[0] >= '5'
	if (mode == up && !d.negative) || (mode == down && d.negative) {
		away = len(bytes.TrimLeft(dropped, "0")) > 0
	}
	for i := kept - 1; away; i-- {
		if away = d.all[i] == '9'; away {
			d.all[i] = '0'
		} else {
			d.all[i]++
		}
	}
	for i := range dropped {
		dropped[i] = '0'
	}
	return digits{d.negative, d.all[:kept+max(-places, 0)], max(places, 0)}
}

// round keeps a number's kind, unless an int overflows. A float is rounded as it is written.
func (s *state) round(v value, places int64, mode rounding) value {
	if !v.finite() || (v.kind == kindInt && places >= 0) {
		return v
	}
	rounded := s.fromDigits(s.digits(v).round(int(min(max(places, -2*maxDigits), maxDigits)), mode))
	switch {
	case s.err != nil:
		return null()
	case v.kind == kindInt:
		return numberValue(rounded.bytes())
	case v.kind == kindFloat:
		return s.toFloat(rounded)
	}
	return rounded
}

func (s *state) toFloat(v value) value {
	f := s.float(v)
	if math.IsInf(f, 0) && v.finite() {
		return s.fail(overflow())
	}
	return floatValue(f)
}

// whole returns a number as an int64, if it is exactly one.
func (s *state) whole(v value) (int64, bool) {
	if v.kind == kindInt {
		return v.n, true
	}
	n, ok := record.SplitNumber(s.text(v))
	if !ok || !s.charge(n.Scale()) {
		return 0, false
	}
	return n.Int()
}

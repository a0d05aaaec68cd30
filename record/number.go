package record

import (
	"bytes"
	"cmp"
	"math"
	"strconv"
)

// MaxExponent bounds a Decimal's exponent, so that a short literal cannot stand for a huge number of digits.
const MaxExponent = 9999

// Number is a finite Decimal taken apart. Its value is Whole.Fraction × 10^Exponent.
type Number struct {
	Negative        bool
	Whole, Fraction []byte // digits
	Exponent        int
}

// SplitNumber takes a JSON number literal apart, without allocating.
// It reports false for anything else, NaN and the infinities included.
func SplitNumber(text []byte) (n Number, ok bool) {
	if len(text) > 0 && text[0] == '-' {
		n.Negative, text = true, text[1:]
	}
	n.Whole, text = leadingDigits(text)
	if len(n.Whole) == 0 || (n.Whole[0] == '0' && len(n.Whole) > 1) {
		return n, false
	}
	if len(text) > 0 && text[0] == '.' {
		if n.Fraction, text = leadingDigits(text[1:]); len(n.Fraction) == 0 {
			return n, false
		}
	}
	if len(text) == 0 {
		return n, true
	}
	if text[0] != 'e' && text[0] != 'E' {
		return n, false
	}
	exponent, err := strconv.Atoi(string(text[1:]))
	n.Exponent = exponent
	return n, err == nil && exponent >= -MaxExponent && exponent <= MaxExponent
}

func leadingDigits(text []byte) (digits, rest []byte) {
	i := 0
	for i < len(text) && text[i]-'0' <= 9 {
		i++
	}
	return text[:i], text[i:]
}

// Scale returns how many digits stand after the point in plain notation, trailing zeros included.
func (n *Number) Scale() int { return max(len(n.Fraction)-n.Exponent, 0) }

// WholeDigits returns how many digits stand before the point in plain notation, without leading zeros.
func (n *Number) WholeDigits() int {
	top, nonzero := n.magnitude()
	if !nonzero {
		return 0
	}
	return max(top+1, 0)
}

// Digit returns the digit, from 0 to 9, that multiplies 10^power.
func (n *Number) Digit(power int) byte {
	switch i := len(n.Whole) - 1 + n.Exponent - power; {
	case i < 0 || i >= len(n.Whole)+len(n.Fraction):
		return 0
	case i < len(n.Whole):
		return n.Whole[i] - '0'
	default:
		return n.Fraction[i-len(n.Whole)] - '0'
	}
}

// magnitude returns the power of ten of the first digit that is not 0.
func (n *Number) magnitude() (power int, nonzero bool) {
	for power = len(n.Whole) - 1 + n.Exponent; power >= n.Exponent-len(n.Fraction); power-- {
		if n.Digit(power) != 0 {
			return power, true
		}
	}
	return 0, false
}

// AppendPlain appends the number without an exponent.
func (n *Number) AppendPlain(dst []byte) []byte {
	if n.Negative {
		dst = append(dst, '-')
	}
	for power := max(n.WholeDigits(), 1) - 1; power >= -n.Scale(); power-- {
		if power == -1 {
			dst = append(dst, '.')
		}
		dst = append(dst, '0'+n.Digit(power))
	}
	return dst
}

// Int returns the number as an int64, if it is exactly one.
func (n *Number) Int() (int64, bool) {
	const intDigits = 19
	if n.WholeDigits() > intDigits {
		return 0, false
	}
	var buffer [32]byte
	whole, fraction, _ := bytes.Cut(n.AppendPlain(buffer[:0]), []byte{'.'})
	value, err := strconv.ParseInt(string(whole), 10, 64)
	return value, err == nil && len(bytes.Trim(fraction, "0")) == 0
}

func (n *Number) sign() int {
	switch _, nonzero := n.magnitude(); {
	case !nonzero:
		return 0
	case n.Negative:
		return -1
	}
	return 1
}

// CompareDecimals orders two Decimal values exactly. As in PostgreSQL, NaN
// equals itself and is greater than everything else.
func CompareDecimals(a, b []byte) int {
	x, xFinite := SplitNumber(a)
	y, yFinite := SplitNumber(b)
	if !xFinite || !yFinite {
		return cmp.Compare(specialRanks[string(a)], specialRanks[string(b)])
	}
	sign := x.sign()
	if order := cmp.Compare(sign, y.sign()); order != 0 || sign == 0 {
		return order
	}
	top, _ := x.magnitude()
	if otherTop, _ := y.magnitude(); top != otherTop {
		return sign * cmp.Compare(top, otherTop)
	}
	for power := top; power >= min(x.Exponent-len(x.Fraction), y.Exponent-len(y.Fraction)); power-- {
		if order := cmp.Compare(x.Digit(power), y.Digit(power)); order != 0 {
			return sign * order
		}
	}
	return 0
}

var specialRanks = map[string]int{"-Infinity": -1, "Infinity": 1, "NaN": 2}

// ParseInt reads an integer that is written the one way it would be written
// back: no plus sign, no leading zeros, no "-0".
func ParseInt(text []byte) (int64, bool) {
	digits, negative := text, len(text) > 0 && text[0] == '-'
	if negative {
		digits = text[1:]
	}
	if len(digits) == 0 || len(digits) > 19 || (digits[0] == '0' && len(text) > 1) {
		return 0, false
	}
	var value uint64
	for _, c := range digits {
		if c-'0' > 9 {
			return 0, false
		}
		value = value*10 + uint64(c-'0')
	}
	if negative {
		return -int64(value), value <= 1<<63
	}
	return int64(value), value <= math.MaxInt64
}

// AppendFloat appends the shortest text that reads back as f, or NaN, Infinity or -Infinity.
func AppendFloat(dst []byte, f float64) []byte {
	switch size := math.Abs(f); {
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	case size != 0 && (size < 1e-6 || size >= 1e21):
		return strconv.AppendFloat(dst, f, 'e', -1, 64)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, 64)
}

// FromFloat32 returns the Float that is spelt the same: 0.1, not 0.10000000149011612.
func FromFloat32(single float32) float64 {
	var buffer [32]byte
	double, _ := strconv.ParseFloat(string(strconv.AppendFloat(buffer[:0], float64(single), 'e', -1, 32)), 64) // its own spelling
	return double
}

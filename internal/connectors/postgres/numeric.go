package postgres

import (
	"encoding/binary"
	"strconv"
	"strings"

	"github.com/penstock-io/penstock/record"
)

// A binary numeric is four 16-bit words (the count of groups, the power of 10000 of
// the first, the sign, the digits after the point) and then groups of four digits.
const (
	numericHeader = 8

	signMinus         = 0x4000
	signNaN           = 0xC000
	signInfinity      = 0xD000
	signMinusInfinity = 0xF000

	mostWholeDigits = 131072
	mostScale       = 16383
)

// appendNumericText appends a binary numeric as a Decimal.
func appendNumericText(dst, value []byte) ([]byte, bool) {
	if len(value) < numericHeader || len(value) != numericHeader+2*int(binary.BigEndian.Uint16(value)) {
		return dst, false
	}
	weight, scale := int(int16(binary.BigEndian.Uint16(value[2:]))), int(binary.BigEndian.Uint16(value[6:]))
	switch binary.BigEndian.Uint16(value[4:]) {
	case signNaN:
		return append(dst, "NaN"...), true
	case signInfinity:
		return append(dst, "Infinity"...), true
	case signMinusInfinity:
		return append(dst, "-Infinity"...), true
	case signMinus:
		dst = append(dst, '-')
	}
	groups, start := value[numericHeader:], len(dst)
	for i := range weight + 1 {
		dst = appendGroup(dst, groups, i)
	}
	zeros := start
	for zeros < len(dst) && dst[zeros] == '0' {
		zeros++
	}
	if dst = append(dst[:start], dst[zeros:]...); len(dst) == start {
		dst = append(dst, '0')
	}
	if scale == 0 {
		return dst, true
	}
	dst = append(dst, '.')
	end := len(dst) + scale
	for i := weight + 1; len(dst) < end; i++ {
		dst = appendGroup(dst, groups, i)
	}
	return dst[:end], true
}

// appendGroup appends four digits. Groups of zeros at either end are not stored.
func appendGroup(dst, groups []byte, i int) []byte {
	var g uint16
	if i >= 0 && 2*i < len(groups) {
		g = binary.BigEndian.Uint16(groups[2*i:])
	}
	return append(dst, '0'+byte(g/1000%10), '0'+byte(g/100%10), '0'+byte(g/10%10), '0'+byte(g%10))
}

// appendNumeric appends a Decimal in binary.
func appendNumeric(dst, text []byte) []byte {
	n, finite := record.SplitNumber(text)
	if !finite {
		sign := uint64(signNaN)
		switch text[0] {
		case 'I':
			sign = signInfinity
		case '-':
			sign = signMinusInfinity
		}
		return binary.BigEndian.AppendUint64(dst, sign<<16)
	}
	// The server drops groups of zeros at the ends itself.
	first, last := (len(n.Whole)-1+n.Exponent)>>2, (n.Exponent-len(n.Fraction))>>2
	header := uint64(first-last+1)<<48 | uint64(uint16(first))<<32 | uint64(n.Scale())
	if n.Negative {
		header |= signMinus << 16
	}
	dst = binary.BigEndian.AppendUint64(dst, header)
	for power := 4 * first; power >= 4*last; power -= 4 {
		group := uint16(n.Digit(power+3))*1000 + uint16(n.Digit(power+2))*100 + uint16(n.Digit(power+1))*10 + uint16(n.Digit(power))
		dst = binary.BigEndian.AppendUint16(dst, group)
	}
	return dst
}

// keepsDigits reports whether no digit of n is lost with so many before and after the point.
func keepsDigits(n *record.Number, whole, scale int) bool {
	for power := n.Exponent - len(n.Fraction); power < -scale; power++ {
		if n.Digit(power) != 0 {
			return false
		}
	}
	for power := len(n.Whole) - 1 + n.Exponent; power >= whole; power-- {
		if n.Digit(power) != 0 {
			return false
		}
	}
	return true
}

// appendMoneyText appends a count of a currency's smallest unit as a Decimal.
func appendMoneyText(dst []byte, units int64, scale int) []byte {
	digits, negative := strings.CutPrefix(strconv.FormatInt(units, 10), "-")
	n := record.Number{Negative: negative, Whole: []byte(digits), Exponent: -scale}
	return n.AppendPlain(dst)
}

// moneyUnits is the reverse of appendMoneyText, if the Decimal is a whole number of units.
func moneyUnits(text []byte, scale int) (int64, bool) {
	n, finite := record.SplitNumber(text)
	if !finite {
		return 0, false
	}
	n.Exponent += scale
	return n.Int()
}

package parquet

import (
	"encoding/binary"
	"math/big"
	"math/bits"
	"strconv"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// int128 is a decimal without its point, in two's complement.
type int128 struct{ high, low uint64 }

func (n int128) negated() int128 {
	low, borrow := bits.Sub64(0, n.low, 0)
	return int128{-n.high - borrow, low}
}

func (n int128) shifted(digit byte) int128 {
	high, low := bits.Mul64(n.low, 10)
	low, carry := bits.Add64(low, uint64(digit), 0)
	return int128{n.high*10 + high + carry, low}
}

// appendMagnitude appends the digits without a sign.
func (n int128) appendMagnitude(dst []byte) []byte {
	if int64(n.high) < 0 {
		n = n.negated()
	}
	if n.high == 0 {
		return strconv.AppendUint(dst, n.low, 10)
	}
	upper, lower := bits.Div64(n.high, n.low, 1e19)
	dst = strconv.AppendUint(dst, upper, 10)
	for unit := uint64(1e18); unit > 0; unit /= 10 {
		dst = append(dst, byte('0'+lower/unit%10))
	}
	return dst
}

// unscaled returns text × 10^scale, and false if the field does not hold it exactly.
func unscaled(text []byte, field *record.Field) (n int128, ok bool) {
	number, ok := record.SplitNumber(text)
	whole := number.WholeDigits()
	if !ok || whole > field.Precision-field.Scale || number.Scale() > field.Scale {
		return n, false
	}
	for power := whole - 1; power >= -field.Scale; power-- {
		n = n.shifted(number.Digit(power))
	}
	if number.Negative {
		n = n.negated()
	}
	return n, true
}

// decimalConverter reads little-endian integers, or big-endian arrays of any length.
func decimalConverter(field record.Field, integer bool) converter {
	var digits []byte
	return func(into *record.Column, stored []byte) *fault.Error {
		var negative bool
		switch {
		case integer:
			value := signed(stored)
			negative, digits = value < 0, int128{uint64(value >> 63), uint64(value)}.appendMagnitude(digits[:0])
		case len(stored) == 0 || len(stored) > maxDecimalDigits:
			return damaged("a decimal has %d bytes", len(stored))
		default:
			negative, digits = stored[0] >= 0x80, appendArrayMagnitude(digits[:0], stored)
		}
		if len(digits) > field.Precision {
			return damaged("a decimal has %d digits in a column of %d", len(digits), field.Precision)
		}
		into.AppendBuilt(appendScaled(into.Data, negative, digits, field.Scale))
		return nil
	}
}

func appendArrayMagnitude(dst, stored []byte) []byte {
	var wide [16]byte
	if len(stored) > len(wide) {
		value := new(big.Int).SetBytes(stored)
		if stored[0] >= 0x80 {
			value.Sub(new(big.Int).Lsh(big.NewInt(1), 8*uint(len(stored))), value)
		}
		return value.Append(dst, 10)
	}
	start := len(wide) - len(stored)
	for i := range start {
		wide[i] = byte(int8(stored[0]) >> 7)
	}
	copy(wide[start:], stored)
	return int128{binary.BigEndian.Uint64(wide[:]), binary.BigEndian.Uint64(wide[8:])}.appendMagnitude(dst)
}

func appendScaled(dst []byte, negative bool, digits []byte, scale int) []byte {
	if negative {
		dst = append(dst, '-')
	}
	whole := len(digits) - scale
	if whole > 0 {
		dst, digits = append(dst, digits[:whole]...), digits[whole:]
	} else {
		dst = append(dst, '0')
	}
	if scale > 0 {
		dst = append(dst, '.')
	}
	for ; whole < 0; whole++ {
		dst = append(dst, '0')
	}
	return append(dst, digits...)
}

package connect

import (
	"encoding/binary"
	"math/big"
	"strconv"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// appendDecimal takes the unscaled number in two's complement, with its highest byte first.
func appendDecimal(c *record.Column, unscaled []byte, scale int64) *fault.Error {
	const mostBytes = 64 << 10
	if len(unscaled) == 0 || len(unscaled) > mostBytes || max(scale, -scale) > record.MaxExponent {
		return fault.New(fault.DataMismatch, "%d bytes with the scale %d are no decimal that can be read", len(unscaled), scale)
	}
	whole := new(big.Int).SetBytes(unscaled)
	if unscaled[0] >= 0x80 {
		whole.Sub(whole, new(big.Int).Lsh(big.NewInt(1), uint(8*len(unscaled))))
	}
	number, _ := record.SplitNumber(strconv.AppendInt(append(whole.Append(nil, 10), 'e'), -scale, 10)) // the exponent is in range
	c.AppendBuilt(number.AppendPlain(c.Data))
	return nil
}

func appendVariableDecimal(c *record.Column, t *Type, parts map[string]any) *fault.Error {
	part := func(name string) (value any) {
		if member := t.member(name); member != nil {
			_, value = member.branch(parts[name])
		}
		return value
	}
	unscaled, _ := part("value").([]byte)
	switch scale := part("scale").(type) {
	case int32:
		return appendDecimal(c, unscaled, int64(scale))
	case int64:
		return appendDecimal(c, unscaled, scale)
	}
	return fault.New(fault.DataMismatch, "a VariableScaleDecimal has no scale")
}

// appendBigDecimal takes Avro's bytes for the unscaled number, and then its int for the scale.
func appendBigDecimal(c *record.Column, value []byte) *fault.Error {
	if length, n := binary.Varint(value); n > 0 && length >= 0 && length < int64(len(value)-n) {
		if scale, size := binary.Varint(value[n+int(length):]); size > 0 {
			return appendDecimal(c, value[n:n+int(length)], scale)
		}
	}
	return fault.New(fault.DataMalformed, "a big-decimal is cut short")
}

// unscaled is the way back, if the type holds the literal exactly.
func (t *Type) unscaled(literal []byte) ([]byte, bool) {
	number, finite := record.SplitNumber(literal)
	if !finite || number.WholeDigits() > t.Precision-t.Scale {
		return nil, false
	}
	for power := -t.Scale - 1; power >= -number.Scale(); power-- {
		if number.Digit(power) != 0 {
			return nil, false
		}
	}
	digits := []byte{'0'}
	for power := number.WholeDigits() - 1; power >= -t.Scale; power-- {
		digits = append(digits, '0'+number.Digit(power))
	}
	whole, _ := new(big.Int).SetString(string(digits), 10)
	negative := number.Negative && whole.Sign() != 0
	if negative {
		whole.Sub(whole, big.NewInt(1)) // -n is the complement of n-1
	}
	bytes := whole.FillBytes(make([]byte, whole.BitLen()/8+1))
	for i := 0; negative && i < len(bytes); i++ {
		bytes[i] = ^bytes[i]
	}
	return bytes, true
}

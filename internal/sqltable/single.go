package sqltable

import (
	"math"
	"strconv"
)

// AsWritten widens a real to the double that is spelt the same: 0.1, not 0.10000000149011612.
func AsWritten(single float32) float64 {
	var buffer [32]byte
	double, _ := strconv.ParseFloat(string(strconv.AppendFloat(buffer[:0], float64(single), 'e', -1, 32)), 64) // its own spelling
	return double
}

// AsReal is the reverse of AsWritten. It reports whether the real is the same number.
func AsReal(double float64) (float32, bool) {
	if single := float32(double); float64(single) == double || math.IsNaN(double) {
		return single, true
	}
	// Rounding the spelling, not the double, avoids rounding twice.
	var buffer [32]byte
	single, err := strconv.ParseFloat(string(strconv.AppendFloat(buffer[:0], double, 'e', -1, 64)), 32)
	return float32(single), err == nil && AsWritten(float32(single)) == double
}

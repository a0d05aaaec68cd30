package csv

import (
	"encoding/binary"
	"math/bits"
)

// These look at eight bytes at once.

const eachByte = 0x0101010101010101

func wordAt(data []byte, at int) uint64 { return binary.LittleEndian.Uint64(data[at : at+8]) }

// paddedWordAt has zeros for what is past the end.
func paddedWordAt(data []byte, at int) uint64 {
	if at+8 <= len(data) {
		return wordAt(data, at)
	}
	var tail [8]byte
	copy(tail[:], data[at:])
	return binary.LittleEndian.Uint64(tail[:])
}

// bytesEqual has 1 in each byte that equals b, and 0 in the others.
func bytesEqual(word uint64, b byte) uint64 {
	const low = 0x7f * eachByte
	word ^= uint64(b) * eachByte
	return ^(word&low + low | word) >> 7 & eachByte
}

// mayEnd marks the first byte that is the delimiter or a control character up to CR. Later marks mean nothing.
func mayEnd(word, delimiters uint64) uint64 {
	other := word ^ delimiters
	return ((other-eachByte)&^other | (word-('\r'+1)*eachByte)&^word) & (0x80 * eachByte)
}

func firstByte(marks uint64) int { return bits.TrailingZeros64(marks) / 8 }

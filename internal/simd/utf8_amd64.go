//go:build !purego

package simd

import "unicode/utf8"

// The method is Keiser and Lemire's: three nibbles of each pair of bytes select the ways in which that pair could be wrong.

// lookBack is how many bytes before one are needed to judge it.
const lookBack = 3

func validUTF8(text []byte) bool {
	const block = 32
	if !useAVX2 || len(text) < lookBack+block {
		return utf8.Valid(text)
	}
	// The zeros around the text are ASCII, which no character may run into.
	var head, tail [lookBack + block]byte
	copy(head[lookBack:], text)
	copy(tail[:], text[len(text)-block:])
	for _, part := range [...][]byte{head[:], text, text[len(text)-len(tail):], tail[:]} {
		if !followsAVX2(part, &wrongPairs) {
			return false
		}
	}
	return true
}

// followsAVX2 judges the whole blocks of text after its first lookBack bytes.
//
//go:noescape
func followsAVX2(text []byte, table *[3][16]byte) bool

// wrongPairs is indexed by the high and the low nibble of a byte and the high one of the next. Each has a bit for each kind of wrong pair.
var wrongPairs = func() (table [3][16]byte) {
	const ascii, continuing, leading, every = 0x00ff, 0x0f00, 0xf000, 0xffff
	for kind, nibbles := range [8][3]uint16{
		{leading, every, ascii | leading}, // a character ends too soon
		{ascii, every, continuing},        // one has no start
		{1 << 0xc, 0b11, continuing},      // two bytes for what needs one
		{1 << 0xe, 1, 0b11 << 0x8},        // three for what needs two
		{1 << 0xe, 1 << 0xd, 0b11 << 0xa}, // a surrogate
		{1 << 0xf, 0xffe1, 1 << 0x8},      // four for what needs three, or past U+10FFFF
		{1 << 0xf, 0xfff0, 0b111 << 0x9},  // past U+10FFFF
		{continuing, every, continuing},   // right exactly where a long character needs it
	} {
		for i, set := range nibbles {
			for nibble := range 16 {
				table[i][nibble] |= byte(set>>nibble&1) << kind
			}
		}
	}
	return table
}()

// Package simd holds the loops of the text formats that look at every byte.
// Each has a form in AVX2. Other processors, and the purego build tag, get one in Go or are told that there is no fast way.
package simd

import (
	"encoding/binary"
	"math/bits"
)

// BlockBytes is how many bytes one Marks describes.
const BlockBytes = 64

// Marks has a bit for each byte of a block, the lowest for the first.
type Marks struct {
	Quotes uint64
	// Ends marks the delimiter, CR and LF.
	Ends      uint64
	LineFeeds uint64
}

// Mark describes the first len(marks) blocks of data, which must be whole.
func Mark(marks []Marks, data []byte, delimiter byte) {
	mark(marks, data[:len(marks)*BlockBytes], delimiter)
}

func markWords(marks []Marks, data []byte, delimiter byte) {
	for i := range marks {
		var m Marks
		block := (*[BlockBytes]byte)(data[i*BlockBytes:])
		for at := 0; at < BlockBytes; at += 8 {
			word := binary.LittleEndian.Uint64(block[at:])
			lineFeeds := bytesEqual(word, '\n')
			m.Quotes |= gather(bytesEqual(word, '"')) << at
			m.Ends |= gather(lineFeeds|bytesEqual(word, '\r')|bytesEqual(word, delimiter)) << at
			m.LineFeeds |= gather(lineFeeds) << at
		}
		marks[i] = m
	}
}

const eachByte = 0x0101010101010101

// bytesEqual has the top bit set in each byte that equals b, and no other bit.
func bytesEqual(word uint64, b byte) uint64 {
	const low = 0x7f * eachByte
	word ^= uint64(b) * eachByte
	return ^(word&low + low | word | low)
}

// gather packs the top bits of a word's bytes into one byte.
func gather(tops uint64) uint64 { return tops * 0x0002040810204081 >> 56 }

// Undouble drops the second quote of each pair, in place, and returns the length that is left.
func Undouble(text []byte) int {
	read, write, second := undoubleStart(text)
	// No branch here depends on the text.
	for _, b := range text[read:] {
		text[write] = b
		isQuote := int(quoteFlags[b])
		write += 1 - isQuote&second
		second ^= isQuote
	}
	return write
}

var quoteFlags = [256]uint8{'"': 1}

// AppendEscaped appends text with a backslash before each quote and backslash. It may read text up to its capacity.
// It reports false, having appended nothing, if text has a control character or there is no fast way.
func AppendEscaped(dst, text []byte) ([]byte, bool) { return appendEscaped(dst, text) }

// AppendUnescaped appends the inside of a valid JSON string without the backslashes before its quotes. It may read text up to its capacity.
// It reports false, having appended nothing, if text has another escape or there is no fast way.
func AppendUnescaped(dst, text []byte) ([]byte, bool) { return appendUnescaped(dst, text) }

// AppendDoubled appends text with each quote twice, and says whether it has a quote, a line end or the delimiter. It may read text up to its capacity.
// It reports false, having appended nothing, if there is no fast way.
func AppendDoubled(dst, text []byte, delimiter byte) (_ []byte, special, ok bool) {
	return appendDoubled(dst, text, delimiter)
}

// SkipString returns how much of text, which starts inside a JSON string and not inside an escape, is surely valid and before the closing quote.
// It does not stop inside an escape either.
func SkipString(text []byte) int { return skipString(text) }

func skipStringWords(text []byte) (at int) {
	for ; at+8 <= len(text); at += 8 {
		word := binary.LittleEndian.Uint64(text[at:])
		if stops := bytesEqual(word, '"') | bytesEqual(word, '\\') | bytesEqual(word&(0xe0*eachByte), 0); stops != 0 {
			return at + bits.TrailingZeros64(stops)/8
		}
	}
	return at
}

// ValidUTF8 is utf8.Valid.
func ValidUTF8(text []byte) bool { return validUTF8(text) }

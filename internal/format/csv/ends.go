package csv

import (
	"math/bits"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/simd"
)

// windowBlocks keeps the offsets in a core's first cache, however long a row is.
const windowBlocks = 32

// endFinder lists where cells end: at each delimiter, CR and LF outside quotes, and at the end of the data.
// It works on blocks of 64 bytes, with one bit for each byte.
type endFinder struct {
	// found holds the offsets for one window of the data, and searched is where the next window starts.
	found    [windowBlocks * simd.BlockBytes]uint32
	searched int
	// These describe the byte before searched: inside has all bits set or none, the others only the lowest.
	inside, wasText, wasClosing uint64
	// These are not 0 once some quoted cell has had a doubled quote, or a line feed.
	doubled, multiline uint64
	// broken is the fault of the cell after the last one found.
	broken *fault.Error
}

// next returns the ends in the next window, if it has any. They are valid until the next call.
func (f *endFinder) next(data []byte, s *syntax) ([]uint32, *fault.Error) {
	if f.broken != nil {
		return nil, f.broken
	}
	return f.found[:f.search(data, s)], nil
}

func (f *endFinder) search(data []byte, s *syntax) (count int) {
	var window [windowBlocks]simd.Marks
	rest := data[f.searched:]
	marks := window[:min(len(rest)/simd.BlockBytes, windowBlocks)]
	simd.Mark(marks, rest, s.delimiter)
	if len(marks) == 0 {
		marks = append(marks, markLast(rest, s.delimiter))
	}
	for _, m := range marks {
		// inside covers a quoted cell from its opening quote up to its closing one. A doubled quote closes and opens.
		quotes, text := m.Quotes, ^(m.Quotes | m.Ends)
		inside, afterText := oddSoFar(quotes)^f.inside, text<<1|f.wasText
		for quotes&inside&afterText != 0 {
			place := bits.TrailingZeros64(quotes & inside & afterText)
			if bit := uint64(1) << place; s.followsSpacedDelimiter(data, f.searched+place) {
				afterText &^= bit
			} else {
				// A quote within an unquoted cell is only text.
				quotes, inside, text, afterText = quotes&^bit, inside^-bit, text|bit, afterText|bit<<1
			}
		}
		closing := quotes &^ inside
		ends, afterClosing := m.Ends&^inside, closing<<1|f.wasClosing
		f.inside, f.wasText, f.wasClosing = -(inside >> 63), text>>63, closing>>63
		f.doubled |= afterClosing & quotes
		f.multiline |= m.LineFeeds & inside
		if stray := afterClosing & text; stray != 0 {
			f.broken = fault.New(fault.DataMalformed, "the quoted cell that starts here has text after its closing quote").
				Suggest(`Write a quote inside a quoted cell twice (""), and check that the cell's own closing quote is there.`)
			return f.list(count, ends&(stray&-stray-1))
		}
		count = f.list(count, ends)
		f.searched += simd.BlockBytes
	}
	if f.searched > len(data) && f.inside != 0 {
		f.broken = fault.New(fault.DataMalformed, "the quote that opens this cell is never closed").
			Suggest("Add the closing quote, or check that the file is complete.")
	}
	return count
}

// list adds a block's ends to the count that found has. Storing four at a time, wanted or not, saves branches.
func (f *endFinder) list(count int, ends uint64) int {
	total, base := count+bits.OnesCount64(ends), uint32(f.searched)
	for ; count < total; count += 4 {
		four := (*[4]uint32)(f.found[count:])
		four[0], ends = base+lowest(ends), ends&(ends-1)
		four[1], ends = base+lowest(ends), ends&(ends-1)
		four[2], ends = base+lowest(ends), ends&(ends-1)
		four[3], ends = base+lowest(ends), ends&(ends-1)
	}
	return total
}

// lowest is bits.TrailingZeros64, which compiles to an instruction that is slow on AMD processors.
func lowest(set uint64) uint32 { return uint32(bits.OnesCount64(^set & (set - 1))) }

// markLast marks what is left after the whole blocks, and an end just past it.
func markLast(rest []byte, delimiter byte) simd.Marks {
	var block [simd.BlockBytes]byte
	var marks [1]simd.Marks
	copy(block[:], rest)
	simd.Mark(marks[:], block[:], delimiter)
	end := uint64(1) << len(rest)
	marks[0].Ends = marks[0].Ends&(end-1) | end
	return marks[0]
}

// oddSoFar sets each bit that has an odd number of set bits at or below it.
func oddSoFar(set uint64) uint64 {
	set ^= set << 1
	set ^= set << 2
	set ^= set << 4
	set ^= set << 8
	set ^= set << 16
	return set ^ set<<32
}

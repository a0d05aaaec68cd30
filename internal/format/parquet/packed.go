package parquet

import "encoding/binary"

// unpack returns the number of width bits that starts at a bit of data, least significant bit first.
func unpack(data []byte, bit uint64, width uint) (uint64, bool) {
	if bit+uint64(width) > 8*uint64(len(data)) {
		return 0, false
	}
	data, shift := data[bit/8:], uint(bit%8)
	word := littleEndian(data) >> shift
	if shift+width > 64 {
		word |= uint64(data[8]) << (64 - shift)
	}
	return word & (1<<width - 1), true
}

// littleEndian reads up to eight bytes.
func littleEndian(data []byte) (word uint64) {
	if len(data) >= 8 {
		return binary.LittleEndian.Uint64(data)
	}
	for i, b := range data {
		word |= uint64(b) << (8 * i)
	}
	return word
}

// hybrid reads the RLE encoding, whose runs either repeat one number or pack several.
type hybrid struct {
	data  []byte
	width uint

	left     uint64
	repeated uint32
	packed   []byte // nil in a run that repeats
	bit      uint64
}

func (h *hybrid) next() (uint32, bool) {
	for h.left == 0 {
		if !h.startRun() {
			return 0, false
		}
	}
	h.left--
	if h.packed == nil {
		return h.repeated, true
	}
	number, ok := unpack(h.packed, h.bit, h.width)
	h.bit += uint64(h.width)
	return uint32(number), ok
}

func (h *hybrid) startRun() bool {
	header, n := binary.Uvarint(h.data)
	if n <= 0 || header >= 1<<32 || h.width > 32 {
		return false
	}
	count, rest := header>>1, h.data[n:]
	if header&1 == 1 {
		// The padding of the last run may be missing.
		size := min(count*uint64(h.width), uint64(len(rest)))
		h.left, h.packed, h.bit, h.data = 8*count, rest[:size], 0, rest[size:]
		return true
	}
	number, rest, ok := cut(rest, int64(h.width+7)/8)
	h.left, h.packed, h.repeated, h.data = count, nil, uint32(littleEndian(number)), rest
	return ok
}

// deltas reads the DELTA_BINARY_PACKED encoding: a first number, then blocks of
// differences, each cut into miniblocks that have a width of their own.
type deltas struct {
	data                     []byte
	miniblocks, perMiniblock int64
	left                     uint64
	started                  bool
	last, least              int64

	widths    []byte // of the block's remaining miniblocks
	packed    []byte
	width     uint
	bit       uint64
	remaining int64 // in the miniblock
}

// newDeltas returns a reader without numbers if the header is invalid.
func newDeltas(data []byte) deltas {
	var header [3]uint64
	for i := range header {
		number, n := binary.Uvarint(data)
		if n <= 0 || number >= 1<<31 {
			return deltas{}
		}
		header[i], data = number, data[n:]
	}
	perBlock, miniblocks, count := header[0], header[1], header[2]
	first, n := binary.Varint(data)
	if n <= 0 || miniblocks == 0 || perBlock == 0 || perBlock%(8*miniblocks) != 0 {
		return deltas{}
	}
	return deltas{data: data[n:], miniblocks: int64(miniblocks), perMiniblock: int64(perBlock / miniblocks), left: count, last: first}
}

func (d *deltas) number() (int64, bool) {
	if d.left == 0 {
		return 0, false
	}
	d.left--
	if !d.started {
		d.started = true
		return d.last, true
	}
	if d.remaining == 0 && !d.startMiniblock() {
		return 0, false
	}
	difference, ok := unpack(d.packed, d.bit, d.width)
	d.bit, d.remaining = d.bit+uint64(d.width), d.remaining-1
	d.last += d.least + int64(difference)
	return d.last, ok
}

func (d *deltas) startMiniblock() (ok bool) {
	if len(d.widths) == 0 {
		least, n := binary.Varint(d.data)
		if n <= 0 {
			return false
		}
		if d.widths, d.data, ok = cut(d.data[n:], d.miniblocks); !ok {
			return false
		}
		d.least = least
	}
	d.width, d.widths = uint(d.widths[0]), d.widths[1:]
	size := min(d.perMiniblock/8*int64(d.width), int64(len(d.data)))
	d.packed, d.data, d.bit, d.remaining = d.data[:size], d.data[size:], 0, d.perMiniblock
	return d.width <= 64
}

// after returns the bytes that follow the last number of an unread reader.
func (d *deltas) after() []byte {
	skipper := *d
	for left := int64(d.left) - 1; left > 0; left -= d.perMiniblock {
		if !skipper.startMiniblock() {
			return nil
		}
	}
	return skipper.data
}

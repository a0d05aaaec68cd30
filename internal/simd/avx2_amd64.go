//go:build !purego

package simd

import "golang.org/x/sys/cpu"

var useAVX2 = cpu.X86.HasAVX2 && cpu.X86.HasBMI2 && cpu.X86.HasPOPCNT

func mark(marks []Marks, data []byte, delimiter byte) {
	if useAVX2 {
		markAVX2(marks, data, delimiter)
	} else {
		markWords(marks, data, delimiter)
	}
}

//go:noescape
func markAVX2(marks []Marks, data []byte, delimiter byte)

// undoubleStart does the whole words of text. second is 1 if they end in the middle of a pair.
func undoubleStart(text []byte) (read, write, second int) {
	if !useAVX2 || len(text) < 8 {
		return 0, 0, 0
	}
	write, second = undoubleAVX2(text, &undoublings)
	return len(text) &^ 7, write, second
}

//go:noescape
func undoubleAVX2(text []byte, table *[512]undoubling) (write, second int)

// undoubling lists the bytes of a word that stay.
type undoubling struct {
	places [8]byte
	count  int
}

// undoublings is indexed by a bit for each quote of a word, and a ninth for starting in the middle of a pair.
var undoublings = func() (table [512]undoubling) {
	for index := range table {
		u, second := &table[index], index>>8
		for place := range 8 {
			isQuote := index >> place & 1
			if isQuote&second == 0 {
				u.places[u.count] = byte(place)
				u.count++
			}
			second ^= isQuote
		}
	}
	return table
}()

// hasRoom says that the last word can be read and written whole.
func hasRoom(dst, text []byte, most int) bool {
	return useAVX2 && cap(text)-len(text) >= 8 && cap(dst)-len(dst) >= most+16
}

func appendEscaped(dst, text []byte) ([]byte, bool) {
	if !hasRoom(dst, text, 2*len(text)) {
		return dst, false
	}
	length, ok := escapeAVX2(dst, text, &escapings)
	return dst[:length], ok
}

//go:noescape
func escapeAVX2(dst, text []byte, table *[256][16]byte) (length int, ok bool)

// escapings is indexed by a bit for each byte of a word that needs an escape before it.
// It lists the places of the bytes to write, where place 8 holds the escape.
var escapings = func() (table [256][16]byte) {
	for index := range table {
		places := table[index][:0]
		for place := range byte(8) {
			if index>>place&1 != 0 {
				places = append(places, 8)
			}
			places = append(places, place)
		}
	}
	return table
}()

func appendDoubled(dst, text []byte, delimiter byte) (_ []byte, special, ok bool) {
	if !hasRoom(dst, text, 2*len(text)) {
		return dst, false, false
	}
	length, special := doubleAVX2(dst, text, &escapings, delimiter)
	return dst[:length], special, true
}

//go:noescape
func doubleAVX2(dst, text []byte, table *[256][16]byte, delimiter byte) (length int, special bool)

func appendUnescaped(dst, text []byte) ([]byte, bool) {
	if !hasRoom(dst, text, len(text)) {
		return dst, false
	}
	length, ok := unescapeAVX2(dst, text, &droppings)
	return dst[:length], ok
}

//go:noescape
func unescapeAVX2(dst, text []byte, table *[256 + 1][8]byte) (length int, ok bool)

// droppings is indexed by a bit for each byte of a word that goes, and lists the places of the others. Sixteen bytes are read at a time.
var droppings = func() (table [256 + 1][8]byte) {
	for index := range table {
		places := table[index][:0]
		for place := range byte(8) {
			if index>>place&1 == 0 {
				places = append(places, place)
			}
		}
	}
	return table
}()

func skipString(text []byte) int {
	if !useAVX2 {
		return skipStringWords(text)
	}
	return skipStringAVX2(text)
}

//go:noescape
func skipStringAVX2(text []byte) int

package verify

import (
	"encoding/binary"
	"strings"

	"github.com/penstock-io/penstock/record"
)

// origin is the read that an entry comes from. The source's and the sink's alternate, the source's first.
type origin uint8

const (
	inSource origin = iota
	inSink
	// pending is what a run would send next.
	pending origin = 255
)

// rank is what entries are sorted by. Those of one rank stay in the order in which they were added.
type rank struct {
	key [2]uint64
	// version brings equal rows of a key together. It is 0 where their order matters instead.
	version uint64
}

func (a *rank) before(b *rank) bool {
	switch {
	case a.key[0] != b.key[0]:
		return a.key[0] < b.key[0]
	case a.key[1] != b.key[1]:
		return a.key[1] < b.key[1]
	}
	return a.version < b.version
}

// entry is what is kept of a row in a part that differs. It starts with its rank, its digest, its number in
// its read, its origin, whether it is a delete, and a count of cells. Their digests follow, and then the cells to show of it.
type entry []byte

const (
	digestAt = 24
	numberAt = 32
	originAt = 40
	deleteAt = 41
	countAt  = 42
	cellsAt  = 46
)

var order = binary.LittleEndian

func startEntry(dst entry, r rank, digest uint64, number int64, from origin, cells int) entry {
	for _, word := range [...]uint64{r.key[0], r.key[1], r.version, digest, uint64(number)} {
		dst = order.AppendUint64(dst, word)
	}
	return order.AppendUint32(append(dst, byte(from), 0), uint32(cells))
}

func (e entry) rank() rank {
	return rank{[2]uint64{order.Uint64(e), order.Uint64(e[8:])}, order.Uint64(e[16:])}
}

func (e entry) digest() uint64 { return order.Uint64(e[digestAt:]) }
func (e entry) number() uint64 { return order.Uint64(e[numberAt:]) }
func (e entry) origin() origin { return origin(e[originAt]) }
func (e entry) deletes() bool  { return e[deleteAt] != 0 }
func (e entry) cells() int     { return int(order.Uint32(e[countAt:])) }

func (e entry) cell(place int) uint64 {
	if place >= e.cells() {
		return absent
	}
	return order.Uint64(e[cellsAt+8*place:])
}

// inherit fills the absent cells from an earlier row, as an upsert leaves them.
func (e entry) inherit(earlier entry) {
	for place := range e.cells() {
		if e.cell(place) == absent {
			order.PutUint64(e[cellsAt+8*place:], earlier.cell(place))
		}
	}
}

const (
	// longestShown is far more than a result shows, so that a secret is still whole when it is redacted.
	longestShown = 16 << 10
	nullShown    = 0xFF
	shownHeader  = 7
)

// show adds a cell to show: its column's place, its type, and its text with its length.
func (e entry) show(place int, c *record.Column, row int) entry {
	start := len(e)
	e = append(order.AppendUint16(e, uint16(place)), nullShown, 0, 0, 0, 0)
	if c.IsNull(row) {
		return e
	}
	e[start+2] = byte(c.Type)
	if e = c.AppendText(e, row); len(e) > start+shownHeader+longestShown {
		e, e[start+2] = e[:start+shownHeader+longestShown], byte(record.String)
	}
	order.PutUint32(e[start+3:], uint32(len(e)-start-shownHeader))
	return e
}

// shown returns those cells as a batch of one row.
func (e entry) shown(known []*column) (*record.Batch, error) {
	var fields []record.Field
	var columns []record.Column
	for rest := e[cellsAt+8*e.cells():]; len(rest) > 0; {
		end := shownHeader + int(order.Uint32(rest[3:]))
		var cell record.Column
		if text := strings.ToValidUTF8(string(rest[shownHeader:end]), ""); rest[2] == nullShown {
			cell.AppendNull()
		} else if cell.Type = record.Type(rest[2]); cell.AppendParsed([]byte(text)) != nil {
			cell.Type = record.String
			cell.AppendString(text)
		}
		fields, columns = append(fields, record.Field{Name: known[order.Uint16(rest)].name, Type: cell.Type}), append(columns, cell)
		rest = rest[end:]
	}
	schema, err := record.NewSchema(fields)
	return &record.Batch{Schema: schema, Columns: columns, Rows: 1}, err
}

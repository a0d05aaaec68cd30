package verify

import (
	"math/rand/v2"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/record"
)

// column is one that the source has.
type column struct {
	name string
	// place is its position among an entry's cells.
	place int
	as    meaning
	salt  uint64
	// defaulted says that the sink fills its absent cells, and sparse that it has had one.
	defaulted, sparse bool
	// inSink says that the sink has it, and coming that rows which have it are still on their way there.
	inSink, coming bool
	// skipped takes it out of the comparison.
	skipped bool
}

// columns is what is known of both ends' columns. The source's rows decide it, so they are read first.
type columns struct {
	target connector.Target
	list   []*column
	byName map[string]*column
	// key is decided by the first batch that has rows.
	key               []*column
	keyDecided        bool
	leftOut, sinkOnly []string
	// uniqueInSink says that the sink cannot have a key twice, and distinct that the source tells apart the rows that share one.
	uniqueInSink, distinct bool
}

// learn takes in the columns of a batch of the source's.
func (c *columns) learn(expected connector.Expected) {
	for i, field := range expected.Schema.Fields {
		known := c.byName[field.Name]
		if known == nil {
			known = &column{name: field.Name, place: len(c.list), salt: rand.Uint64()}
			c.list, c.byName[field.Name] = append(c.list, known), known
		}
		var kept connector.Kept
		if expected.Kept != nil {
			kept = expected.Kept[i]
		}
		if known.as == undecided && !field.Untyped && (expected.Rows > 0 || kept.Type != record.String) {
			known.as = c.meaningFor(field.Type, kept.Type)
		}
		known.defaulted, known.sparse = kept.Defaulted, known.sparse || len(expected.Columns[i].Absent) > 0
	}
	if !c.keyDecided {
		c.key, c.keyDecided, c.distinct = nil, expected.Rows > 0, expected.Distinct
		for _, name := range expected.Schema.Key {
			c.key = append(c.key, c.byName[name])
		}
	}
	c.leftOut = union(c.leftOut, expected.LeftOut...)
}

// meaningFor lets the sink's type decide, unless that is text, which may spell the source's.
func (c *columns) meaningFor(given, kept record.Type) meaning {
	switch {
	case kept == record.Bytes:
		return asBytes
	case kept != record.String:
		return meaningOf(kept)
	case c.target.Objects && meaningOf(given) != asMoment:
		return asMember
	}
	return meaningOf(given)
}

// see takes in the columns of a batch of the sink's.
func (c *columns) see(schema *record.Schema) {
	c.uniqueInSink = len(schema.Key) > 0 && !slices.ContainsFunc(schema.Key, func(name string) bool { return !slices.Contains(c.key, c.byName[name]) })
	for _, field := range schema.Fields {
		if known := c.byName[field.Name]; known != nil {
			known.inSink = true
		} else {
			c.sinkOnly = union(c.sinkOnly, field.Name)
		}
	}
}

// lacked reports whether the sink should have the column, and does not.
func (c *columns) lacked(known *column) bool { return !known.inSink && !c.target.Objects }

// narrow skips the columns that would make rows differ and say nothing of them, and reports whether there were any.
func (c *columns) narrow() (narrowed bool) {
	if slices.ContainsFunc(c.key, c.lacked) {
		c.key = nil
	}
	for _, known := range c.list {
		// Without a key, nothing says which of the sink's rows got a default.
		unknowable := len(c.key) == 0 && known.defaulted && known.sparse
		if unknowable {
			c.leftOut = union(c.leftOut, known.name)
		}
		known.skipped = unknowable || c.lacked(known)
		narrowed = narrowed || known.skipped
	}
	return narrowed
}

func union(names []string, more ...string) []string {
	for _, name := range more {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// digested is a batch's digests.
type digested struct {
	// keys identifies each row: by its key, or else by all of it. rows covers all of it.
	keys, rows []uint64
	// cells holds a column's after another's, by place.
	cells []uint64
}

func (d *digested) of(known *column) []uint64 {
	return d.cells[known.place*len(d.rows):][:len(d.rows)]
}

func zeroed(buffer []uint64, length int) []uint64 {
	buffer = slices.Grow(buffer[:0], length)[:length]
	clear(buffer)
	return buffer
}

// add gives each row the share of its cell. A sum does not depend on the columns' order, nor on those without a value.
func (c *column) add(sums, cells []uint64) {
	for row, cell := range cells {
		if cell > absent {
			sums[row] += mix(cell + c.salt)
		}
	}
}

// digest reuses into's memory. A column that the batch lacks is absent.
func (c *columns) digest(with *digester, batch *record.Batch, into *digested) {
	into.keys, into.rows, into.cells = zeroed(into.keys, batch.Rows), zeroed(into.rows, batch.Rows), zeroed(into.cells, batch.Rows*len(c.list))
	for _, known := range c.list {
		switch i, cells := batch.Schema.Index(known.name), into.of(known); {
		case known.skipped:
		case i >= 0:
			with.column(cells, &batch.Columns[i], known.as)
			known.add(into.rows, cells)
		default:
			for row := range cells {
				cells[row] = absent
			}
		}
	}
	for _, known := range c.key {
		known.add(into.keys, into.of(known))
	}
	for row, sum := range into.rows {
		// Without this, two rows could swap a value and leave their sum as it was.
		if into.rows[row] = mix(sum + with.salts[objectKind]); len(c.key) == 0 {
			into.keys[row] = into.rows[row]
		}
	}
}

// checkKeys digests the keys once more. Among billions of rows, two would share a single digest.
func (c *columns) checkKeys(with *digester, batch *record.Batch) []uint64 {
	sums, cells := make([]uint64, batch.Rows), make([]uint64, batch.Rows)
	for _, known := range c.key {
		if i := batch.Schema.Index(known.name); i >= 0 {
			with.column(cells, &batch.Columns[i], known.as)
			known.add(sums, cells)
		}
	}
	return sums
}

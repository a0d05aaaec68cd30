package postgres

import (
	"hash/maphash"
	"slices"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// unique is a unique index on plain columns and on every row.
type unique struct {
	Columns    []string
	Deferrable bool
}

func (t *capturedTable) uniqueBy(key []string, deferrable bool) bool {
	return slices.ContainsFunc(t.Uniques, func(u unique) bool {
		return u.Deferrable == deferrable && !slices.ContainsFunc(u.Columns, func(column string) bool { return !slices.Contains(key, column) })
	})
}

// loose reports whether two rows may share the key, if only between one row's change and the next.
func (t *capturedTable) loose(key []string) bool { return len(key) > 0 && !t.uniqueBy(key, false) }

func collision(stream, position string) error {
	return fault.New(fault.SinkKey, "two rows of %s shared the sink's key in the transaction at %s, so the copy would lose one", stream, position).
		Suggest("Set key on the sink to columns that are unique at every moment, and run with resync.")
}

// mostArrivals keeps memory from growing with the size of a transaction.
const mostArrivals = 100_000

// arrivals remembers which row has last taken each key in the open transaction, both by their hashes.
type arrivals struct {
	// key and identity are the sink's key and the table's own, by position.
	key, identity []int
	hash          maphash.Hash
	transaction   string
	// recent replaces older when it is full.
	recent, older map[uint64]uint64
}

func newArrivals(schema *record.Schema, key []int) *arrivals {
	a := &arrivals{key: key}
	for _, column := range schema.Key {
		a.identity = append(a.identity, schema.Index(column))
	}
	return a
}

// collide takes a change, and reports whether its row leaves a key that another has taken, and so would remove that one.
func (a *arrivals) collide(transaction string, before, after []logCell) bool {
	if transaction != a.transaction {
		a.transaction, a.recent, a.older = transaction, map[uint64]uint64{}, nil
	}
	if len(before) > 0 {
		// An old tuple may lack the primary key if the replica identity is another index.
		if slices.ContainsFunc(a.identity, func(i int) bool { return before[i].kind != cellText }) {
			return false
		}
		key := a.sum(before, a.key)
		holder, taken := a.recent[key]
		if !taken {
			holder, taken = a.older[key]
		}
		stays := len(after) > 0 && a.sum(after, a.key) == key
		if taken && holder != a.sum(before, a.identity) {
			return !stays
		}
		if stays && !taken {
			return false
		}
		delete(a.recent, key)
		delete(a.older, key)
	}
	if len(after) > 0 && !slices.ContainsFunc(a.identity, func(i int) bool { return after[i].kind != cellText }) {
		if len(a.recent) >= mostArrivals {
			a.recent, a.older = map[uint64]uint64{}, a.recent
		}
		a.recent[a.sum(after, a.key)] = a.sum(after, a.identity)
	}
	return false
}

func (a *arrivals) sum(cells []logCell, columns []int) uint64 {
	a.hash.Reset()
	for _, i := range columns {
		// Writing to a hash cannot fail, and no text has a zero byte.
		_, _ = a.hash.Write(cells[i].text)
		_, _ = a.hash.Write([]byte{0, cells[i].kind})
	}
	return a.hash.Sum64()
}

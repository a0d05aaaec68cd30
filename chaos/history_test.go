//go:build linux

package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
)

// row is one version of a row, or a change to it. Its other values follow from its id and version.
type row struct {
	op          string
	id, version int
}

// cells is a row as a witness has read it.
type cells struct{ op, id, version, amount, note string }

var notes = []string{"plain", `a "quoted", word`, "two\nlines", `back\slash`, "it's", "crème €", "🌊", "tab\t", " spaced ", "NULL", strings.Repeat("long ", 60)}

func (r row) cells() cells {
	if r.op == "delete" {
		return cells{op: r.op, id: fmt.Sprint(r.id)}
	}
	cents := (r.id*31 + r.version*7) % 100_000
	return cells{r.op, fmt.Sprint(r.id), fmt.Sprint(r.version), fmt.Sprintf("%d.%02d", cents/100, cents%100), fmt.Sprint(notes[r.id%len(notes)], "#", r.id)}
}

// amountInSQL is the same amount, of a row that gets the version.
const amountInSQL = "((id * 31 + %d * 7) %% 100000) * 0.01"

// transaction always inserts, so the highest version in a copy tells how far it has come.
type transaction struct {
	version                    int
	inserted, updated, deleted []row
}

// history is all that has happened to one source.
type history struct {
	mu           sync.Mutex
	dice         *rand.Rand
	changing     bool
	transactions []transaction
	// live has the ids that were inserted and not deleted.
	live   []int
	lastID int
}

func (h *history) next(inserts int) transaction {
	h.mu.Lock()
	defer h.mu.Unlock()
	tx := transaction{version: len(h.transactions) + 1}
	if h.changing && len(h.live) > 0 {
		from := h.dice.IntN(len(h.live))
		touched := h.live[from:min(from+1+h.dice.IntN(inserts), len(h.live))]
		gone := len(touched) / 4
		for i, id := range touched {
			if i < gone {
				tx.deleted = append(tx.deleted, row{"delete", id, tx.version})
			} else {
				tx.updated = append(tx.updated, row{"update", id, tx.version})
			}
		}
		h.live = slices.Delete(h.live, from, from+gone)
	}
	for range inserts {
		h.lastID++
		h.live, tx.inserted = append(h.live, h.lastID), append(tx.inserted, row{"insert", h.lastID, tx.version})
	}
	h.transactions = append(h.transactions, tx)
	return tx
}

func (h *history) version() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.transactions)
}

// changes are those after one version, up to another.
func (h *history) changes(after, upTo int) (rows []row) {
	h.mu.Lock()
	defer h.mu.Unlock()
	upTo = min(upTo, len(h.transactions))
	for _, tx := range h.transactions[min(after, upTo):upTo] {
		rows = append(append(append(rows, tx.inserted...), tx.updated...), tx.deleted...)
	}
	return rows
}

// table is what the source held at a version, with op on each row.
func (h *history) table(version int, op string) (rows []row) {
	versions := map[int]int{}
	for _, change := range h.changes(0, version) {
		if versions[change.id] = change.version; change.op == "delete" {
			delete(versions, change.id)
		}
	}
	for id, version := range versions {
		rows = append(rows, row{op, id, version})
	}
	return rows
}

// Package verify compares a source's rows with a sink's, in bounded memory.
//
// A first read of both ends sums the rows' digests into parts, by key. Only if some parts differ are both read
// again, for the rows of those parts, which are sorted by key and judged.
package verify

import (
	"context"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/record"
)

// Rule says what a sink should hold for the source's rows.
type Rule uint8

// The rules.
const (
	// Every row is there as often as the source has it.
	Every Rule = iota
	// Last row of each key is there, once.
	Last
	// Versions is Every, but earlier versions of a key's row may be there too.
	Versions
	// None of the keys is there.
	None
)

// Rows reads one end. It calls emit from one goroutine at a time.
type Rows func(ctx context.Context, emit func(*record.Batch) error) error

// Ends is what is compared.
type Ends struct {
	Target       connector.Target
	Rule         Rule
	Source, Sink Rows
	// Expect is the target's.
	Expect func(context.Context, *record.Batch) (connector.Expected, error)
}

const (
	parts     = 1 << 16
	runBudget = 8 << 20
)

// part is the rows whose keys' digests end alike.
type part struct {
	rows [2]int64
	// sum is the source's digests less the sink's. Under XOR a doubled row would cancel itself.
	sum uint64
}

// Comparison is one target's. Call Sum; if rows may differ, Look and then Judge; and always Close.
type Comparison struct {
	Ends
	columns
	digester, checker *digester
	digested          digested
	sorter            sorter

	rows            [2]int64
	exists, unequal bool
	// suspect marks the parts that are still to be looked at.
	suspect []bool
	// looks counts the times that both ends were read for their suspect rows.
	looks int
	// emptied says that a run would next remove every row.
	emptied bool
	// truncatedAt is the number of the last truncate among the source's rows, or 0.
	truncatedAt uint64
}

// New does no I/O.
func New(ends Ends) *Comparison {
	return &Comparison{Ends: ends, columns: columns{target: ends.Target, byName: map[string]*column{}},
		digester: newDigester(), checker: newDigester(), sorter: sorter{budget: runBudget}}
}

// Close removes the temporary file, if there is one.
func (c *Comparison) Close() { c.sorter.close() }

// read digests the batches of the source, of the sink or of what is pending.
func (c *Comparison) read(ctx context.Context, rows Rows, side origin, take func(*record.Batch) error) error {
	return rows(ctx, func(batch *record.Batch) error {
		if side == inSink {
			c.exists = true
			c.see(batch.Schema)
		} else {
			expected, err := c.Expect(ctx, batch)
			if err != nil {
				return err
			}
			c.learn(expected)
			batch = expected.Batch
		}
		c.digest(c.digester, batch, &c.digested)
		return take(batch)
	})
}

// Sum reads both ends, and reports whether any rows may differ.
func (c *Comparison) Sum(ctx context.Context) (suspect bool, err error) {
	if err := c.sum(ctx); err != nil {
		return false, err
	}
	if c.exists && c.rows[inSink] > 0 && c.narrow() {
		err = c.sum(ctx)
	}
	return slices.Contains(c.suspect, true), err
}

func (c *Comparison) sum(ctx context.Context) error {
	sums := make([]part, parts)
	var counted [2]int64
	c.truncatedAt = 0
	for side, rows := range []Rows{c.Source, c.Sink} {
		sign := uint64(1 - 2*side)
		err := c.read(ctx, rows, origin(side), func(batch *record.Batch) error {
			for row, key := range c.digested.keys {
				if counted[side]++; origin(side) == inSource && opOf(batch, row) == record.Truncate {
					c.truncatedAt = uint64(counted[side])
				}
				if opOf(batch, row).Removes() {
					sums[key%parts].sum += sign * c.digester.salts[literalKind] // so that it never passes for a row
				}
				sums[key%parts].rows[side]++
				sums[key%parts].sum += sign * c.digested.rows[row]
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	c.rows, c.suspect, c.unequal = counted, make([]bool, parts), false
	for i, p := range sums {
		if c.Rule == None {
			c.suspect[i] = p.rows[inSource] > 0 && p.rows[inSink] > 0
			continue
		}
		unequal := p.sum != 0 || p.rows[inSource] != p.rows[inSink]
		// Equal sums would hide a key that both ends have twice.
		c.suspect[i] = unequal || c.truncatedAt > 0 || (c.Rule == Last && !c.uniqueInSink && p.rows[inSink] > 1)
		c.unequal = c.unequal || unequal
	}
	return nil
}

// opOf is of use for an end that has only its log to give.
func opOf(batch *record.Batch, row int) record.Op {
	if batch.Changes == nil {
		return record.Insert
	}
	return batch.Changes[row].Op
}

// Look reads the source and then the sink, for the rows that may differ.
func (c *Comparison) Look(ctx context.Context) error {
	c.looks = 1
	if err := c.keep(ctx, c.Source, inSource, inSource); err != nil {
		return err
	}
	return c.keep(ctx, c.Sink, inSink, inSink)
}

// LookAgain reads the sink and then the source, for the keys that Judge last found damaged. One that has changed
// at either end was only behind. Call it once the sink has had all that the source had at the last look.
func (c *Comparison) LookAgain(ctx context.Context) error {
	round := origin(2 * c.looks)
	c.looks++
	if err := c.keep(ctx, c.Sink, inSink, round+inSink); err != nil {
		return err
	}
	return c.keep(ctx, c.Source, inSource, round+inSource)
}

// Pending reads rows or changes that the sink had not had before a look. Their keys are only behind.
func (c *Comparison) Pending(ctx context.Context, rows Rows) error {
	return c.keep(ctx, func(ctx context.Context, emit func(*record.Batch) error) error {
		return rows(ctx, func(batch *record.Batch) error {
			c.emptied = c.emptied || slices.ContainsFunc(batch.Changes, func(change record.Change) bool { return change.Op == record.Truncate })
			return emit(batch)
		})
	}, inSource, pending)
}

// keep sorts the suspect rows of one read.
func (c *Comparison) keep(ctx context.Context, rows Rows, side, from origin) error {
	var number int64
	var e entry
	return c.read(ctx, rows, side, func(batch *record.Batch) error {
		shown, cells := c.key, c.list
		if len(c.key) == 0 {
			shown, cells = c.list, nil
		}
		if from > inSink {
			shown, cells = nil, nil
		}
		places := make([]int, len(shown))
		for i, known := range shown {
			places[i] = batch.Schema.Index(known.name)
		}
		for _, known := range c.list {
			known.coming = known.coming || (from == pending && batch.Rows > 0 && batch.Schema.Index(known.name) >= 0)
		}
		checks := c.checkKeys(c.checker, batch)
		for row, key := range c.digested.keys {
			if number++; !c.suspect[key%parts] || (from == inSource && uint64(number) <= c.truncatedAt) {
				continue
			}
			r := rank{key: [2]uint64{key, checks[row]}}
			if c.Rule != Last {
				r.version = c.digested.rows[row]
			}
			e = startEntry(e[:0], r, c.digested.rows[row], number, from, len(cells))
			if opOf(batch, row).Removes() {
				e[deleteAt] = 1
			}
			for _, known := range cells {
				e = order.AppendUint64(e, c.digested.of(known)[row])
			}
			for i, known := range shown {
				if places[i] >= 0 && !batch.Columns[places[i]].IsAbsent(row) {
					e = e.show(known.place, &batch.Columns[places[i]], row)
				}
			}
			if err := c.sorter.add(e); err != nil {
				return err
			}
		}
		return nil
	})
}

package verify

import (
	"cmp"
	"slices"

	"github.com/penstock-io/penstock/record"
)

// MostExamples bounds each list of an Outcome.
const MostExamples = 100

// Outcome is what a comparison has found.
type Outcome struct {
	SourceRows, SinkRows int64
	// Unequal says that the counts or checksums differ, which may be by lag alone.
	Unequal bool
	// Key is empty if rows were compared whole.
	Key []string
	// NoTarget says that the table or file does not exist.
	NoTarget bool
	// MissingColumns are the source's that the sink lacks, and SinkOnly the reverse. The sink does not take LeftOut from the rows.
	MissingColumns, SinkOnly, LeftOut []string
	// Doubled is the part of Extra that the sink has more often than it should.
	Missing, Extra, Different, Doubled, Lagging Found
	// OldVersions counts the rows that the rule Versions allows.
	OldVersions int64
}

// Damage counts the keys that differ, and not by lag.
func (o *Outcome) Damage() int64 { return o.Missing.Count + o.Extra.Count + o.Different.Count }

// Match reports whether the sink is right, but for lag.
func (o *Outcome) Match() bool { return o.Damage() == 0 && !o.NoTarget && len(o.MissingColumns) == 0 }

// Found is keys, or rows where there is no key.
type Found struct {
	Count int64
	// Examples are those that were read first.
	Examples []Example
}

// Example is a key or a row.
type Example struct {
	// Row has one row.
	Row *record.Batch
	// Columns names those that differ.
	Columns []string

	entry entry
}

// add keeps a copy of the entry, if it is among the first. It asks for columns only then.
func (f *Found) add(count int64, e entry, columns func() []string) {
	f.Count += count
	if count == 0 || (len(f.Examples) == MostExamples && e.number() >= f.Examples[MostExamples-1].entry.number()) {
		return
	}
	example := Example{entry: slices.Clone(e)}
	if columns != nil {
		example.Columns = columns()
	}
	at, _ := slices.BinarySearchFunc(f.Examples, example, func(a, b Example) int {
		return cmp.Or(cmp.Compare(a.entry.number(), b.entry.number()), cmp.Compare(a.entry.origin(), b.entry.origin()))
	})
	f.Examples = slices.Insert(f.Examples[:min(len(f.Examples), MostExamples-1)], at, example)
}

// Summed is the Outcome as far as Sum can tell it, which is all of it if no rows may differ.
func (c *Comparison) Summed() *Outcome {
	o := &Outcome{SourceRows: c.rows[inSource], SinkRows: c.rows[inSink], Unequal: c.unequal, LeftOut: c.leftOut}
	if c.Rule == None {
		o.NoTarget = !c.exists
	} else {
		// Rows without columns make no table.
		o.NoTarget, o.SinkOnly = !c.exists && len(c.list) > 0, c.sinkOnly
	}
	for _, known := range c.key {
		o.Key = append(o.Key, known.name)
	}
	for _, known := range c.list {
		if c.exists && c.lacked(known) && !known.coming && (c.Rule != None || len(c.key) == 0) {
			o.MissingColumns = append(o.MissingColumns, known.name)
		}
	}
	return o
}

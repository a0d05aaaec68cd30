package deadletter

import (
	"slices"

	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/record"
)

// lineage says which of a batch's columns feed each column of a later stage.
type lineage struct {
	schema  *record.Schema
	feeders map[string][]string
	// computed marks the columns in which different values of the batch may give the same one.
	computed map[string]bool
}

func lineageOf(schema *record.Schema) *lineage {
	l := &lineage{schema: schema, feeders: map[string][]string{}}
	for _, name := range schema.Names() {
		l.feeders[name] = []string{name}
	}
	return l
}

// through returns the lineage after one more transform, or nil if that cannot take these columns.
func (k *Keeper) through(before *lineage, batch *record.Batch, stage int) *lineage {
	feed := k.feed(batch.Stream)
	binding, err := feed.Steps[stage].BindFor(feed.Plain(batch.Stream), before.schema, batch.Origin.Parent)
	if err != nil {
		return nil
	}
	about := k.stages(batch.Stream)[stage]
	after := &lineage{schema: binding.Schema, feeders: map[string][]string{}, computed: map[string]bool{}}
	for _, field := range binding.Schema.Fields {
		computed := !binding.Kept(field.Name) && !slices.Contains([]string{"rename", "keys_case", "cast"}, about.Type)
		var feeders []string
		for _, input := range binding.Inputs(field.Name) {
			computed = computed || before.computed[input]
			feeders = append(feeders, before.feeders[input]...)
		}
		slices.Sort(feeders)
		after.feeders[field.Name], after.computed[field.Name] = slices.Compact(feeders), computed
	}
	return after
}

// unmasked names the columns that get past the last mask and feed nothing that one hides. If it cannot tell, it names none.
func (k *Keeper) unmasked(batch *record.Batch, stage int) (visible []string) {
	var hidden []string
	now, stages := lineageOf(batch.Schema), k.stages(batch.Stream)
	for ; slices.ContainsFunc(stages[stage:], isMask); stage++ {
		if about := stages[stage]; isMask(about) {
			for _, name := range about.Columns {
				if len(now.feeders[name]) == 0 {
					return nil
				}
				hidden = append(hidden, now.feeders[name]...)
			}
		}
		if now = k.through(now, batch, stage); now == nil {
			return nil
		}
	}
	for _, name := range batch.Schema.Names() {
		feeds := func(column string) bool { return slices.Contains(now.feeders[column], name) && !now.computed[column] }
		if !slices.Contains(hidden, name) && slices.ContainsFunc(now.schema.Names(), feeds) {
			visible = append(visible, name)
		}
	}
	return visible
}

// keyFeeders names the source's columns from which the sink's key is made, and reports whether they stand for it exactly.
func (k *Keeper) keyFeeders(source *record.Batch) (columns []string, exact bool) {
	now := lineageOf(source.Schema)
	for stage := range k.stages(source.Stream) {
		if now = k.through(now, source, stage); now == nil {
			return nil, false
		}
	}
	exact = true
	for _, name := range k.sinkKey(source.Stream, now.schema) {
		if len(now.feeders[name]) == 0 {
			return nil, false
		}
		columns, exact = append(columns, now.feeders[name]...), exact && !now.computed[name]
	}
	return columns, exact && len(columns) > 0
}

// entry finds where a row that has passed the first so many of the old transforms comes in among the new ones:
// right after those that it has passed. It reports false if the edits leave that open to doubt.
func entry(old []spec.Stage, passed int, now []spec.Stage) (at int, sure bool) {
	best, bestBefore := -1, 0
	for split := range len(now) + 1 {
		before := likeness(old[:passed], now[:split])
		switch total := before + likeness(old[passed:], now[split:]); {
		case total > best:
			at, sure, best, bestBefore = split, true, total, before
		case total == best && before != bestBefore:
			sure = false
		}
	}
	// Transforms that were reordered across the entry would be skipped, or applied twice.
	moved := func(side, otherSide, here []spec.Stage) bool {
		return slices.ContainsFunc(here, func(stage spec.Stage) bool {
			same := func(other spec.Stage) bool { return kinship(stage, other) > sameType }
			return slices.ContainsFunc(otherSide, same) && !slices.ContainsFunc(side, same)
		})
	}
	return at, sure && !moved(old[:passed], old[passed:], now[:at]) && !moved(old[passed:], old[:passed], now[at:])
}

// The signs that two transforms are one, weakest first.
const (
	sameType     = 1
	sameSettings = 4
	sameID       = 8
)

func kinship(a, b spec.Stage) int {
	switch {
	case a.ID != "" && a.ID == b.ID:
		return sameID
	case a.Hash == b.Hash:
		return sameSettings
	case a.Type == b.Type && (a.ID == "" || b.ID == ""):
		return sameType
	}
	return 0
}

// likeness is the weight of the best pairing that keeps both lists in order.
func likeness(old, now []spec.Stage) int {
	best := make([]int, len(now)+1)
	for _, a := range old {
		previous := slices.Clone(best)
		for j, b := range now {
			best[j+1] = max(best[j], previous[j+1], previous[j]+kinship(a, b))
		}
	}
	return best[len(now)]
}

// entryOf is entry, without the search where nothing was edited.
func (k *Keeper) entryOf(l *Letter) (at int, sure bool) {
	if l.Stage == atSource || slices.EqualFunc(l.Stages, k.stages(l.Stream), func(a, b spec.Stage) bool { return a.Hash == b.Hash }) {
		return max(l.Stage, 0), true
	}
	return entry(l.Stages, l.Stage, k.stages(l.Stream))
}

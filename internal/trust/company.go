package trust

import (
	"slices"

	"github.com/penstock-io/penstock/record"
)

// nearness is how well a masked key has shown that another key is not it under a new name.
type nearness int

const (
	// mingled keys take turns in one file, as those of several kinds of row do. A rename puts one wholly after the other.
	mingled nearness = iota + 1
	inOneRow
)

// company is which keys a stream's sparse rows have had near the masked ones.
type company struct {
	// near holds, for each masked key that a row has had, the keys in the clear.
	near map[string]map[string]nearness
	// most holds, by rule, the most of its keys that one row has had.
	most map[string]int
}

// trail holds where one read has met each key of its present file.
type trail struct {
	file string
	// next is the number of a row past all those.
	next int64
	keys map[string]stretch
}

type stretch struct {
	first, last int64
	masked      bool
}

func (t *trail) add(rules []maskRule, object *record.Object, rows record.Outline) {
	if t.keys == nil || t.file != rows.Origin.File {
		*t = trail{file: rows.Origin.File, keys: map[string]stretch{}}
	}
	start := t.next
	for key, have := range rows.Rows {
		met, before := t.keys[key]
		if !before {
			met = stretch{first: start + int64(have[0]), masked: methodFor(rules, object, key) != ""}
		}
		met.last = start + int64(have[len(have)-1])
		t.keys[key], t.next = met, max(t.next, met.last+1)
	}
}

func (c *company) learn(rules []maskRule, object *record.Object, rows record.Outline, met *trail) {
	met.add(rules, object, rows)
	var masked []string
	for key, where := range met.keys {
		if where.masked {
			masked = append(masked, key)
			c.meet(key, rows, met)
		}
	}
	for _, rule := range rules {
		own := slices.DeleteFunc(slices.Clone(masked), func(key string) bool { return !rule.hides(object, key) })
		if c.most[rule.written] < len(own) {
			c.most[rule.written] = max(c.most[rule.written], mostInOneRow(own, rows))
		}
	}
}

func (c *company) meet(masked string, rows record.Outline, met *trail) {
	if c.near[masked] == nil {
		c.near[masked] = map[string]nearness{}
	}
	near, own := c.near[masked], met.keys[masked]
	hasMasked := func(row int32) bool {
		_, has := slices.BinarySearch(rows.Rows[masked], row)
		return has
	}
	for key, theirs := range met.keys {
		switch {
		case theirs.masked || near[key] == inOneRow:
		case slices.ContainsFunc(rows.Rows[key], hasMasked):
			near[key] = inOneRow
		case theirs.first < own.last && own.first < theirs.last:
			near[key] = mingled
		}
	}
}

func mostInOneRow(keys []string, rows record.Outline) (most int) {
	counts := map[int32]int{}
	for _, key := range keys {
		for _, row := range rows.Rows[key] {
			counts[row]++
			most = max(most, counts[row])
		}
	}
	return most
}

// count returns how many of the masked keys have been at least so near the key.
func (c *company) count(masked []string, key string, least nearness) (count int) {
	for _, name := range masked {
		if c.near[name][key] >= least {
			count++
		}
	}
	return count
}

// Package edit changes YAML or JSON text in place, touching only the bytes that it must.
//
// Each edit is tried in a few ways, the least intrusive first. One is taken only if the new text
// parses to the tree that was meant, so an edit that would mangle anything is refused instead.
package edit

import (
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/spec"
)

// Apply makes the fixes, whose paths all name places in the text as it is given. A set creates the keys that
// are missing. Each fix has an entry in refusals, which is nil if it was made.
//
// What aliases repeat is edited only if every place that repeats it has the same fix.
func Apply(text string, fixes ...fault.Fix) (edited string, refusals []*fault.Error) {
	refusals = make([]*fault.Error, len(fixes))
	d, err := open(text)
	if err != nil {
		return text, slices.Repeat([]*fault.Error{err}, len(fixes))
	}
	changes := make([]change, len(fixes))
	for i, fix := range fixes {
		changes[i] = change{op: fix.Op, path: keysOf(fix.ConfigPath), name: fix.Value, value: Scalar(fix.Value)}
		if old := find(d.tree, changes[i].path); old != nil && old.Shape == setting.Text {
			changes[i].value.Shape = setting.Text
		}
	}
	var refused [][]int
	attempt := func(group []int) {
		together := make([]change, len(group))
		for i, index := range group {
			together[i] = changes[index]
		}
		next, err := d.make(together)
		for _, index := range group {
			refusals[index] = err
		}
		if err != nil {
			refused = append(refused, group)
			return
		}
		for _, made := range together {
			isItem := placeOf(d.tree, made.path).item > 0
			for i := range changes {
				changes[i].follow(made, isItem)
			}
		}
		d = next
	}
	for _, group := range d.groups(changes) {
		attempt(group)
	}
	// A later fix may have replaced the alias that stood in the way.
	if d.text != text {
		for _, group := range refused {
			attempt(group)
		}
	}
	return d.text, refusals
}

// Insert adds a key that is not there yet, with any maps that lead to it.
func Insert(text, pointer string, value *setting.Value) (string, *fault.Error) {
	d, err := open(text)
	if err != nil {
		return "", err
	}
	path := keysOf(pointer)
	if find(d.tree, path) != nil {
		return "", refusal(path, "it exists already")
	}
	if d, err = d.make([]change{{op: fault.FixSet, path: path, value: value}}); err != nil {
		return "", err
	}
	return d.text, nil
}

// document is a text with the tree that it means.
type document struct {
	text string
	tree *setting.Value
}

func open(text string) (document, *fault.Error) {
	tree, err := spec.Parse(text)
	return document{text, tree}, err
}

// groups joins the changes that reach one piece of text through aliases, and do the same to it.
func (d document) groups(changes []change) (groups [][]int) {
	type edit struct {
		place
		op   fault.FixOp
		name string
	}
	known := map[edit]int{}
	for i, c := range changes {
		this := edit{placeOf(d.tree, c.path), c.op, c.name}
		if at, seen := known[this]; seen && this.Line > 0 {
			groups[at] = append(groups[at], i)
		} else {
			known[this], groups = len(groups), append(groups, []int{i})
		}
	}
	return groups
}

// make edits the text for the first change, and holds the result against all of them.
func (d document) make(changes []change) (document, *fault.Error) {
	meant := d.tree
	for _, c := range changes {
		var problem string
		if meant, problem = c.onto(meant, c.path); problem != "" {
			return d, refusal(c.path, problem)
		}
	}
	if same(meant, d.tree) {
		return d, nil
	}
	s := newSource(d)
	for _, way := range s.ways(changes[0]) {
		if next, err := open(way.onto(d.text)); err == nil && same(next.tree, meant) {
			return next, nil
		}
	}
	return d, refusal(changes[0].path, "that would change something else too, such as what an alias repeats")
}

func refusal(path []string, problem string) *fault.Error {
	return fault.New(fault.RepairEdit, "cannot edit %s: %s", fault.Quote(strings.Join(path, ".")), problem).At(path...)
}

var unescaper = strings.NewReplacer("~1", "/", "~0", "~")

func keysOf(pointer string) []string {
	keys := strings.Split(pointer, "/")[1:]
	for i, key := range keys {
		keys[i] = unescaper.Replace(key)
	}
	return keys
}

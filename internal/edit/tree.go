package edit

import (
	"regexp"
	"slices"
	"strconv"
	"sync"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
)

// change is what an edit means for the tree.
type change struct {
	op   fault.FixOp
	path []string
	// name is a renamed key's new one, and value what a set puts in place.
	name  string
	value *setting.Value
	// gone says that an earlier change removed its place.
	gone bool
}

var jsonNumber = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^-?(0|[1-9]\d{0,17})(\.\d+)?$`) })

// Scalar returns text as a value: a number or a bool if it is spelt as one, so that it is written without quotes.
func Scalar(text string) *setting.Value {
	switch {
	case text == "true" || text == "false":
		return &setting.Value{Shape: setting.Bool, Text: text}
	case jsonNumber().MatchString(text):
		return &setting.Value{Shape: setting.Number, Text: text}
	}
	return &setting.Value{Shape: setting.Text, Text: text}
}

// follow keeps the path right after another change was made, to a key or to a list's item.
func (c *change) follow(made change, isItem bool) {
	last := len(made.path) - 1
	if len(c.path) <= last || !slices.Equal(c.path[:last], made.path[:last]) {
		return
	}
	c.path = slices.Clone(c.path)
	own, _ := strconv.Atoi(c.path[last])
	removed, _ := strconv.Atoi(made.path[last])
	switch same := c.path[last] == made.path[last]; {
	case made.op == fault.FixRename && same:
		c.path[last] = made.name
	case made.op == fault.FixRemove && same:
		c.gone = true
	case made.op == fault.FixRemove && isItem && own > removed:
		c.path[last] = strconv.Itoa(own - 1)
	}
}

// indexOf returns the place of a map's key or a list's item, or -1.
func indexOf(v *setting.Value, key string) int {
	if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(v.Items) {
		return i
	}
	return slices.IndexFunc(v.Entries, func(entry setting.Entry) bool { return entry.Key == key })
}

func find(v *setting.Value, path []string) *setting.Value {
	if found, exact := v.Find(fault.Pointer(path...)); exact {
		return found
	}
	return nil
}

// place is where a key is written, or a list and one of its items, counted from 1.
type place struct {
	setting.Position
	item int
}

// placeOf returns the zero place if the path leads nowhere.
func placeOf(root *setting.Value, path []string) place {
	if len(path) == 0 || find(root, path) == nil {
		return place{}
	}
	parent := find(root, path[:len(path)-1])
	i := indexOf(parent, path[len(path)-1])
	if parent.Shape == setting.List {
		return place{parent.Position, i + 1}
	}
	return place{parent.Entries[i].Position, 0}
}

// nested wraps a value in a map for each key.
func nested(path []string, value *setting.Value) *setting.Value {
	for _, key := range slices.Backward(path) {
		value = &setting.Value{Shape: setting.Map, Entries: []setting.Entry{{Key: key, Value: value}}}
	}
	return value
}

// onto returns a copy of v with the change made at path, or says why there can be none.
func (c change) onto(v *setting.Value, path []string) (changed *setting.Value, problem string) {
	switch {
	case len(c.path) == 0 || c.gone:
		return nil, "there is no such place"
	case len(path) == 0 || (c.op == fault.FixSet && v.Shape == setting.Null):
		return nested(path, c.value), ""
	}
	changed = &setting.Value{Shape: v.Shape, Items: slices.Clone(v.Items), Entries: slices.Clone(v.Entries)}
	i, isList := indexOf(v, path[0]), v.Shape == setting.List
	switch descend := len(path) > 1 || c.op == fault.FixSet; {
	case i < 0 && c.op == fault.FixSet && v.Shape == setting.Map:
		changed.Entries = append(changed.Entries, nested(path, c.value).Entries...)
	case i < 0:
		problem = "there is no such place"
	case descend && isList:
		changed.Items[i], problem = c.onto(v.Items[i], path[1:])
	case descend:
		changed.Entries[i].Value, problem = c.onto(v.Entries[i].Value, path[1:])
	case c.op == fault.FixRemove && isList:
		changed.Items = slices.Delete(changed.Items, i, i+1)
	case c.op == fault.FixRemove:
		changed.Entries = slices.Delete(changed.Entries, i, i+1)
	case c.op != fault.FixRename || isList:
		problem = "it takes no such edit"
	case c.name != path[0] && v.Get(c.name) != nil:
		problem = "the key " + fault.Quote(c.name) + " exists already"
	default:
		changed.Entries[i].Key = c.name
	}
	return changed, problem
}

// same ignores the order of keys: no edit moves one, and merged keys are listed after any new one.
func same(a, b *setting.Value) bool {
	if a == b || a == nil || b == nil {
		return a == b
	}
	values := make(map[string]*setting.Value, len(b.Entries))
	for _, entry := range b.Entries {
		values[entry.Key] = entry.Value
	}
	return a.Shape == b.Shape && a.Text == b.Text && slices.EqualFunc(a.Items, b.Items, same) && len(a.Entries) == len(b.Entries) &&
		!slices.ContainsFunc(a.Entries, func(entry setting.Entry) bool { return !same(entry.Value, values[entry.Key]) })
}

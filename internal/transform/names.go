package transform

import (
	"strconv"
	"sync"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// Lenient is the setting of every transform that lists columns.
type Lenient struct {
	IgnoreMissing bool `json:"ignore_missing" doc:"Pass over a named column that the rows do not have. Without it, that is an error."`
}

// reference is a column's name in a setting.
type reference struct {
	name string
	path []string
}

// references are the columns that a transform names.
type references struct {
	list []reference
	Lenient
}

// listed checks a list of columns.
func (l Lenient) listed(names []string) (references, fault.List) {
	refs, findings, seen := references{Lenient: l}, needColumns(len(names)), map[string]bool{}
	for i, name := range names {
		path := []string{"columns", strconv.Itoa(i)}
		if seen[name] {
			findings = append(findings, fault.New(fault.FieldInvalid, "%s is listed twice", fault.Quote(name)).At(path...).Suggest("List it once."))
		}
		seen[name], refs.list = true, append(refs.list, reference{name, path})
	}
	return refs, findings
}

// keyed is listed for the keys of a map, which are distinct.
func (l Lenient) keyed(names []string) (references, fault.List) {
	refs := references{Lenient: l}
	for _, name := range names {
		refs.list = append(refs.list, reference{name, []string{"columns", name}})
	}
	return refs, needColumns(len(names))
}

func needColumns(count int) fault.List {
	if count > 0 {
		return nil
	}
	return fault.List{fault.New(fault.FieldInvalid, "columns is empty").At("columns").Suggest("Name at least one column.")}
}

// find returns each column's position, or -1 where it may be missing. missing is for Binding.Missing.
func (r references) find(schema *record.Schema) (positions []int, missing fault.List, err error) {
	for _, ref := range r.list {
		position := schema.Index(ref.name)
		if positions = append(positions, position); position < 0 && !r.IgnoreMissing {
			unknown := schema.Unknown(ref.name).At(ref.path...)
			missing = append(missing, unknown.Suggest("%s If the column may be missing, set ignore_missing.", unknown.Suggestion))
		}
	}
	if !schema.Open && len(missing) > 0 {
		return nil, nil, missing
	}
	return positions, missing, nil
}

// claims remembers where each output column of a stream came from. No row depends on it: it only
// refuses two origins that would share a column, also when they never meet in one batch.
type claims struct {
	mu      sync.Mutex
	origins map[string]map[string]string
}

// claim takes an origin as a message shows it.
func (c *claims) claim(stream, name, origin string) *fault.Error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.origins == nil {
		c.origins = map[string]map[string]string{}
	}
	if c.origins[stream] == nil {
		c.origins[stream] = map[string]string{}
	}
	switch earlier, taken := c.origins[stream][name]; {
	case taken && earlier != origin:
		return fault.New(fault.ColumnConflict, "%s and %s would both be the column %s", earlier, origin, fault.Quote(name)).
			InField(name).Suggest("Drop one of them first, or give it another name, also if only earlier runs had it. If they are one column that CSV files spell differently, set lower_names on the source.")
	case !taken && len(c.origins[stream]) >= record.MaxColumns:
		return fault.New(fault.DataTooLarge, "the stream would have more than %d columns", record.MaxColumns).
			InField(name).Suggest("Leave JSON whose names are data, such as ids, in one column.")
	}
	c.origins[stream][name] = origin
	return nil
}

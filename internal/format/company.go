package format

import (
	"fmt"
	"maps"
	"slices"
	"sync"
)

// company holds which columns the files of a sparse read have together. It tells a key that a file happens to lack from one that may have a new name.
type company struct {
	// byFile holds each file's columns, sorted. kinds holds each such list once.
	byFile map[string][]string
	kinds  map[string][]string
	// earlier holds the columns of earlier reads.
	earlier Guesses

	mu     sync.Mutex
	beside map[string]map[string]bool
}

func newCompany(earlier Guesses) *company {
	return &company{byFile: map[string][]string{}, kinds: map[string][]string{}, earlier: maps.Clone(earlier), beside: map[string]map[string]bool{}}
}

// note takes a part of the survey.
func (c *company) note(part *survey) {
	known := c.byFile[part.origin.File]
	var fresh []string
	for _, column := range part.columns {
		if _, has := slices.BinarySearch(known, column.name); !has {
			fresh = append(fresh, column.name)
		}
	}
	if len(fresh) == 0 {
		return
	}
	names := slices.Concat(known, fresh)
	slices.Sort(names)
	kind := fmt.Sprintf("%q", names)
	if c.kinds[kind] == nil {
		c.kinds[kind] = names
	}
	c.byFile[part.origin.File] = c.kinds[kind]
}

// inPlaceOf is a record.Origin's InPlaceOf, for cells that a preview's survey may not have reached.
func (c *company) inPlaceOf(cells *Cells) func(column string) ([]string, bool) {
	own := slices.Clip(c.byFile[cells.Origin.File])
	surveyed := own
	for i := range cells.Columns {
		if _, has := slices.BinarySearch(surveyed, cells.Columns[i].Name); !has {
			own = append(own, cells.Columns[i].Name)
		}
	}
	return func(column string) ([]string, bool) {
		if slices.Contains(own, column) {
			return nil, false
		}
		beside := c.besideOf(column)
		return slices.DeleteFunc(slices.Clone(own), func(name string) bool {
			_, old := c.earlier[name]
			return old || beside[name]
		}), true
	}
}

func (c *company) besideOf(column string) map[string]bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.beside[column] == nil {
		c.beside[column] = map[string]bool{}
		for _, names := range c.kinds {
			_, has := slices.BinarySearch(names, column)
			for i := 0; has && i < len(names); i++ {
				c.beside[column][names[i]] = true
			}
		}
	}
	return c.beside[column]
}

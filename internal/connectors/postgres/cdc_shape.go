package postgres

import (
	"fmt"
	"slices"

	"github.com/penstock-io/penstock/fault"
)

// shape is as much of a table's definition as it takes to notice rows changing without a word in the log.
type shape struct {
	Columns []columnShape `json:"columns"`
	// Former names columns that are not read, of which the sink may have old values or none.
	Former []string `json:"former,omitempty"`
	Key    []string `json:"key,omitempty"`
	// Files holds each part's relfilenode by its OID, or 0 once the log has told of a TRUNCATE.
	Files map[uint32]uint32 `json:"files"`
}

type columnShape struct {
	Number   int    `json:"number"`
	Name     string `json:"name"`
	Type     uint32 `json:"type"`
	Modifier int    `json:"modifier"`
	// Version changes with anything in the column's definition.
	Version string `json:"version"`
	// Filled says that the rows which are older than the column show its default.
	Filled bool `json:"filled,omitempty"`
}

// shapeAfter returns the table's shape, which remembers the columns that the earlier one had.
func (t *capturedTable) shapeAfter(earlier shape) shape {
	now := shape{Key: t.schema.Key, Files: map[uint32]uint32{}, Former: slices.Clone(earlier.Former)}
	filled := map[string]bool{}
	for _, part := range t.parts {
		now.Files[part.ID] = part.File
		for _, column := range part.Columns {
			filled[column.Name] = filled[column.Name] || column.Filled
		}
	}
	for _, column := range t.Columns {
		if column.Filled = filled[column.Name]; column.Generated {
			now.Former = append(now.Former, column.Name)
		} else {
			now.Columns = append(now.Columns, column.columnShape)
		}
	}
	for _, column := range earlier.Columns {
		now.Former = append(now.Former, column.Name)
	}
	now.Former = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(now.Former))), func(name string) bool { return t.schema.Index(name) >= 0 })
	return now
}

// reshape brings the position's shape up to the catalog's. The log must have been read up to when that was looked at.
func (t *capturedTable) reshape() {
	now := t.shapeAfter(t.at.Shape)
	if t.at.Stale == "" {
		t.at.Stale = t.unlogged(t.at.Shape, now)
	}
	t.at.Shape = now
}

// truncated notes that no row is left to be out of date.
func (t *capturedTable) truncated() {
	for part := range t.at.Shape.Files {
		t.at.Shape.Files[part] = 0
	}
	t.at.Stale = ""
}

// unlogged says how rows may have changed between two shapes, or is "" if the log has it all.
func (t *capturedTable) unlogged(was, now shape) string {
	rewritten := false
	for part, file := range was.Files {
		if _, kept := now.Files[part]; !kept {
			return "a partition was detached or dropped"
		}
		rewritten = rewritten || now.Files[part] != file
	}
	for i, defined := range t.logged() {
		column, name := now.Columns[i], fault.Quote(defined.Name)
		known := slices.IndexFunc(was.Columns, func(old columnShape) bool { return old.Number == column.Number })
		if known < 0 {
			if column.Filled || (rewritten && defined.Defaulted) {
				return fmt.Sprintf("the column %s was added with a default", name)
			}
			if slices.Contains(was.Former, column.Name) || slices.ContainsFunc(was.Columns, func(old columnShape) bool { return old.Name == column.Name }) {
				return fmt.Sprintf("the column %s was replaced", name)
			}
			continue
		}
		switch old := was.Columns[known]; {
		case old.Name != column.Name:
			return fmt.Sprintf("the column %s was renamed to %s", fault.Quote(old.Name), name)
		// Any rewrite stores a column's default in its rows, which is a new version too.
		case rewritten && (old.Type != column.Type || old.Modifier != column.Modifier || (old.Version != column.Version && !old.Filled)):
			return fmt.Sprintf("the column %s was altered and the table rewritten", name)
		}
	}
	for _, part := range t.parts {
		switch file, known := was.Files[part.ID]; {
		case !known && part.Attached:
			return "a table was attached as a partition"
		case t.kind == kindPartitioned && file != 0 && file != part.File:
			return "a partition was truncated or rewritten"
		}
	}
	if len(was.Key) > 0 && !slices.Equal(was.Key, now.Key) {
		return "its key was changed"
	}
	return ""
}

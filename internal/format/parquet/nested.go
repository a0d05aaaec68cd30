package parquet

import (
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// maxNestedBytes bounds a nested value's JSON, since a few stored bytes can stand for billions of items.
const maxNestedBytes = 256 << 20

// take appends the column's next row.
func (n *node) take(into *record.Column) *fault.Error {
	if n.shape == scalarShape {
		return n.leaves[0].take(into)
	}
	if n.leaves[0].defined < n.defined {
		into.AppendNull()
		return n.skip(0)
	}
	data, err := n.appendJSON(into.Data, 0)
	if err == nil {
		into.AppendBuilt(data)
	}
	return err
}

// appendJSON assembles a value from the leaves, each of which must be at an entry of this repetition level.
func (n *node) appendJSON(dst []byte, repeats uint32) (_ []byte, err *fault.Error) {
	switch first := n.leaves[0]; {
	case len(dst) > maxNestedBytes:
		return nil, tooLarge("a nested value", maxNestedBytes)
	case first.defined < n.defined:
		return append(dst, "null"...), n.skip(repeats)
	case n.shape == scalarShape:
		if first.repeats != repeats {
			return nil, outOfStep()
		}
		cell, err := first.takeCell()
		if err != nil {
			return nil, err
		}
		return cell.AppendJSON(dst, 0), nil
	}
	// A leaf on its own would take a level that is too low for a NULL further down.
	for _, l := range n.leaves {
		if l.defined < n.defined {
			return nil, outOfStep()
		}
	}
	switch n.shape {
	case structShape:
		dst, err = n.appendFields(append(dst, '{'), repeats)
	case mapShape:
		dst, err = n.appendItems(append(dst, '{'), repeats)
	default:
		dst, err = n.appendItems(append(dst, '['), repeats)
		return append(dst, ']'), err
	}
	return append(dst, '}'), err
}

func (n *node) appendFields(dst []byte, repeats uint32) (_ []byte, err *fault.Error) {
	for i, field := range n.children {
		if i > 0 {
			dst = append(dst, ',')
		}
		if dst, err = field.appendJSON(append(record.AppendJSONString(dst, []byte(field.name)), ':'), repeats); err != nil {
			return nil, err
		}
	}
	return dst, nil
}

func (n *node) appendItems(dst []byte, repeats uint32) (_ []byte, err *fault.Error) {
	first := n.leaves[0]
	if first.defined == n.defined {
		return dst, n.skip(repeats)
	}
	for ; ; repeats, dst = n.repeats, append(dst, ',') {
		if first.defined <= n.defined {
			return nil, outOfStep()
		}
		if n.shape == mapShape {
			if dst, err = n.children[0].appendKey(dst, repeats); err != nil {
				return nil, err
			}
		}
		if dst, err = n.children[len(n.children)-1].appendJSON(dst, repeats); err != nil || first.repeats != n.repeats {
			return dst, err
		}
	}
}

// appendKey makes a key of any type a JSON string.
func (n *node) appendKey(dst []byte, repeats uint32) (_ []byte, err *fault.Error) {
	start := len(dst)
	if dst, err = n.appendJSON(dst, repeats); err != nil {
		return nil, err
	}
	if dst[start] != '"' {
		end := len(dst)
		dst = record.AppendJSONString(dst, dst[start:end])
		dst = append(dst[:start], dst[end:]...)
	}
	return append(dst, ':'), nil
}

// skip passes the one entry that each leaf has for a NULL or an empty collection.
func (n *node) skip(repeats uint32) *fault.Error {
	defined := n.leaves[0].defined
	for _, l := range n.leaves {
		if l.ended || l.defined != defined || l.repeats != repeats {
			return outOfStep()
		}
		if err := l.advance(); err != nil {
			return err
		}
	}
	return nil
}

func outOfStep() *fault.Error { return damaged("the parts of a nested column do not line up") }

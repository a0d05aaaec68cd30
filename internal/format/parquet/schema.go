package parquet

import (
	"unicode/utf8"

	"github.com/parquet-go/parquet-go/deprecated"
	meta "github.com/parquet-go/parquet-go/format"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

type shape uint8

const (
	scalarShape shape = iota
	structShape
	listShape
	mapShape
)

// node is a column, or a part of a nested one.
type node struct {
	name  string
	shape shape
	// defined is the least definition level at which the value is not NULL.
	// A list or map has items from the next level on.
	defined uint32
	// repeats is the repetition level that starts another item of a list or map.
	repeats uint32
	// children holds a struct's fields, a list's item, or a map's key and value.
	children []*node
	leaves   []*leaf
}

func (n *node) field() record.Field {
	field := record.Field{Type: record.JSON}
	if n.shape == scalarShape {
		field = n.leaves[0].field
	}
	field.Name = n.name
	return field
}

// element is a node of the schema as the file has it, with the levels that its path adds up to.
type element struct {
	*meta.SchemaElement
	defined, repeats uint32
	children         []*element
	leaves           []*leaf
}

func (e *element) repeated() bool { return e.RepetitionType.V == meta.Repeated }

func (e *element) converted(to deprecated.ConvertedType) bool {
	return e.ConvertedType.Valid && e.ConvertedType.V == to
}

func (f *file) buildColumns() *fault.Error {
	if len(f.Schema) == 0 {
		return damaged("it has no schema")
	}
	root := &element{SchemaElement: &f.Schema[0]}
	rest, err := f.parseChildren(root, f.Schema[1:], 0)
	if err != nil {
		return err
	}
	if len(rest) > 0 {
		return damaged("its schema has columns outside the root")
	}
	f.leaves, f.columns = root.leaves, nodesOf(root.children)
	for i, l := range f.leaves {
		l.index = i
	}
	return nil
}

// parseChildren takes the parent's subtree from the front of a depth-first list, and returns the rest.
func (f *file) parseChildren(parent *element, list []meta.SchemaElement, depth int) ([]meta.SchemaElement, *fault.Error) {
	if depth > maxNesting {
		return nil, fault.New(fault.DataTooLarge, "a column is nested deeper than the limit of %d levels", maxNesting)
	}
	for range parent.NumChildren.V {
		if len(list) == 0 {
			return nil, damaged("its schema ends early")
		}
		child := &element{SchemaElement: &list[0], defined: parent.defined, repeats: parent.repeats}
		if child.RepetitionType.V != meta.Required {
			child.defined++
		}
		if child.repeated() {
			child.repeats++
		}
		var err *fault.Error
		if list, err = f.parseElement(child, list[1:], depth); err != nil {
			return nil, err
		}
		parent.children, parent.leaves = append(parent.children, child), append(parent.leaves, child.leaves...)
	}
	return list, nil
}

func (f *file) parseElement(e *element, list []meta.SchemaElement, depth int) ([]meta.SchemaElement, *fault.Error) {
	switch _, variant := e.LogicalType.Value.(*meta.VariantType); {
	case !utf8.ValidString(e.Name):
		return nil, damaged("the column name %s is not UTF-8", fault.Quote(e.Name))
	case variant:
		return nil, unsupported("the VARIANT column %s", fault.Quote(e.Name)).InField(e.Name).Suggest("Export it as JSON.")
	case e.NumChildren.V > 0:
		return f.parseChildren(e, list, depth+1)
	case !e.Type.Valid:
		return nil, damaged("the column %s has neither a type nor fields", fault.Quote(e.Name))
	}
	l, err := newLeaf(f, e, depth > 0 || e.repeated())
	e.leaves = []*leaf{l}
	return list, err
}

func nodesOf(elements []*element) []*node {
	nodes := make([]*node, len(elements))
	for i, e := range elements {
		if nodes[i] = e.value(); e.repeated() {
			nodes[i] = e.collection(e.Name, listShape, nodes[i])
		}
	}
	return nodes
}

// value describes one occurrence of the element.
func (e *element) value() *node {
	if len(e.children) == 0 {
		return &node{name: e.Name, shape: scalarShape, defined: e.defined, leaves: e.leaves}
	}
	_, isList := e.LogicalType.Value.(*meta.ListType)
	_, isMap := e.LogicalType.Value.(*meta.MapType)
	isList = isList || e.converted(deprecated.List)
	isMap = isMap || e.converted(deprecated.Map) || e.converted(deprecated.MapKeyValue)
	switch items := e.children[0]; {
	case len(e.children) > 1 || !items.repeated():
	case isMap && len(items.children) == 2:
		return items.collection(e.Name, mapShape, nodesOf(items.children)...)
	case (isList || isMap) && items.wrapsItem(e.Name): // a map without values is a list of keys
		return items.collection(e.Name, listShape, items.children[0].value())
	case isList:
		return items.collection(e.Name, listShape, items.value())
	}
	return &node{name: e.Name, shape: structShape, defined: e.defined, children: nodesOf(e.children), leaves: e.leaves}
}

// wrapsItem tells the standard list of three levels from the older ones, whose
// repeated element is itself the item. The rules are those of LogicalTypes.md.
func (e *element) wrapsItem(list string) bool {
	return len(e.children) == 1 && !e.children[0].repeated() && e.Name != "array" && e.Name != list+"_tuple"
}

// collection describes all occurrences of a repeated element.
func (e *element) collection(name string, kind shape, children ...*node) *node {
	return &node{name: name, shape: kind, defined: e.defined - 1, repeats: e.repeats, children: children, leaves: e.leaves}
}

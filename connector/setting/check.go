package setting

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"github.com/penstock-io/penstock/fault"
)

// Check is Decode for a tree that no struct of this program has given, such as a plugin's. The tree must be Sound.
func (d Decoder) Check(root *Field, value *Value) fault.List {
	shaped, kind := root.shaped()
	return d.Decode(&shaped, value, reflect.New(kind).Interface())
}

// shaped returns a copy of the tree that describes a type made up for it.
func (f *Field) shaped() (Field, reflect.Type) {
	shaped := *f
	switch f.Kind {
	case KindObject:
		members := make([]reflect.StructField, len(f.Fields))
		shaped.Fields = make([]Field, len(f.Fields))
		for i := range f.Fields {
			shaped.Fields[i], members[i].Type = f.Fields[i].shaped()
			shaped.Fields[i].index, members[i].Name = []int{i}, "F"+strconv.Itoa(i)
		}
		return shaped, reflect.StructOf(members)
	case KindList, KindMap:
		item, kind := f.Item.shaped()
		if shaped.Item = &item; f.Kind == KindMap {
			kind = reflect.StructOf([]reflect.StructField{{Name: "Key", Type: reflect.TypeFor[string]()}, {Name: "Value", Type: kind}})
		}
		return shaped, reflect.SliceOf(kind)
	case KindString:
		if f.Templated {
			return shaped, templateType
		}
		return shaped, reflect.TypeFor[string]()
	case KindInt:
		return shaped, reflect.TypeFor[int64]()
	case KindFloat:
		return shaped, reflect.TypeFor[float64]()
	case KindBool:
		return shaped, reflect.TypeFor[bool]()
	}
	return shaped, valueType
}

// Sound returns nil if Describe could have given the tree, and otherwise what is wrong with it.
func (f *Field) Sound() error {
	nested := f.Kind == KindList || f.Kind == KindMap
	switch {
	case !nested && !slices.Contains([]Kind{KindString, KindInt, KindFloat, KindBool, KindObject, KindAny}, f.Kind):
		return fmt.Errorf("the setting %q has the unknown kind %q", f.Name, f.Kind)
	case nested != (f.Item != nil), f.Kind != KindObject && f.Fields != nil,
		f.All != "" && (f.Kind != KindList || f.Item.Kind != KindString || f.Item.Templated):
		return fmt.Errorf("the item, fields or all of the setting %q do not suit its kind", f.Name)
	case f.Default != "" && f.Kind != KindString && f.Kind != KindList && !json.Valid([]byte(f.Default)):
		return fmt.Errorf("the default of the setting %q does not suit its kind", f.Name)
	case nested:
		return f.Item.Sound()
	}
	for i := range f.Fields {
		member := &f.Fields[i]
		if member.Name == "" || f.Member(member.Name) != member {
			return fmt.Errorf("a setting has no name, or shares the name %q", member.Name)
		} else if err := member.Sound(); err != nil {
			return err
		}
	}
	return nil
}

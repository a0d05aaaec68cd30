// Package setting turns one tagged struct into everything that settings need:
// strict decoding with findings, JSON Schema, scaffolds and docs.
//
// A struct field is a setting if it has a json tag. The other tags are:
//
//	doc       one or two sentences for the user
//	required  "true"
//	default   the value when the key is left out; a list's is separated by commas
//	example   YAML that a scaffold shows; required settings need one
//	scaffold  "true" puts an optional setting's example into scaffolds as a live line
//	enum      the allowed values, separated by commas
//	min, max  bounds on a number
//	maxbytes  a bound on text
//	clamp     "true" says that a value past a bound is surely mended by bringing it to that bound
//	secret    "true" keeps the value out of every output; "named" does so for what has a secret's name within it
//	role      path, url, route, command, sql or expression
//	address   "true" says that it is a part of where or how the connector connects, which on a connection is the operator's
//	plain     "true" says that it chooses what is read or written, but not how values are read
//	          or named, so a config may set it on a connection that has masks
//	all       for a list of names: the item that means all of them, which true and a bare flag stand for
//	formerly  other tools' names for the key, separated by commas
//
// Fields may be strings, bools, integers, floats, structs, slices, Pairs,
// Template or *Value, or pointers to these. Embedded structs are flattened.
package setting

import (
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// Field describes one setting.
type Field struct {
	Name     string `json:"name,omitempty"`
	Doc      string `json:"doc,omitempty"`
	Kind     Kind   `json:"kind"`
	Role     Role   `json:"role,omitempty"`
	Required bool   `json:"required,omitempty"`
	Secret   bool   `json:"secret,omitempty"`
	// HoldsSecrets says that whatever is within it under a secret's name is one.
	HoldsSecrets bool `json:"holds_secrets,omitempty"`
	// Templated says that it is a Template.
	Templated bool     `json:"templated,omitempty"`
	Address   bool     `json:"address,omitempty"`
	Scaffold  bool     `json:"scaffold,omitempty"`
	Plain     bool     `json:"plain,omitempty"`
	All       string   `json:"all,omitempty"`
	Default   string   `json:"default,omitempty"`
	Example   string   `json:"example,omitempty"`
	Choices   []string `json:"choices,omitempty"`
	Formerly  []string `json:"formerly,omitempty"`
	Min       *float64 `json:"min,omitempty"`
	Max       *float64 `json:"max,omitempty"`
	MaxBytes  int      `json:"max_bytes,omitempty"`
	Clamp     bool     `json:"clamp,omitempty"`
	// Item describes a list's items or a map's values, and Fields an object's keys.
	Item   *Field  `json:"item,omitempty"`
	Fields []Field `json:"fields,omitempty"`

	index []int
}

// Kind is the shape of a setting's value.
type Kind string

// The kinds.
const (
	KindString Kind = "string"
	KindInt    Kind = "integer"
	KindFloat  Kind = "number"
	KindBool   Kind = "boolean"
	KindList   Kind = "list"
	KindMap    Kind = "map"
	KindObject Kind = "object"
	KindAny    Kind = "any"
)

// Role says what a text setting reaches, which decides how it is screened and how directives land in it.
type Role string

// The roles.
const (
	RolePath       Role = "path"
	RoleURL        Role = "url"
	RoleCommand    Role = "command"
	RoleSQL        Role = "sql"
	RoleExpression Role = "expression"
	// RoleRoute is what follows a URL. The connector escapes the values in it.
	RoleRoute Role = "route"
)

// Pairs is a map that keeps the order in which it was written.
type Pairs[T any] []Pair[T]

// Pair is an entry of Pairs.
type Pair[T any] struct {
	Key   string
	Value T
}

// Get returns the value at key.
func (p Pairs[T]) Get(key string) (value T, ok bool) {
	for _, pair := range p {
		if pair.Key == key {
			return pair.Value, true
		}
	}
	return value, false
}

// Keys lists the keys in order.
func (p Pairs[T]) Keys() []string {
	keys := make([]string, len(p))
	for i, pair := range p {
		keys[i] = pair.Key
	}
	return keys
}

func (Pairs[T]) isPairs() {}

// Chooser is a type with a fixed set of values. An integer type holds the index of its choice.
type Chooser interface{ Choices() []string }

var (
	templateType = reflect.TypeFor[Template]()
	valueType    = reflect.TypeFor[*Value]()
	chooserType  = reflect.TypeFor[Chooser]()
	pairsType    = reflect.TypeFor[interface{ isPairs() }]()
)

// Describe returns the field tree of the struct type S. It panics on a type or tag that it does not support.
func Describe[S any]() Field { return describe(reflect.TypeFor[S]()) }

func describe(t reflect.Type) Field {
	switch {
	case t == valueType:
		return Field{Kind: KindAny}
	case t.Kind() == reflect.Pointer:
		return describe(t.Elem())
	case t.Implements(chooserType):
		return Field{Kind: KindString, Choices: reflect.Zero(t).Interface().(Chooser).Choices()}
	case t == templateType || t.Kind() == reflect.String:
		return Field{Kind: KindString, Templated: t == templateType}
	case t.Implements(pairsType):
		return Field{Kind: KindMap, Item: new(describe(t.Elem().Field(1).Type))}
	case t.Kind() == reflect.Slice:
		return Field{Kind: KindList, Item: new(describe(t.Elem()))}
	case t.Kind() == reflect.Bool:
		return Field{Kind: KindBool}
	case t.Kind() == reflect.Int || t.Kind() == reflect.Int64:
		return Field{Kind: KindInt}
	case t.Kind() == reflect.Float64:
		return Field{Kind: KindFloat}
	case t.Kind() == reflect.Struct:
		object := Field{Kind: KindObject}
		for _, member := range reflect.VisibleFields(t) {
			if _, tagged := member.Tag.Lookup("json"); tagged {
				object.Fields = append(object.Fields, describeMember(member))
			}
		}
		return object
	}
	panic("setting: unsupported type " + t.String())
}

func describeMember(member reflect.StructField) Field {
	f, tag := describe(member.Type), member.Tag
	f.index = member.Index
	f.Name, _, _ = strings.Cut(tag.Get("json"), ",")
	f.Doc, f.Default, f.Example = tag.Get("doc"), tag.Get("default"), tag.Get("example")
	f.Required, f.Scaffold = tag.Get("required") == "true", tag.Get("scaffold") == "true"
	f.Formerly, f.Plain, f.All = commaList(tag.Get("formerly")), tag.Get("plain") == "true", tag.Get("all")

	f.HoldsSecrets, f.Address = tag.Get("secret") == "named", tag.Get("address") == "true"

	leaf := &f
	for leaf.Item != nil {
		leaf = leaf.Item
	}
	leaf.Role, leaf.Secret = Role(tag.Get("role")), tag.Get("secret") == "true"
	leaf.Min, leaf.Max, leaf.Clamp = bound(tag.Get("min")), bound(tag.Get("max")), tag.Get("clamp") == "true"
	if limit := bound(tag.Get("maxbytes")); limit != nil {
		leaf.MaxBytes = int(*limit)
	}
	if choices := commaList(tag.Get("enum")); choices != nil {
		leaf.Choices = choices
	}
	return f
}

func commaList(text string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(text, ",")
}

func bound(text string) *float64 {
	if text == "" {
		return nil
	}
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		panic("setting: " + err.Error())
	}
	return &value
}

// Member returns an object's field of that name, or nil.
func (f *Field) Member(name string) *Field {
	for i := range f.Fields {
		if f.Fields[i].Name == name {
			return &f.Fields[i]
		}
	}
	return nil
}

// Locates reports whether it has a part in where the connector connects, or in how it does.
func (f *Field) Locates() bool {
	return f.Address || f.Role == RoleURL || f.Role == RoleCommand || (f.Item != nil && f.Item.Locates())
}

var secretName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(?:password|passwd|secret|token|signature|credentials?|authorization|cookie|(?:api|access|app|auth|private|secret|subscription)[_-]?key)$|^(?:key|sig|auth|appid|pwd)$`)
})

// NamesSecret reports whether a header, a parameter or a key of this name is likely to hold one.
func NamesSecret(name string) bool { return secretName().MatchString(name) }

// Names lists an object's keys.
func (f *Field) Names() []string {
	names := make([]string, len(f.Fields))
	for i := range f.Fields {
		names[i] = f.Fields[i].Name
	}
	return names
}

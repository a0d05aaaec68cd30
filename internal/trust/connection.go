package trust

import (
	"path"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/transform"
	"github.com/penstock-io/penstock/record"
)

// Terms is what an operator says of a connection, beside its connector's own settings.
type Terms struct {
	Type          string                `json:"type" required:"true" example:"postgres" doc:"The connector. Its settings stand beside these keys, and no config can see or change them."`
	Description   string                `json:"description" maxbytes:"1024" example:"The web shop's database" doc:"What it is, for agents and people."`
	Access        Access                `json:"access" enum:"read,write,read-write" default:"read" doc:"Whether it may be a source, a sink or both."`
	Root          string                `json:"root" role:"path" example:"incoming" doc:"For a connector with a path: the folder under which a config chooses its own."`
	Streams       []string              `json:"streams" example:"[orders, \"line_*\"]" doc:"The only tables or files that it offers, by name or glob. By default all."`
	Mask          setting.Pairs[string] `json:"mask" enum:"redact,hash,partial" example:"{\"*email*\": hash}" doc:"Columns to hide as rows leave the source: a column, table.column or a glob, and the method."`
	MaskKey       string                `json:"mask_key" secret:"true" example:"${env:MASK_KEY}" doc:"The secret that hash needs."`
	MaskUnrelated []string              `json:"mask_unrelated" example:"[coupon]" doc:"Keys of JSON rows, by name or glob, that are no masked ones under new names. It lifts no mask."`
}

// Access is the directions in which a connection may be used.
type Access string

// The directions.
const (
	Read      Access = "read"
	Write     Access = "write"
	ReadWrite Access = "read-write"
)

// Includes reports whether the access covers Read, or Write.
func (a Access) Includes(direction Access) bool { return a == direction || a == ReadWrite }

// Narrowed reports whether the connection shows less than its system holds.
func (t *Terms) Narrowed() bool { return t.Streams != nil || len(t.Mask) > 0 }

// Connection is a system that the operator has named.
type Connection struct {
	Name string
	Terms
	// Own lists the connector's settings that the operator gave.
	Own []string
}

// Setting judges a setting that a config gives beside the connection's name.
func (c *Connection) Setting(field *setting.Field) *fault.Error {
	leaf := field
	for leaf.Item != nil {
		leaf = leaf.Item
	}
	refuse := func(reason string) *fault.Error {
		return fault.New(fault.TrustOverride, "%s cannot be set here: %s", field.Name, reason)
	}
	switch {
	case leaf.Role == setting.RoleSQL && c.Narrowed():
		return fault.New(fault.TrustQuery, "%s is refused on the connection %s, which has streams or masks", field.Name, c.Name)
	case slices.Contains(c.Own, field.Name):
		return refuse("the connection " + c.Name + " sets it")
	case field.Locates() || leaf.Secret || (leaf.Role == setting.RolePath && c.Root == ""):
		return refuse("the connection " + c.Name + " has its own address and credentials")
	case len(c.Mask) > 0 && !field.Plain:
		return refuse("it could lead past the masks of the connection "+c.Name).
			Suggest("Use a transform instead, or ask the operator to set %s on the connection in penstock.yaml.", field.Name)
	}
	return nil
}

// Screen returns the screen for the connection's connector, when this caller uses it. The address is the
// operator's, so it is not screened; a path is confined to root, and a query is still the caller's.
func (c *Connection) Screen(caller *Policy, root Place, ownQuery bool) connector.Screen {
	return &connectionScreen{c, caller, root, ownQuery}
}

type connectionScreen struct {
	*Connection
	caller   *Policy
	root     Place
	ownQuery bool
}

func (s *connectionScreen) Path(path string) (string, *fault.Error) {
	if s.Root == "" {
		return "", s.caller.keepPrivate(path)
	}
	if !s.root.holds(path) {
		return "", fault.New(fault.TrustPath, "the path is, or leads to, a place outside the root of the connection %s", s.Name).
			Suggest("Give a path relative to that root; discover lists what is there. --allow-path does not widen a connection.")
	}
	// What holds this root, or is this root, was opened by the operator's own choice.
	inner := slices.DeleteFunc(slices.Clone(s.caller.Reserved), func(place Place) bool { return place.holds(s.root.path) })
	if covered(inner, path) {
		return "", reservedPath()
	}
	return s.root.path, s.caller.keepPrivate(path)
}

func (*connectionScreen) Peer(connector.Peer) *fault.Error { return nil }

func (s *connectionScreen) Privilege(privilege connector.Privilege) *fault.Error {
	if privilege == connector.AnyQuery && !s.ownQuery {
		return s.caller.Privilege(privilege)
	}
	return nil
}

// Object gives the same refusal whether or not the object exists.
func (s *connectionScreen) Object(object record.Object) *fault.Error {
	names := object.Names()
	switch {
	case slices.ContainsFunc(names, func(name string) bool { return slices.Contains(s.Streams, name) }):
		return nil
	case s.Streams != nil && !slices.ContainsFunc(s.Streams, func(pattern string) bool { return Lists(pattern, &object) }):
		return fault.New(fault.TrustStream, "the connection %s does not offer %s", s.Name, fault.Quote(object.Name)).
			Suggest("%s The operator can add to its streams in penstock.yaml.", fault.Choose(object.Name, s.Streams))
	case object.Derived && s.Narrowed():
		return fault.New(fault.TrustStream, "the connection %s does not offer %s: a view or system table could show what the connection hides", s.Name, fault.Quote(object.Name)).
			Suggest("Read the tables, or ask the operator to add its exact name to the connection's streams in penstock.yaml.")
	}
	return nil
}

func (s *connectionScreen) Cursor(object record.Object, column string) *fault.Error {
	if methodFor(s.maskRules(), &object, column) == "" {
		return nil
	}
	return fault.New(fault.TrustOverride, "%s cannot be a cursor: the connection %s masks it", fault.Quote(column), s.Name).Suggest("discover lists the cursors that would work.")
}

func (s *connectionScreen) Masks() bool { return len(s.Mask) > 0 }

func (s *connectionScreen) Masked(object record.Object, column string, values *record.Column) record.Column {
	if method := methodFor(s.maskRules(), &object, column); method != "" {
		return transform.Mask(values, method, s.MaskKey)
	}
	return *values
}

// Lists reports whether an entry of streams names the object. A glob reaches into another schema only if it has a dot.
func Lists(pattern string, object *record.Object) bool {
	return slices.ContainsFunc(object.Names(), func(name string) bool {
		return strings.Contains(name, ".") == strings.Contains(pattern, ".") && Matches(pattern, name)
	})
}

// Matches reports whether the name is the pattern, or fits it as a glob in which a star stands for any text.
func Matches(pattern, name string) bool {
	plain := func(text string) string { return strings.ReplaceAll(text, "/", "\x00") }
	matched, _ := path.Match(plain(pattern), plain(name)) // a malformed glob can still be a name
	return matched || pattern == name
}

package api

import (
	"cmp"
	"context"
	"strings"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/edit"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/spec"
)

type addConnectionArguments struct {
	Name        string                `json:"name" required:"true" doc:"What configs will call it."`
	Type        string                `json:"type" doc:"The connector. By default what --url, --path or --root suggests."`
	URL         string                `json:"url" doc:"The server's address. Write '${env:NAME}', in single quotes, to keep it out of the file."`
	Path        string                `json:"path" doc:"One fixed file, folder or glob, which starts at the workspace."`
	Root        string                `json:"root" doc:"The folder under which configs choose their own path."`
	Description string                `json:"description" doc:"What it is, for agents and people."`
	Access      string                `json:"access" enum:"read,write,read-write" doc:"Whether it may be a source, a sink or both. By default read."`
	Streams     []string              `json:"streams" doc:"The only tables or files that it offers, by name or glob."`
	Mask        setting.Pairs[string] `json:"mask" doc:"A column, table.column or glob to hide, and how: redact, hash or partial."`
	MaskKey     string                `json:"mask_key" doc:"The secret that hash needs, such as '${env:MASK_KEY}'."`
	Set         setting.Pairs[string] `json:"set" doc:"Another setting of the connector. Write a list or map as YAML, in brackets."`
}

// kind returns "" if nothing shows the type.
func (in *addConnectionArguments) kind() string {
	switch {
	case in.Type != "":
		return in.Type
	case strings.Contains(in.URL, "://") || (in.Path != "" && !strings.Contains(in.Path, "${")):
		guess, _ := blockAt(cmp.Or(in.URL, in.Path)) // an unknown scheme has no type
		return guess.Type
	case in.Root != "":
		return "file"
	}
	return ""
}

// entry is the connection as penstock.yaml will have it.
func (in *addConnectionArguments) entry() (*setting.Value, error) {
	if in.kind() == "" {
		return nil, fault.New(fault.InvalidArgument, "the connection's type cannot be told from its address").Suggest("Add --type; list_connectors has the types.")
	}
	text := func(value string) *setting.Value { return &setting.Value{Shape: setting.Text, Text: value} }
	entry := &setting.Value{Shape: setting.Map}
	add := func(to *setting.Value, key string, value *setting.Value) {
		to.Entries = append(to.Entries, setting.Entry{Key: key, Value: value})
	}
	for _, given := range [][2]string{
		{"type", in.kind()}, {"description", in.Description}, {"url", in.URL}, {"path", in.Path}, {"root", in.Root}, {"access", in.Access}, {"mask_key", in.MaskKey},
	} {
		if given[1] != "" {
			add(entry, given[0], text(given[1]))
		}
	}
	if in.Streams != nil {
		add(entry, "streams", &setting.Value{Shape: setting.List})
		for _, name := range in.Streams {
			entry.Get("streams").Items = append(entry.Get("streams").Items, text(name))
		}
	}
	if in.Mask != nil {
		add(entry, "mask", &setting.Value{Shape: setting.Map})
		for _, rule := range in.Mask {
			add(entry.Get("mask"), rule.Key, text(rule.Value))
		}
	}
	for _, other := range in.Set {
		if entry.Get(other.Key) != nil {
			return nil, fault.New(fault.InvalidArgument, "%s is given twice", other.Key).Suggest("Leave it out of --set.")
		}
		value := edit.Scalar(other.Value)
		if parsed, err := spec.Parse(other.Value); err == nil && strings.IndexAny(other.Value, "[{") == 0 {
			value = parsed
		}
		add(entry, other.Key, value)
	}
	return entry, nil
}

type addedConnection struct {
	Name string `json:"name"`
	Type string `json:"type"`
	reported
}

func (s *Service) addConnection() *op.Operation {
	return op.New(op.About{
		Name: "add_connection", Command: "connections add", Title: "Add a connection", CommandOnly: true, Writes: true,
		Scope: access.WorkspaceAdmin, Storeless: true,
		Description: "Adds a connection to penstock.yaml, and leaves the rest of that file as it is. It connects to nothing.",
		Positional:  []string{"name"}, Example: "penstock connections add shop --type postgres --url '${env:SHOP_URL}' --streams orders,customers --mask '*email*=redact'",
	}, func(_ context.Context, _ *op.Call, in addConnectionArguments) (*addedConnection, error) {
		entry, err := in.entry()
		if err != nil {
			return nil, err
		}
		before, invalid := s.operatorText()
		if invalid != nil {
			return nil, invalid
		}
		after, added, invalid := s.withConnection(before, in.Name, entry)
		if invalid != nil {
			return nil, invalid
		}
		if err := edit.Save(s.operatorPath(), before, after); err != nil {
			return nil, err
		}
		return &addedConnection{added.Name, added.Type, report(added.LiteralSecrets(s.catalog()), op.ResultBytes)}, nil
	})
}

// withConnection returns the operator's text with a new entry, if that can be used.
func (s *Service) withConnection(text, name string, entry *setting.Value) (string, *spec.Connection, *fault.Error) {
	operator, err := spec.ParseOperator(text, s.catalog())
	if err != nil {
		return "", nil, err
	}
	if operator.Connection(name) != nil {
		return "", nil, fault.New(fault.InvalidArgument, "there is a connection %s already", fault.Quote(name)).Suggest("Choose another name, or edit it in %s.", spec.OperatorFile)
	}
	if text, err = edit.Insert(text, fault.Pointer("connections", name), entry); err != nil {
		return "", nil, err
	}
	if operator, err = spec.ParseOperator(text, s.catalog()); err != nil {
		return "", nil, err
	}
	added := operator.Connection(name)
	if len(added.Faults) > 0 {
		// The fault starts with its line in a text that is never written.
		first := added.Faults[0]
		_, problem, _ := strings.Cut(first.Message, ": ")
		return "", nil, fault.New(first.Code, "the connection was not added: %s", problem).Suggest("%s", first.Suggestion)
	}
	return text, added, nil
}

func (c *addedConnection) Summary() any {
	return struct {
		Warnings int `json:"warnings"`
	}{len(c.Findings)}
}

func (c *addedConnection) Show(screen *op.Screen) {
	c.show(screen)
	screen.Line("Added the %s connection %s to %s. Try it with: penstock connections test %[2]s", c.Type, c.Name, spec.OperatorFile)
}

package api

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/spec"
)

type listConnectorsArguments struct {
	Kind string `json:"kind" enum:"source,sink,transform,state_store,connection" doc:"List only this kind."`
}

type connectorList struct {
	Sources     []connector.Info `json:"sources"`
	Sinks       []connector.Info `json:"sinks"`
	Transforms  []connector.Info `json:"transforms"`
	StateStores []connector.Info `json:"state_stores"`
	connectionList
	// Findings says why a file in the folder of plugins is left out.
	Findings fault.List `json:"findings,omitempty"`
}

type kindList struct {
	kind string
	list *[]connector.Info
}

func (l *connectorList) kinds() []kindList {
	return []kindList{{"source", &l.Sources}, {"sink", &l.Sinks}, {"transform", &l.Transforms}, {"state_store", &l.StateStores}}
}

func infos[T any](definitions []connector.Definition[T]) []connector.Info {
	list := make([]connector.Info, len(definitions))
	for i, definition := range definitions {
		list[i] = definition.Info
	}
	return list
}

func (s *Service) listConnectors() *op.Operation {
	return op.New(op.About{
		Name: "list_connectors", Command: "connectors list", Title: "List connectors",
		Scope: access.CatalogRead, ForTenants: true,
		Route:       "GET /v1/connectors",
		Description: "Lists the sources, sinks, transforms and named connections that a pipeline can use. Start here.",
		Positional:  []string{"kind"}, Example: "penstock connectors list source",
	}, func(_ context.Context, call *op.Call, in listConnectorsArguments) (*connectorList, error) {
		catalog, warnings := s.plugins.Described(s.builtIn)
		warnings, _ = op.Fit(warnings, op.ResultBytes/6)
		list := &connectorList{
			Sources: infos(catalog.Sources), Sinks: infos(catalog.Sinks), Transforms: infos(catalog.Transforms), Findings: warnings,
			StateStores: []connector.Info{
				{Name: "sqlite", Description: "Records runs in a file, by default in the workspace.", Tier: connector.Tested},
				{Name: "memory", Description: "Records runs until the process ends.", Tier: connector.Tested},
			},
		}
		for _, k := range list.kinds() {
			if *k.list == nil || (in.Kind != "" && in.Kind != k.kind) {
				*k.list = []connector.Info{}
			}
		}
		if list.Connections = []offeredConnection{}; call.Tenant != "" || (in.Kind != "" && in.Kind != "connection") {
			return list, nil
		}
		operator, invalid := s.operator(call)
		if invalid != nil {
			return list, invalid
		}
		list.Connections, list.Truncated = s.offered(operator)
		return list, nil
	})
}

func (l *connectorList) Summary() any {
	return struct {
		Sources     int `json:"sources"`
		Sinks       int `json:"sinks"`
		Transforms  int `json:"transforms"`
		Connections int `json:"connections"`
	}{len(l.Sources), len(l.Sinks), len(l.Transforms), len(l.Connections)}
}

func (l *connectorList) Show(screen *op.Screen) {
	rows := [][]string{{"KIND", "NAME", "TIER", "DESCRIPTION"}}
	for _, k := range l.kinds() {
		for _, info := range *k.list {
			rows = append(rows, []string{k.kind, info.Name, string(info.Tier), info.Description})
		}
	}
	for _, c := range l.Connections {
		rows = append(rows, []string{"connection", c.Name, string(c.Tier), c.Description})
	}
	screen.Table(rows)
	reported{Findings: l.Findings}.show(screen)
}

type schemaArguments struct {
	Kind string `json:"kind" required:"true" enum:"source,sink,transform" doc:"A name may be both a source and a sink."`
	Name string `json:"name" required:"true" doc:"As list_connectors gives it."`
}

type connectorSchema struct {
	Kind    string          `json:"kind"`
	Name    string          `json:"name"`
	Schema  json.RawMessage `json:"schema"`
	Example string          `json:"example"`
}

func (s *Service) getConnectorSchema() *op.Operation {
	return op.New(op.About{
		Name: "get_connector_schema", Command: "connectors schema", Title: "Show a connector's settings",
		Scope: access.CatalogRead, ForTenants: true,
		Route: "GET /v1/connectors/{kind}/{name}", Offline: true,
		Description: "Gives the JSON Schema of one source's, sink's or transform's settings, and an example in YAML.",
		Positional:  []string{"kind", "name"}, Example: "penstock connectors schema sink postgres",
		Complete: func(words []string) []string { return s.names(strings.Join(words, " ")) },
	}, func(_ context.Context, _ *op.Call, in schemaArguments) (*connectorSchema, error) {
		catalog := s.plugins.Catalog(s.builtIn, in.Name)
		switch in.Kind {
		case "source":
			return describe(in, "source", catalog.Sources)
		case "sink":
			return describe(in, "sink", catalog.Sinks)
		}
		return describe(in, "transforms", catalog.Transforms, spec.StepFields().Fields...)
	})
}

// names lists the connectors of a kind.
func (s *Service) names(kind string) []string {
	return map[string][]string{
		"source": connector.Names(s.catalog().Sources), "sink": connector.Names(s.catalog().Sinks), "transform": connector.Names(s.catalog().Transforms),
	}[kind]
}

func describe[T any](in schemaArguments, key string, definitions []connector.Definition[T], shared ...setting.Field) (*connectorSchema, error) {
	definition, err := find(in.Kind, definitions, in.Name)
	if err != nil {
		return nil, err
	}
	return &connectorSchema{
		Kind: in.Kind, Name: in.Name, Example: spec.Example(key, definition.Info, definition.Settings()),
		Schema: op.Marshal(spec.BlockSchema(definition.Info, definition.Settings(), shared...)),
	}, nil
}

func find[T any](kind string, definitions []connector.Definition[T], name string) (connector.Definition[T], error) {
	definition, known := connector.Find(definitions, name)
	if !known {
		return definition, fault.New(fault.NotFound, "there is no %s %s", kind, fault.Quote(name)).Suggest("%s", fault.Choose(name, connector.Names(definitions)))
	} else if problem := definition.Problem(); problem != nil {
		return definition, problem
	}
	return definition, nil
}

func (c *connectorSchema) Summary() any {
	return struct {
		Kind string `json:"kind"`
		Name string `json:"name"`
	}{c.Kind, c.Name}
}

func (c *connectorSchema) Show(screen *op.Screen) {
	schema, err := setting.ParseJSON(c.Schema)
	if err != nil {
		screen.Problem(err)
		return
	}
	text := func(v *setting.Value, key string) string { return cmp.Or(v.Get(key), &setting.Value{}).Text }
	required := texts(schema.Get("required"))
	rows := [][]string{{"SETTING", "TYPE", "DEFAULT", "DESCRIPTION"}}
	for _, entry := range schema.Get("properties").Entries[1:] {
		kind, fallback := cmp.Or(strings.Join(texts(entry.Value.Get("enum")), "|"), text(entry.Value, "type")), text(entry.Value, "default")
		if slices.Contains(required, entry.Key) {
			fallback = "(required)"
		}
		rows = append(rows, []string{entry.Key, kind, fallback, text(entry.Value, "description")})
	}
	screen.Document(text(schema, "description") + "\n\n")
	screen.Table(rows)
	screen.Document("\n" + c.Example)
}

func texts(list *setting.Value) (items []string) {
	for _, item := range cmp.Or(list, &setting.Value{}).Items {
		items = append(items, item.Text)
	}
	return items
}

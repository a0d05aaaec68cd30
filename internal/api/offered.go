package api

import (
	"cmp"
	"context"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/trust"
)

// offeredConnection is what anyone may know of a connection.
type offeredConnection struct {
	connector.Info
	Type    string       `json:"type"`
	Access  trust.Access `json:"access"`
	Streams []string     `json:"streams,omitempty"`
	// Masks holds each pattern and its method, as "pattern: method".
	Masks []string `json:"masks,omitempty"`
	// Broken says that its entry has a fault, which the operator sees by testing it.
	Broken bool `json:"broken,omitempty"`
}

func (s *Service) offered(operator *spec.Operator) (connections []offeredConnection, truncated bool) {
	const listBytes = 600
	for _, c := range operator.Connections {
		shown := offeredConnection{Type: c.Type, Access: c.Access, Broken: len(c.Faults) > 0}
		catalog := s.plugins.Catalog(s.builtIn, c.Type)
		source, _ := connector.Find(catalog.Sources, c.Type)
		sink, _ := connector.Find(catalog.Sinks, c.Type)
		shown.Info = connector.Info{Name: c.Name, Description: cmp.Or(c.Description, "A "+c.Type+" connection."), Tier: cmp.Or(source.Tier, sink.Tier)}
		var manyStreams, manyMasks bool
		shown.Streams, manyStreams = op.Fit(c.Streams, listBytes)
		shown.Masks, manyMasks = op.Fit(spelt(c.Mask), listBytes)
		connections, truncated = append(connections, shown), truncated || manyStreams || manyMasks
	}
	connections, many := op.Fit(connections, op.ResultBytes*2/3)
	return connections, truncated || many
}

func spelt(pairs setting.Pairs[string]) (entries []string) {
	for _, pair := range pairs {
		entries = append(entries, pair.Key+": "+pair.Value)
	}
	return entries
}

type connectionList struct {
	Connections []offeredConnection `json:"connections"`
	Truncated   bool                `json:"truncated,omitempty"`
}

func (s *Service) listConnections() *op.Operation {
	return op.New(op.About{
		Name: "list_connections", Command: "connections list", Title: "List connections", CommandOnly: true,
		Scope:       access.CatalogRead,
		Description: "Lists the connections in penstock.yaml, as agents see them.", Example: "penstock connections list",
	}, func(_ context.Context, call *op.Call, _ struct{}) (*connectionList, error) {
		operator, invalid := s.operator(call)
		if invalid != nil {
			return nil, invalid
		}
		var list connectionList
		list.Connections, list.Truncated = s.offered(operator)
		return &list, nil
	})
}

func (l *connectionList) Summary() any {
	return struct {
		Connections int `json:"connections"`
	}{len(l.Connections)}
}

func (l *connectionList) Show(screen *op.Screen) {
	if len(l.Connections) == 0 {
		screen.Line("No connections. Add one with: penstock connections add")
		return
	}
	rows := [][]string{{"NAME", "TYPE", "ACCESS", "STREAMS", "MASKS", "DESCRIPTION"}}
	for _, c := range l.Connections {
		if c.Broken {
			c.Description = "Has a fault; see: penstock connections test " + c.Name
		}
		rows = append(rows, []string{c.Name, c.Type, string(c.Access), cmp.Or(strings.Join(c.Streams, ", "), "all"), strings.Join(c.Masks, ", "), c.Description})
	}
	screen.Table(rows)
}

type testConnectionsArguments struct {
	Name string `json:"name" doc:"The connection. By default all of them."`
}

func (s *Service) testConnections() *op.Operation {
	return op.New(op.About{
		Name: "test_connections", Command: "connections test", Title: "Test connections", CommandOnly: true, Reaches: true,
		Scope:       access.WorkspaceAdmin,
		Description: "Checks that a connection's entry is valid, that its system can be reached and logged in to, and that its masks match.",
		Positional:  []string{"name"}, Example: "penstock connections test shop",
	}, func(ctx context.Context, call *op.Call, in testConnectionsArguments) (*diagnosis, error) {
		operator, invalid := s.operator(call)
		if invalid != nil {
			return nil, invalid
		}
		names := operator.Names()
		if in.Name != "" {
			names = []string{in.Name}
		} else if len(names) == 0 {
			return nil, fault.New(fault.NotFound, "%s names no connections", spec.OperatorFile).Suggest("Add one with penstock connections add.")
		}
		var checks []connector.Check
		for _, name := range names {
			c, err := s.named(call, name)
			if err != nil {
				return nil, err
			}
			limited, cancel := context.WithTimeout(ctx, readingTime)
			checks = append(checks, s.checkConnection(limited, call, c, true)...)
			cancel()
		}
		return diagnose(checks)
	})
}

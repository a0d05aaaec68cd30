package spec

import (
	"cmp"
	"context"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/trust"
	"github.com/penstock-io/penstock/record"
)

// scope is what the directives of one stream stand for.
type scope struct {
	// stream, if set, is the value of ${stream}. Otherwise that is left for the connector to fill in.
	stream string
	// parent is nil unless the stream has one. values is nil until there is a parent row.
	parent *parentUse
	values []record.ParentValue
}

// parentUse gathers the fields that a child stream uses.
type parentUse struct {
	fields []string
	// spreading says that the sink is being built, and spread is the field that it uses.
	spreading bool
	spread    string
}

func (l *loader) parentField(field string) (setting.Part, *fault.Error) {
	pending, use := setting.Part{Kind: setting.Pending}, l.scope.parent
	if i := slices.IndexFunc(l.scope.values, func(value record.ParentValue) bool { return value.Field == field }); i >= 0 {
		return setting.Part{Kind: setting.Bound, Text: l.scope.values[i].Text, Type: l.scope.values[i].Type, Foreign: true, Cell: true}, nil
	}
	switch {
	case use == nil || field == "":
		return pending, fault.New(fault.FieldInvalid, "${parent.%s} is outside a stream that has a parent", field).Suggest("Use it in the source, sink or transforms of an entry of streams that has parent.")
	case l.scope.values != nil:
		return pending, fault.New(fault.ConfigUnresolved, "the row was read without ${parent.%s}", field).Suggest("Run the stream again.")
	case use.spreading && cmp.Or(use.spread, field) != field:
		return pending, fault.New(fault.FieldInvalid, "a sink can use only one of the parent's fields").Suggest("Join them into one column with set on the parent.")
	case !slices.Contains(use.fields, field):
		use.fields = append(use.fields, field)
	}
	if use.spreading {
		use.spread = field
		return setting.Part{Kind: setting.Stream}, nil
	}
	return pending, nil
}

// rebuilder calls build with a loader that has a parent row's values, and returns what that finds.
type rebuilder func(values []record.ParentValue, build func(*loader)) error

// later keeps the loader as it is now, for a run that outlasts the load.
func (l *loader) later() rebuilder {
	kept := *l
	kept.ctx, kept.findings, kept.secretTexts = context.WithoutCancel(l.ctx), nil, nil
	return func(values []record.ParentValue, build func(*loader)) error {
		kept.building.Lock()
		defer kept.building.Unlock()
		again := kept
		again.scope.values = append([]record.ParentValue{}, values...)
		build(&again)
		return again.findings.Err()
	}
}

// adopt makes the row's source one that is read for each row of its parent.
func (s *streamLoader) adopt(r *Row, picking []string, again rebuilder) {
	end, parent := s.pipeline.Source(r.Feed.Reader), s.pipeline.Row(r.Parent).Feed
	if r.Feed.Read() == connector.CDC {
		s.report(end.Place(fault.New(fault.FieldInvalid, "a stream that has a parent cannot read changes").At("read").Suggest("Set read to full or incremental.")))
		return
	}
	// What a sink's own transforms do is no part of the parent's rows.
	parent = &engine.Feed{Reader: parent.Reader, Name: parent.Name, Steps: parent.Steps[:len(parent.Steps)-len(s.sink.steps)]}
	r.Feed.Source = &engine.Children{Name: r.Name, Parent: parent, Fields: s.scope.parent.fields, Picking: picking, Concurrency: max(r.keys.Concurrency, 1), Like: r.Feed.Source,
		For: func(values []record.ParentValue) (source connector.Source, _ error) {
			err := again(values, func(l *loader) {
				_, source, _ = buildAt(l, "source", l.Catalog.Sources, end.block.Clone(), end.Site, trust.Read)
			})
			return source, err
		}}
}

package plugin

import (
	"context"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/wire"
	"github.com/penstock-io/penstock/record"
)

// binder keeps a transform bound to the stream and schema of the last batch.
type binder struct {
	connector.Transform
	stream  string
	schema  *record.Schema
	binding *connector.Binding
}

func (b *binder) answer(_ context.Context, request wire.Frame) (wire.Frame, error) {
	var stream string
	if err := request.Read(&stream); err != nil || request.Batch == nil {
		return done(nil), unknown(request)
	}
	if input := request.Batch.Schema; stream != b.stream || !input.Equal(b.schema) {
		binding, err := b.Bind(stream, input)
		if err != nil {
			return done(nil), err
		}
		b.stream, b.schema, b.binding = stream, input, binding
	}
	if request.Type == wire.Bind {
		return done(b.describe()), nil
	}
	var spelt wire.Applied
	applied, err := b.binding.Apply(request.Batch, func(row int, cause *fault.Error) error {
		spelt.Rejected = append(spelt.Rejected, wire.Rejection{Row: row, Cause: *cause})
		return nil
	})
	spelt.From = applied.From
	return done(spelt).With(applied.Batch), err
}

func (b *binder) describe() wire.Bound {
	binding := b.binding
	bound := wire.Bound{Schema: wire.SchemaOf(binding.Schema), Inputs: map[string][]string{}, Reads: binding.Reads, Drops: binding.Drops, Multiplies: binding.Multiplies, Missing: binding.Missing}
	bound.Keeps = slices.DeleteFunc(b.schema.Names(), func(name string) bool { return !binding.Kept(name) })
	for _, name := range binding.Schema.Names() {
		if binding.Inputs != nil {
			bound.Inputs[name] = binding.Inputs(name)
		}
	}
	return bound
}

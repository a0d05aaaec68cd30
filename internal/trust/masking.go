package trust

import (
	"context"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/internal/transform"
	"github.com/penstock-io/penstock/record"
)

// Masking is what becomes of an object's batches of one schema. A nil one changes nothing.
type Masking struct {
	input, output *record.Schema
	methods       []string
	key           string
}

// Apply returns the batch with its masked columns replaced. Several goroutines may call it at once.
func (m *Masking) Apply(batch *record.Batch) *record.Batch {
	if m == nil {
		return batch
	}
	columns := slices.Clone(batch.Columns)
	for i, method := range m.methods {
		if method != "" {
			columns[i] = transform.Mask(&batch.Columns[i], method, m.key)
		}
	}
	return batch.With(m.output, columns)
}

// Admit refuses a batch in which a masked column may have been renamed. It judges by earlier ones, so it wants them in order.
func (v *Veil) Admit(ctx context.Context, batch *record.Batch, preview bool) (masking *Masking, err error) {
	if !v.Masks() || len(batch.Schema.Fields) == 0 {
		return nil, nil
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	object := objectOf(batch.Stream, batch.Origin)
	bind := func() (err error) {
		masking, err = v.bind(ctx, object, batch)
		return err
	}
	if object.Sparse {
		err = v.judgeKeys(ctx, object, batch, preview, bind)
		return masking, err
	} else if err := bind(); err != nil {
		return nil, err
	}
	for i, field := range batch.Schema.Fields {
		// The files of one stream share their columns, so one that lacks this column may have it under another name.
		if masking.methods[i] != "" && batch.Origin.File != "" && batch.Lacks(i) && !v.spelledOtherwise(object, batch, field.Name) {
			return nil, v.unmatched(object, field.Name)
		}
	}
	return masking, nil
}

func objectOf(stream string, origin record.Origin) *record.Object {
	if origin.Object == nil {
		return &record.Object{Name: stream}
	}
	return origin.Object
}

func (v *Veil) bind(ctx context.Context, object *record.Object, batch *record.Batch) (*Masking, error) {
	identity := strings.Join(object.Names(), "\x00")
	if bound := v.bound[identity]; bound != nil && bound.input.Equal(batch.Schema) {
		return bound, nil
	}
	if err := v.checkSibling(ctx, object, batch); err != nil {
		return nil, err
	}
	// A key that only these rows lack is not gone.
	omitted := slices.DeleteFunc(slices.Clone(batch.Origin.Omitted), func(field record.Field) bool { return batch.Schema.Index(field.Name) >= 0 })
	if err := v.check(ctx, object, slices.Concat(batch.Schema.Fields, omitted)); err != nil {
		return nil, err
	}
	var own []record.Field
	for i, field := range batch.Schema.Fields {
		// An empty file's batch has the columns of its stream's other files.
		if !batch.Lacks(i) && (batch.Rows > 0 || batch.Origin.File == "") {
			own = append(own, field)
		}
	}
	if err := v.remember(ctx, object, own); err != nil {
		return nil, err
	}
	fields, key, methods := masked(v.rules, object, batch.Schema.Fields, batch.Schema.Key)
	output, err := record.NewSchema(fields, key...)
	if err != nil {
		return nil, err
	}
	output.Open = batch.Schema.Open
	v.bound[identity] = &Masking{batch.Schema, output, methods, v.connection.MaskKey}
	return v.bound[identity], nil
}

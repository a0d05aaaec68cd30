package s3

import (
	"context"
	"fmt"
	"io"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/files"
	"github.com/penstock-io/penstock/internal/format"
)

// Rehearse encodes the rows as a run would, and throws the bytes away.
func (s *sink) Rehearse(ctx context.Context, request connector.OpenRequest, report func(connector.Effect)) (connector.Writer, error) {
	return s.start(ctx, request, report)
}

// encodeToNowhere is for the encoder's warnings.
func (t *target) encodeToNowhere(shares []share) error {
	w := t.writer
	encoder, err := w.format.NewEncoder(w.ctx, io.Discard, t.writeRequest())
	if err != nil {
		return err
	}
	defer encoder.Abort()
	for _, s := range shares {
		if err := encoder.Encode(s.take(), func(_ int, cause *fault.Error) error { return cause }); err != nil {
			return err
		}
	}
	return encoder.Finish()
}

func (w *writer) tellEffects(ctx context.Context) error {
	for _, t := range w.targets {
		effect := connector.Effect{Stream: t.stream, Target: t.name}
		if t.touched && !t.occupied {
			effect.Action, effect.Message = connector.CreateFile, fmt.Sprintf("creates %s, as %s", t.name, w.format.Name)
			w.report(effect)
		}
		if !t.touched || !t.occupied {
			continue
		}
		doomed, err := t.doomed(ctx)
		if err != nil {
			return err
		} else if len(doomed) == 0 {
			continue
		}
		effect.Action, effect.Message = connector.RemoveRows, fmt.Sprintf("replaces %s and the rows that are in it; objects: %d", t.name, len(doomed))
		// Objects that cannot be read are replaced all the same.
		_ = w.bucket.withInputs(ctx, doomed, w.storedCompression(), func(inputs []*input) error {
			request := files.Rereading(w.WriteSettings, nil)
			request.Preview = true
			_, rows, err := files.Estimate(inputs, func(out connector.Output) error { return w.format.Read(ctx, format.Inputs(inputs), request, out) })
			rows.Tell(&effect)
			return err
		})
		w.report(effect)
	}
	return nil
}

package file

import (
	"context"
	"fmt"
	"io"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/files"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/record"
)

// Rehearse encodes the rows as a run would, and throws the bytes away.
func (s *sink) Rehearse(ctx context.Context, request connector.OpenRequest, report func(connector.Effect)) (connector.Writer, error) {
	return s.start(ctx, request, report)
}

// rehearsal is a replacement that takes no lock and makes no file.
type rehearsal struct {
	replacement
	device bool
	// kept is the layout of the file that is appended to.
	kept   *record.Schema
	stream string
}

func (w *writer) newRehearsal(encoding encoding, to destination, stream string) (target, error) {
	r := &rehearsal{replacement: w.replacing(encoding, to.path, stream), device: to.device}
	if err := to.checkWritable(); err != nil || to.device {
		return r, err
	}
	if err := r.checkIntact(); err != nil {
		return nil, err
	}
	_, err := r.meetExisting()
	r.kept = r.request.Layout
	return r, err
}

// checkIntact lets a file pass whose commit is yet to be published, or that a run is committing to.
func (r *rehearsal) checkIntact() error {
	if !r.ours() || r.resync {
		return nil
	}
	if _, err := r.readyPath(r.entry.Generation).Stat(); err == nil {
		return nil
	}
	now, err := markOf(r.path)
	if err != nil || now == r.entry.After || r.writer.resuming.overtaken() {
		return err
	}
	return replaced(r.name, r.entry.After, now)
}

func (r *rehearsal) write(batch *record.Batch, reject connector.Reject) (err error) {
	if err := r.widen(batch); err != nil {
		return err
	}
	r.rows, r.stream = r.rows+int64(batch.Rows), batch.Stream
	if r.out, err = r.start(io.Discard, ""); err != nil {
		return err
	}
	defer func() {
		r.out.Abort()
		r.out = nil
	}()
	if err := r.encode(batch, reject); err != nil {
		return err
	}
	return r.out.Finish()
}

func (r *rehearsal) prepare() error {
	switch {
	case r.device:
	case r.before == nil:
		r.tell(connector.Effect{Action: connector.CreateFile, Message: fmt.Sprintf("creates %s, as %s", r.name, r.format.Name)})
	case !r.adds():
		r.tellRemoval()
	case r.kept != nil:
		r.tellDrift()
	}
	return r.refuseEmpty()
}

func (r *rehearsal) tell(effect connector.Effect) {
	effect.Stream, effect.Target = r.stream, r.name
	r.writer.report(effect)
}

func (r *rehearsal) tellRemoval() {
	existing := newInput(r.name, r.path, r.before, r.compression)
	request := files.Rereading(r.request.WriteSettings, nil)
	request.Preview = true
	// A file that cannot be read is replaced all the same.
	_, rows, _ := files.Estimate([]*input{existing}, func(out connector.Output) error {
		return r.format.Read(r.ctx, []format.Input{existing}, request, out)
	})
	effect := connector.Effect{Action: connector.RemoveRows, Message: fmt.Sprintf("replaces %s and the rows that are in it", r.name)}
	rows.Tell(&effect)
	r.tell(effect)
}

func (r *rehearsal) tellDrift() {
	for _, field := range r.request.Layout.Fields {
		effect := connector.Effect{Column: field.Name, NewType: field.Type.String()}
		switch old := r.kept.Index(field.Name); {
		case old < 0:
			effect.Action, effect.Message = connector.AddColumn, fmt.Sprintf("rewrites %s to add the column %s", r.name, fault.Quote(field.Name))
		case r.kept.Fields[old].Type != field.Type:
			effect.Action, effect.OldType = connector.WidenColumn, r.kept.Fields[old].Type.String()
			effect.Message = fmt.Sprintf("rewrites %s to widen the column %s from %s to %s", r.name, fault.Quote(field.Name), effect.OldType, effect.NewType)
		default:
			continue
		}
		r.tell(effect)
	}
}

func (*rehearsal) publish() error { return nil }
func (*rehearsal) close() error   { return nil }

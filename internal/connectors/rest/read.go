package rest

import (
	"context"
	"encoding/base64"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/files"
)

// reading is one call of Read.
type reading struct {
	*source
	connector.ReadRequest
	out     connector.Output
	objects *files.Objects
	// begun says that the stream has had a batch, and sent counts its records.
	begun bool
	sent  int64
}

// pass sends the records that the window has not had, or all without one. The engine writes
// a page while the next is fetched, since Emit waits only when the pipeline is full.
func (r *reading) pass(ctx context.Context, w *window) error {
	p, err := r.begin(r.Preview, r.out.Warn)
	if err != nil {
		return err
	}
	if w != nil {
		w.ask(p)
	}
	for !p.done {
		got, err := p.next(ctx)
		if err != nil {
			return err
		}
		if w != nil && p.pages == 1 {
			w.opened = secondsOf(serverTime(got.headers))
		}
		var lines []byte
		var count int64
		for i, n := range got.records {
			if fresh, err := w.admits(n); err != nil {
				return fault.From(err, fault.SourceCursor).InFile(got.call.label, int64(i+1), 0)
			} else if fresh {
				lines, count = files.AppendLine(lines, n.Raw), count+1
			}
		}
		if count > 0 || (p.done && !r.begun) {
			if err := r.objects.Send(ctx, r.stream, r.sent+1, lines, r.ReadRequest, r.out); err != nil {
				return err
			}
			r.begun, r.sent = true, r.sent+count
		}
		if p.total > 0 {
			r.out.Progress(min(float64(p.rows)/float64(p.total), 1))
		}
	}
	return nil
}

// goOn reads what is new, once or for as long as the run follows. Records come in any order,
// so a position holds only when the last page has been read.
func (r *reading) goOn(ctx context.Context) error {
	address, refusal := r.admit(r.stream)
	if refusal == nil {
		refusal = r.env.AdmitCursor(*r.objects.Object, r.cursor.column())
	}
	if refusal != nil {
		return refusal
	}
	sum := digest(originOf(address), address.Path, r.cursor.Cursor)
	endpoint, at := base64.RawURLEncoding.EncodeToString(sum[:9]), r.From[r.stream]
	w, err := r.restore(at, endpoint)
	for first := true; err == nil; first = false {
		before := r.sent
		if err = r.pass(ctx, w); err == nil {
			err = w.tidy()
		}
		if err != nil || r.Sync == nil {
			break
		}
		moved := connector.Positions{}
		if now := w.position(endpoint, r.objects.Guesses); first || r.sent > before || now != at {
			moved[r.stream], at = now, now
		}
		if err = r.Sync.Checkpoint(moved, true); err != nil || !r.Sync.Follow {
			break
		}
		w, err = r.newWindow(w.risen, w.kept...), sleep(ctx, r.cursor.poll)
	}
	return err
}

package engine

import (
	"context"
	"encoding/json"
	"errors"
	"maps"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
)

// keeper commits a writer's rows and keeps its positions: in the sink if that resumes, and else in a note, after the rows.
type keeper struct {
	plan   *Plan
	writer connector.Writer
	notes  connector.Notes
	// held is nil for a full read.
	held connector.Positions
}

func (k *keeper) noteKey() string { return "positions/v1/" + k.plan.SinkType }

func (p *Plan) newKeeper(ctx context.Context, writer connector.Writer, notes connector.Notes) (*keeper, error) {
	k := &keeper{plan: p, writer: writer, notes: notes}
	if !p.Read().Resumes() {
		return k, nil
	}
	if k.held = (connector.Positions{}); p.resumer() != nil {
		maps.Copy(k.held, writer.(connector.Holder).Held())
		return k, nil
	}
	note, err := notes.Get(ctx, k.noteKey())
	if err == nil && note != "" {
		err = json.Unmarshal([]byte(note), &k.held)
	}
	if err != nil {
		return nil, fault.From(err, fault.StoreFailed)
	}
	return k, nil
}

func (k *keeper) commit(ctx context.Context, reached connector.Positions) (err error) {
	inSink := k.held != nil && k.plan.resumer() != nil
	if inSink {
		err = k.writer.(connector.ResumingWriter).CommitAt(ctx, reached)
	} else {
		err = k.writer.Commit(ctx)
	}
	if _, resend := errors.AsType[connector.Resend](err); resend {
		return connector.Resend{Cause: k.plan.SinkError(err)}
	} else if err != nil {
		return k.plan.SinkError(err)
	}
	if maps.Copy(k.held, reached); inSink || len(reached) == 0 {
		return nil
	}
	note, _ := json.Marshal(k.held) // text always marshals
	return k.notes.Put(context.WithoutCancel(ctx), k.noteKey(), string(note))
}

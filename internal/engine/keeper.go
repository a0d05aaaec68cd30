package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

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
	// stored is what the sink has, by plain name. It may hold the positions of sources that are not this lane's.
	stored map[string]fold
}

func (k *keeper) noteKey() string {
	kind := k.plan.SinkType
	if sink, placed := k.plan.Sink.(interface{ Destination() string }); placed {
		kind += "@" + sink.Destination()
	}
	return strings.TrimSuffix("positions/v1/"+kind+"/"+k.plan.Part, "/")
}

func (p *Plan) newKeeper(ctx context.Context, writer connector.Writer, notes connector.Notes) (*keeper, error) {
	k := &keeper{plan: p, writer: writer, notes: notes}
	if !p.Read().Resumes() {
		return k, nil
	}
	stored := connector.Positions{}
	if p.resumer() != nil {
		stored = writer.(connector.Holder).Held()
	} else if note, err := notes.Get(ctx, k.noteKey()); err != nil {
		return nil, fault.From(err, fault.StoreFailed)
	} else if err := json.Unmarshal([]byte(cmp.Or(note, "{}")), &stored); err != nil {
		return nil, fault.From(err, fault.StoreFailed)
	}
	return k, k.unfold(stored)
}

// held returns the lane's positions, and changes nothing. They are nil if it keeps none.
func (p *Plan) held(ctx context.Context, notes connector.Notes) (_ connector.Positions, err error) {
	sink, able := p.Sink.(connector.Rehearser)
	if !able || !p.Read().Resumes() {
		return nil, nil
	}
	writer, err := sink.Rehearse(ctx, p.OpenRequest(notes, func(*fault.Error) {}), func(connector.Effect) {})
	if err != nil {
		return nil, p.SinkError(err)
	}
	defer func() { err = errors.Join(err, writer.Close()) }()
	keeper, err := p.newKeeper(ctx, writer, notes)
	if err != nil {
		return nil, err
	}
	return keeper.held, nil
}

func (k *keeper) commit(ctx context.Context, reached connector.Positions, resync []string) (err error) {
	folds := k.fold(reached, resync)
	inSink := k.held != nil && k.plan.resumer() != nil
	if inSink {
		err = k.writer.(connector.ResumingWriter).CommitAt(ctx, k.texts(folds))
	} else {
		err = k.writer.Commit(ctx)
	}
	if _, resend := errors.AsType[connector.Resend](err); resend {
		return connector.Resend{Cause: k.blame(err, reached)}
	} else if err != nil {
		return k.blame(err, reached)
	}
	maps.Copy(k.stored, folds)
	if maps.Copy(k.held, reached); inSink || len(reached) == 0 {
		return nil
	}
	note, _ := json.Marshal(k.texts(k.stored)) // text always marshals
	return k.notes.Put(context.WithoutCancel(ctx), k.noteKey(), string(note))
}

// blame gives a commit's error the lane's name for the stream that the sink blames, if just one has that plain name.
func (k *keeper) blame(err error, reached connector.Positions) *fault.Error {
	blamed := k.plan.SinkError(err)
	if first := k.plan.Feeds[0]; k.plan.Spread != "" {
		blamed.Stream = first.Name
	} else if first.Prefix != "" && blamed.Stream != "" {
		streams := slices.DeleteFunc(slices.Collect(maps.Keys(reached)), func(stream string) bool { return k.plan.plain(stream) != blamed.Stream })
		if blamed.Stream = ""; len(streams) == 1 {
			blamed.Stream = streams[0]
		}
	}
	return blamed
}

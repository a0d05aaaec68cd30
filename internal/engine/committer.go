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

// committer commits a writer's rows and keeps its positions: in the sink if that resumes, and else in a note, after the rows.
type committer struct {
	plan   *Lane
	writer connector.Writer
	notes  connector.Notes
	// held is nil for a full read.
	held connector.Positions
	// stored is what the sink has, by plain name. It may hold the positions of sources that are not this lane's.
	stored map[string]fold
}

func (c *committer) noteKey() string {
	kind := c.plan.SinkType
	if sink, placed := c.plan.Sink.(interface{ Destination() string }); placed {
		kind += "@" + sink.Destination()
	}
	return strings.TrimSuffix("positions/v1/"+kind+"/"+c.plan.Part, "/")
}

func (l *Lane) newCommitter(ctx context.Context, writer connector.Writer, notes connector.Notes) (*committer, error) {
	c := &committer{plan: l, writer: writer, notes: notes}
	if !l.Read().Resumes() {
		return c, nil
	}
	stored := connector.Positions{}
	if l.resumer() != nil {
		stored = writer.(connector.Holder).Held()
	} else if note, err := notes.Get(ctx, c.noteKey()); err != nil {
		return nil, fault.From(err, fault.StoreFailed)
	} else if err := json.Unmarshal([]byte(cmp.Or(note, "{}")), &stored); err != nil {
		return nil, fault.From(err, fault.StoreFailed)
	}
	return c, c.unfold(stored)
}

// held returns the lane's positions, and changes nothing. They are nil if it keeps none.
func (l *Lane) held(ctx context.Context, notes connector.Notes) (_ connector.Positions, err error) {
	sink, able := l.Sink.(connector.Rehearser)
	if !able || !l.Read().Resumes() {
		return nil, nil
	}
	writer, err := sink.Rehearse(ctx, l.OpenRequest(notes, func(*fault.Error) {}), func(connector.Effect) {})
	if err != nil {
		return nil, l.SinkError(err)
	}
	defer func() { err = errors.Join(err, writer.Close()) }()
	committer, err := l.newCommitter(ctx, writer, notes)
	if err != nil {
		return nil, err
	}
	return committer.held, nil
}

func (c *committer) commit(ctx context.Context, reached connector.Positions, resync []string) (err error) {
	folds := c.fold(reached, resync)
	inSink := c.held != nil && c.plan.resumer() != nil
	if inSink {
		err = c.writer.(connector.ResumingWriter).CommitAt(ctx, c.texts(folds))
	} else {
		err = c.writer.Commit(ctx)
	}
	if _, resend := errors.AsType[connector.Resend](err); resend {
		return connector.Resend{Cause: c.blame(err, reached)}
	} else if err != nil {
		return c.blame(err, reached)
	}
	maps.Copy(c.stored, folds)
	if maps.Copy(c.held, reached); inSink || len(reached) == 0 {
		return nil
	}
	note, _ := json.Marshal(c.texts(c.stored)) // text always marshals
	return c.notes.Put(context.WithoutCancel(ctx), c.noteKey(), string(note))
}

// blame gives a commit's error the lane's name for the stream that the sink blames, if just one has that plain name.
func (c *committer) blame(err error, reached connector.Positions) *fault.Error {
	blamed := c.plan.SinkError(err)
	if first := c.plan.Feeds[0]; c.plan.Spread != "" {
		blamed.Stream = first.Name
	} else if first.Prefix != "" && blamed.Stream != "" {
		streams := slices.DeleteFunc(slices.Collect(maps.Keys(reached)), func(stream string) bool { return c.plan.plain(stream) != blamed.Stream })
		if blamed.Stream = ""; len(streams) == 1 {
			blamed.Stream = streams[0]
		}
	}
	return blamed
}

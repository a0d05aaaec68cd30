package file

import (
	"errors"
	"fmt"
	"io"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/record"
)

// growing is a target that takes many commits. Where the format allows, each stages only its own rows.
type growing struct {
	replacement
	met bool
	// stream is the last one written, which fails alone if the file is taken away.
	stream string
	// mark is the file that the staged rows go with.
	mark format.Mark
	// written is how the file's rows are encoded, or nil if none are to be kept.
	written *format.WriteRequest
	// staging says that the next commit changes the file.
	staging bool
}

func (w *writer) newGrowing(encoding encoding, path connector.Path, stream string) (target, error) {
	g := &growing{replacement: w.replacing(encoding, path, stream)}
	err := g.claim()
	if err == nil {
		err = removeIfThere(g.readyPath(g.entry.Generation + 1))
	}
	if err == nil {
		err = g.finishCommit()
	}
	if coded, ok := errors.AsType[*fault.Error](err); err == nil || (ok && coded.Code == fault.SinkReplaced && g.resync) {
		return g, nil
	}
	_ = g.close() // the first error is the one that matters
	return nil, err
}

// readyPath holds a commit's bytes until they are published. Only the last commit's and the next one's can exist.
func (r *replacement) readyPath(generation int64) connector.Path {
	return r.path.Beside(fmt.Sprintf("%s%s-%d.ready", r.prefix, r.writer.resuming.id, generation%2))
}

func (g *growing) meet() (err error) {
	if g.mark, err = markOf(g.path); err != nil {
		return err
	}
	if g.ours() && !g.resync && g.mark != g.entry.After {
		return replaced(g.name, g.entry.After, g.mark)
	}
	followed, err := g.meetExisting()
	if g.met = err == nil; followed != nil {
		g.keep(g.request)
	}
	return err
}

// keep makes later rows follow those of a file that is encoded in this way.
func (g *growing) keep(written format.WriteRequest) {
	written.Copies = false
	g.request, g.written, g.followed = written, &written, written.Layout != nil
	if g.format.Continue == nil {
		return
	}
	if g.request.Continues = true; g.format.Layout != nil && written.Manner.Width == 0 && (written.Layout == nil || len(written.Layout.Fields) == 0) {
		// The file is blank.
		g.request.Continues, g.request.Layout, g.written, g.followed, g.lead = false, nil, nil, false, ""
	}
}

func (g *growing) write(batch *record.Batch, reject connector.Reject) error {
	if g.stream = batch.Stream; !g.met {
		if err := g.meet(); err != nil {
			return err
		}
	}
	if !g.staging {
		if idle, err := g.isIdle(batch); idle || err != nil {
			return err
		}
		if err := g.startStaging(); err != nil {
			return err
		}
	}
	return g.stage.write(batch, reject)
}

// isIdle reports whether the batch would leave the file as it is.
func (g *growing) isIdle(batch *record.Batch) (bool, error) {
	if batch.Rows > 0 || g.written == nil {
		return false, nil
	}
	if g.format.Layout == nil || len(batch.Columns) == 0 {
		return true, nil
	}
	layout, err := g.format.Layout(g.request.Layout, batch)
	return layout == g.request.Layout, err
}

func (g *growing) startStaging() error {
	g.copied = g.written != nil && g.format.Continue != nil
	switch g.staging = true; {
	case g.written == nil:
	case g.format.Continue == nil:
		g.done = []part{{path: g.path}}
	case g.request.Layout != nil:
		// The first part continues the file even if it gets no rows.
		return g.ensurePart()
	}
	return nil
}

func (g *growing) prepare() error {
	if !g.staging {
		return nil
	}
	staged, appended, err := g.finishStaging()
	if err != nil {
		return err
	}
	if now, err := markOf(g.path); err != nil {
		return err
	} else if now != g.mark {
		refusal := replaced(g.name, g.mark, now)
		refusal.Stream = g.stream
		return refusal
	}
	next := committed{Positions: g.entry.Positions, Generation: g.entry.Generation + 1, Before: g.mark, Appended: appended}
	if next.After, err = g.markWith(staged, appended); err != nil {
		return err
	}
	written := *g.done[len(g.done)-1].request
	if appended {
		written.Continues = g.written.Continues
	}
	if g.format.Continue != nil {
		next.Spelling = new(written.Spelling())
	} else if written.Layout != nil {
		for _, field := range written.Layout.Fields {
			if field.Untyped {
				next.Untyped = append(next.Untyped, field.Name)
			}
		}
	}
	if g.resync {
		next.Positions = connector.Positions{}
	}
	if err := errors.Join(staged.Rename(g.readyPath(next.Generation)), syncEntries(g.path, g.newFolders), g.restart()); err != nil {
		return err
	}
	*g.entry, g.mark, g.resync, g.staging = next, next.After, false, false
	g.keep(written)
	return nil
}

// finishStaging returns either what is to be appended to the file, or all of the new one.
func (g *growing) finishStaging() (staged connector.Path, appended bool, err error) {
	appended = g.copied
	if appended && len(g.done) > 0 {
		// The layout has changed, so the file is encoded again, with the part that continues it.
		if appended, err = false, g.joinFirstPart(); err != nil {
			return staged, false, err
		}
	}
	staged, err = g.finish()
	return staged, appended, err
}

func (g *growing) joinFirstPart() error {
	first := &g.done[0]
	whole, err := createSyncing(g.partPath(g.made), g.mode)
	if err != nil {
		return err
	}
	g.made++
	err = withJoined(g.path, first.path, whole.copyFrom)
	first.path, first.request.Continues = whole.path, g.written.Continues
	return errors.Join(err, whole.Close())
}

func (g *growing) markWith(staged connector.Path, appended bool) (mark format.Mark, err error) {
	if !appended {
		return markOf(staged)
	}
	err = withJoined(g.path, staged, func(both *io.SectionReader) (err error) {
		mark, err = format.MarkOf(both, both.Size())
		return err
	})
	return mark, err
}

func (g *growing) publish() error { return g.finishCommit() }

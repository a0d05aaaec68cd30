package engine

import (
	"context"
	"slices"
	"sync"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/internal/governance"
	"github.com/penstock-io/penstock/record"
)

// Lookup is the source of a transform's own. It is read once, before the first row comes to that transform.
type Lookup struct {
	*Reader
	Into connector.Looker
	// Prefix starts the names of the columns that it adds.
	Prefix string

	mu    sync.Mutex
	done  bool
	marks governance.Marks
}

// LookUp reads the lookups of the streams that are not skipped, unless that has been done.
func (l *Lane) LookUp(ctx context.Context, skip ...string) error {
	for _, feed := range l.Feeds {
		for _, step := range feed.Steps {
			if step.Lookup == nil || (feed.Name != "" && slices.Contains(skip, feed.Name)) {
				continue
			}
			if err := step.Lookup.read(ctx, l.Policy); err != nil {
				return step.blame(feed.Name, err)
			}
		}
	}
	return nil
}

func (l *Lookup) read(ctx context.Context, policy *governance.Policy) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.done {
		return nil
	}
	l.marks = governance.Marks{}
	err := l.Into.Look(func(emit func(*record.Batch) error) error {
		return (&Feed{Reader: l.Reader}).rows(ctx, policy, false, func(batch *record.Batch, marks governance.Marks) error {
			for column, mark := range marks {
				l.marks.Add(column, mark)
			}
			return emit(batch)
		})
	})
	l.done = err == nil
	return err
}

// rows sends the feed's rows as they stand now, after its transforms. If tolerant, it leaves out those that are refused.
func (f *Feed) rows(ctx context.Context, policy *governance.Policy, tolerant bool, emit func(*record.Batch, governance.Marks) error) error {
	alone := &Lane{Policy: policy, Feeds: []*Feed{{Reader: f.Reader, Name: f.Name, Steps: f.Steps}}}
	return alone.flow(ctx, flowRequest{chain: alone.newChain(tolerant), deliver: func(e event) error {
		if e.trail == nil {
			return nil
		}
		return emit(e.trail.Out, e.trail.outMarks())
	}}, &Meter{})
}

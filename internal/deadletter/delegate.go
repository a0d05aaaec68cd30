package deadletter

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/engine"
)

// Delegate has the run that is under way replay the selection, and counts what came of it. It reports false if
// claimed does first: then the replay is the caller's to make.
func (o *Office) Delegate(ctx context.Context, claimed func() (bool, error)) (done bool, err error) {
	const pollEvery = 100 * time.Millisecond
	waiting, ids := map[int64]delegated{}, []int64{}
	err = Each(ctx, o.all, 0, func(l *Letter) bool {
		switch k := o.Keeper(l.Home(o.pipeline)); {
		case !o.asked.has(l):
		case k.passesOver(l) != nil:
			k.meter.Warn(k.passesOver(l))
			k.meter.Credit(l.Stream, engine.Counts{Read: 1, DeadLettered: 1})
		default:
			waiting[l.id], ids = delegated{l.Stream, k.meter}, append(ids, l.id)
		}
		return true
	})
	if err == nil {
		err = o.all.Request(ctx, ids)
	}
	o.asked.IDs = nil
	for mine := false; err == nil; {
		var due map[int64]bool
		if due, err = o.all.Due(ctx); err != nil {
			break
		}
		if done = !slices.ContainsFunc(ids, func(id int64) bool { return due[id] }); done || mine {
			err = o.tally(ctx, waiting, due)
			break
		}
		select {
		case <-time.After(pollEvery):
			mine, err = claimed()
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	if withdrawn := o.all.Withdraw(context.WithoutCancel(ctx), ids); err == nil {
		err = withdrawn
	}
	return done, err
}

// delegated is where to count a letter that another run replays.
type delegated struct {
	stream string
	meter  *engine.Meter
}

// tally counts the letters that the other run has answered, and selects the rest.
func (o *Office) tally(ctx context.Context, waiting map[int64]delegated, due map[int64]bool) error {
	for id, letter := range waiting {
		switch isDue, stays := due[id]; {
		case isDue:
			o.asked.IDs = append(o.asked.IDs, id)
			delete(waiting, id)
		case stays:
			letter.meter.Credit(letter.stream, engine.Counts{Read: 1, DeadLettered: 1})
		default:
			letter.meter.Credit(letter.stream, engine.Counts{Read: 1, Written: 1})
		}
	}
	if slices.Sort(o.asked.IDs); len(waiting) > 0 {
		o.panel.Of(o.pipeline.Graph.Lanes[0]).Warn(fault.New(fault.RunActive, "the letters went through the run that is under way, and so through its config").
			Suggest("To replay them under another config, stop that run first."))
	}
	return Each(ctx, o.all, 0, func(l *Letter) bool {
		if letter, answered := waiting[l.id]; answered && l.Held != nil {
			letter.meter.Warn(l.Held)
		}
		return true
	})
}

// Attend is a GraphRequest's Meanwhile. Without it, whoever asks a run that follows for a letter of a lane that has ended would wait for ever.
func (o *Office) Attend(ctx context.Context, replay func(*engine.Lane) error) {
	for {
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return
		}
		// A failure of the store ends the run by way of its lanes.
		due, _ := o.all.Due(ctx)
		if !slices.Contains(slices.Collect(maps.Values(due)), true) {
			continue
		}
		byLane, _ := o.byLane(ctx, func(l *Letter) bool { return due[l.id] })
		for lane, ids := range byLane {
			if err := replay(lane); err != nil && ctx.Err() == nil {
				o.panel.Of(lane).Warn(new(*fault.From(err, fault.Internal)))
				_ = o.all.Withdraw(ctx, ids)
			}
		}
	}
}

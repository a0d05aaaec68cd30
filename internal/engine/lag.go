package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/verify"
)

// narrow finds the keys that differ, and tells those that are only behind. The positions are taken before both
// ends are read, and what lies past them afterwards, so every key that changed meanwhile is among the latter.
func (v *verifier) narrow(ctx context.Context, c *verify.Comparison) (*verify.Outcome, error) {
	held, err := v.held(ctx)
	if err != nil {
		v.cannotTellLag(err)
	}
	if err := c.Look(ctx); err != nil {
		return nil, err
	}
	if len(held) > 0 {
		err = c.Pending(ctx, v.source(held))
		if log, logged := v.log(); logged && v.overtaken(ctx, held, err) {
			return v.outwait(ctx, c, log)
		} else if err != nil && (ctx.Err() != nil || fault.From(err, fault.Internal).Code.Transient()) {
			return nil, err
		} else if err != nil {
			v.cannotTellLag(err)
		}
	}
	return c.Judge(ctx)
}

func (v *verifier) cannotTellLag(err error) {
	warning := *fault.From(err, fault.Internal)
	warning.Message = "lag counts as a difference, since what a run would send next is not known: " + warning.Message
	v.warned.Warn(&warning)
}

// held returns the lane's positions, if one of the streams has one.
func (v *verifier) held(ctx context.Context) (connector.Positions, error) {
	held, err := v.Lane.held(ctx, v.Notes)
	if !slices.ContainsFunc(v.Streams, func(stream string) bool { return held[stream] != "" }) {
		return nil, err
	}
	return held, err
}

// overtaken reports whether a log could not be read from these positions because a run is reading it, or has just.
func (v *verifier) overtaken(ctx context.Context, held connector.Positions, err error) bool {
	if err == nil {
		return false
	}
	if fault.From(err, fault.Internal).Code == fault.SourceBusy {
		return true
	}
	now, err := v.held(ctx)
	return err == nil && !maps.Equal(now, held)
}

// outwait looks at the differing keys again, each time that the sink has caught up with the last look. A key that
// is written to and fro may look unchanged by chance, so it takes several looks that clear none, and more if they are cheap.
func (v *verifier) outwait(ctx context.Context, c *verify.Comparison, log connector.Logged) (*verify.Outcome, error) {
	const fewest, plenty, most, cheap = 3, 10, 100, 5 * time.Second
	outcome, err := c.Judge(ctx)
	for looks, steady, since := 0, 0, time.Now(); err == nil && outcome.Damage() > 0; looks++ {
		if looks == most || steady == plenty || (steady >= fewest && time.Since(since) > cheap) {
			break
		}
		if err = v.catchUp(ctx, c, log); err == nil {
			err = c.LookAgain(ctx)
		}
		if err != nil {
			break
		}
		before := outcome.Damage()
		if outcome, err = c.Judge(ctx); err == nil && outcome.Damage() < before {
			steady, since = 0, time.Now()
		} else {
			steady++
		}
	}
	return outcome, err
}

// catchUp returns when the sink has had all that the log has now or, if the run has ended, when the rest is known.
func (v *verifier) catchUp(ctx context.Context, c *verify.Comparison, log connector.Logged) error {
	const pause, idle, stuck = 50 * time.Millisecond, 2 * time.Second, 30 * time.Second
	mark, err := log.Mark(ctx)
	if err != nil {
		return v.feed(v.Streams[0]).Error(err)
	}
	var last []connector.Position
	for moved := time.Now(); ; {
		held, err := v.held(ctx)
		if err != nil {
			return err
		}
		var short []connector.Position
		for _, stream := range v.Streams {
			if held[stream] != "" && !log.Reached(held[stream], mark) {
				short = append(short, held[stream])
			}
		}
		switch {
		case len(short) == 0:
			return nil
		case !slices.Equal(short, last):
			last, moved = short, time.Now()
		case time.Since(moved) > stuck:
			return fault.New(fault.VerifyIncomplete, "some rows differ, and whether by lag is not known: a run is reading the source's log, but has committed nothing of %s for %s", v.Streams[0], stuck).
				Suggest("Look at the run with list_runs, and verify again when it moves or has been stopped.")
		case time.Since(moved) > idle:
			if err := c.Pending(ctx, v.source(held)); !v.overtaken(ctx, held, err) {
				return err
			}
		}
		select {
		case <-time.After(max(pause, time.Since(moved)/4)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// log returns the one log that all the streams come from, if they do.
func (v *verifier) log() (connector.Logged, bool) {
	first := v.feed(v.Streams[0])
	log, logged := first.Source.(connector.Logged)
	return log, logged && !slices.ContainsFunc(v.Streams, func(stream string) bool { return v.feed(stream).ID != first.ID })
}

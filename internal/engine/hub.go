package engine

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
)

// hub reads a source once for all the lanes that want it. A lane that fails leaves, and the others go on.
type hub struct {
	reader *Reader
	// log is nil unless one read can serve lanes that are at different positions.
	log    connector.Sequenced
	notes  connector.Notes
	follow bool
	drain  context.Context
	// floor, unless it is nil, is held by the one read of a crew that is between checkpoints, so that a lane with
	// several sources comes to places where it can commit.
	floor chan struct{}
	// news says that what mu guards has changed.
	news signal

	mu sync.Mutex
	// awaited holds the lanes without which no read starts. It is true for one that a failed read has sent away.
	awaited map[*Lane]bool
	taps    []*tap
	rounds  []*round
	// holders has each lane that the source feeds, whether or not it is run. The value is nil until its positions are known.
	holders map[*Lane]func() connector.Positions
	// void holds the positions that the source has refused, for which its log need not be kept.
	void map[connector.Position]bool
}

// tap is a lane's call to read, in the source's own names.
type tap struct {
	connector.ReadRequest
	lane *Lane
	out  connector.Output
	// ease is called when every tap has had a checkpoint, and may wait.
	ease func() error
	// ended takes the one outcome.
	ended chan error

	// These are guarded by the hub. at is From, and then the checkpoints. led says that it has had a read of its own.
	at  connector.Positions
	led bool

	// calling is held during each call of out, and gone forbids more.
	calling sync.Mutex
	gone    bool
}

func (t *tap) wants(stream string) bool { return !slices.Contains(t.Skip, stream) }

func (t *tap) call(call func(*tap) error) error {
	t.calling.Lock()
	defer t.calling.Unlock()
	if t.gone {
		return nil
	}
	return call(t)
}

// interrupted ends a tap that has had rows past its position, when the read failed for another's sake.
type interrupted struct{ error }

func (i interrupted) Unwrap() error { return i.error }

// hubsFor returns none for a crew whose one lane can read for itself.
func (x *graphRun) hubsFor(ctx context.Context, crew Crew) map[*Reader]*hub {
	resumes, hubs := crew[0].Read().Resumes(), map[*Reader]*hub{}
	if x.ReplayOnly {
		return nil
	}
	for _, lane := range crew {
		for _, feed := range lane.Feeds {
			h := hubs[feed.runReader()]
			if h == nil {
				h = &hub{reader: feed.runReader(), notes: feed.runReader().Notes(x.Notes), follow: x.Follow && resumes, drain: context.Background(), news: newSignal(),
					awaited: map[*Lane]bool{}, holders: map[*Lane]func() connector.Positions{}, void: map[connector.Position]bool{}}
				hubs[feed.runReader()] = h
			}
			if h.holders[lane] = nil; x.runs(lane) {
				h.awaited[lane] = false
			}
		}
	}
	if len(crew) == 1 && (len(hubs) == 1 || !resumes) {
		return nil
	} else if !resumes {
		return hubs
	}
	floor := make(chan struct{}, 1)
	for _, h := range hubs {
		if h.drain = x.Drain; len(hubs) > 1 {
			h.floor = floor
		}
		if h.reader.Read() == connector.CDC {
			h.log, _ = h.reader.Source.(connector.Sequenced)
		}
		for _, lane := range crew {
			// No lane may begin a transaction while another has yet to open a sink that they share.
			if _, fed := h.holders[lane]; x.runs(lane) {
				h.awaited[lane] = false
			} else if fed && h.log != nil {
				h.holders[lane] = x.peek(ctx, lane)
			}
		}
	}
	return hubs
}

// peek returns the positions of a lane that is not run, or nil if they cannot be had.
func (x *graphRun) peek(ctx context.Context, lane *Lane) func() connector.Positions {
	held, err := lane.held(ctx, x.Notes)
	n := lane.inlets(connector.ReadRequest{Sync: &connector.Sync{}})[0]
	if err == nil && lane.Feeds[0].Name != "" {
		err = n.learnNames(ctx)
	}
	for _, stream := range lane.left() {
		if err != nil || held == nil || held[stream] != "" {
			x.panel.Of(lane).Warn(holdsLog(stream))
		}
	}
	if err != nil || held == nil {
		return nil
	}
	return func() connector.Positions { return n.inward(held) }
}

func (h *hub) change(change func()) {
	h.mu.Lock()
	change()
	h.mu.Unlock()
	h.news.raise()
}

// excuse lets reads start without the lane. Unless that is for good, one that the source sent away is still awaited.
func (h *hub) excuse(lane *Lane, forGood bool) {
	h.change(func() {
		if h.awaited[lane] && !forGood {
			h.awaited[lane] = false
		} else {
			delete(h.awaited, lane)
		}
	})
}

// read is Source.Read for a lane.
func (h *hub) read(ctx context.Context, t *tap) (err error) {
	t.at, t.ended = maps.Clone(t.From), make(chan error, 1)
	h.change(func() {
		delete(h.awaited, t.lane)
		if h.taps = append(h.taps, t); t.Sync != nil {
			h.holders[t.lane] = t.Sync.Durable
		}
		h.regroup()
	})
	select {
	case err = <-t.ended:
	case <-ctx.Done():
		err = ctx.Err()
		h.change(func() { h.dismiss(t, err) })
	}
	t.calling.Lock()
	defer t.calling.Unlock()
	t.gone = true
	return err
}

// dismiss ends a tap, unless that has been done. The caller holds mu.
func (h *hub) dismiss(t *tap, err error) {
	if !slices.Contains(h.taps, t) {
		return
	}
	t.ended <- err
	h.taps = slices.DeleteFunc(slices.Clone(h.taps), func(other *tap) bool { return other == t })
	for _, r := range h.rounds {
		if r.taps = slices.DeleteFunc(slices.Clone(r.taps), func(other *tap) bool { return other == t }); len(r.taps) == 0 {
			r.cancel(errRegroup)
		}
	}
	h.regroup()
}

// regroup ends the reads that would never end by themselves, each at its next checkpoint. The caller holds mu.
func (h *hub) regroup() {
	for _, r := range h.rounds {
		if h.drain.Err() != nil || (h.follow && !r.leads) {
			r.stop()
		}
	}
}

// serve starts rounds whenever there is none, and every lane that is awaited has come.
func (h *hub) serve(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	for drain := h.drain.Done(); ; {
		select {
		case <-h.news:
		case <-drain:
			drain = nil
		case <-ctx.Done():
			return
		}
		h.mu.Lock()
		switch {
		case h.drain.Err() != nil && len(h.rounds) > 0:
			h.regroup()
		case h.drain.Err() != nil:
			for _, t := range h.taps {
				h.dismiss(t, ErrDrained)
			}
		case len(h.rounds)+len(h.awaited) == 0:
			for _, r := range h.plan() {
				r.start(ctx, &running)
			}
		}
		h.mu.Unlock()
	}
}

// plan gives each group of taps that one read can serve a round. A log has one reader at a time, so there a group that is
// out of step leads first: it gets its snapshot and catches up, or is refused, and then it can join the others.
func (h *hub) plan() (rounds []*round) {
	for _, t := range h.taps {
		i := slices.IndexFunc(rounds, func(r *round) bool {
			return !slices.ContainsFunc(r.taps, func(other *tap) bool { return !h.inStep(t, other) || !h.inStep(other, t) })
		})
		if i < 0 {
			i, rounds = len(rounds), append(rounds, &round{hub: h})
		}
		rounds[i].taps = append(rounds[i].taps, t)
	}
	if !h.reader.OneLog() || len(rounds) < 2 {
		return rounds
	}
	unled := slices.DeleteFunc(rounds, func(r *round) bool { return !slices.ContainsFunc(r.taps, func(t *tap) bool { return !t.led }) })
	if len(unled) == 0 {
		for _, t := range h.taps {
			h.dismiss(t, fault.New(fault.SourceReplaced, "the sinks are at places in the source's log that one read cannot serve"))
		}
		return nil
	}
	first := slices.MinFunc(unled, func(a, b *round) int { return len(a.taps[0].at) - len(b.taps[0].at) })
	first.leads = true
	return []*round{first}
}

// inStep reports whether a read for b can serve a too. What a tap still lacks after leading is no longer a stream.
func (h *hub) inStep(a, b *tap) bool {
	for stream, theirs := range b.at {
		switch ours := a.at[stream]; {
		case ours == theirs || !a.wants(stream) || !b.wants(stream):
		case h.log == nil || (ours == "" && !a.led):
			return false
		case ours != "" && (!a.led || !b.led):
			if _, related := h.log.Compare(ours, theirs); !related {
				return false
			}
		}
	}
	return true
}

// lower puts a position in the place of a stream's, if it has none or a later one.
func (h *hub) lower(positions connector.Positions, stream string, position connector.Position) {
	if positions[stream] == "" {
		positions[stream] = position
	} else if source, able := h.reader.Source.(connector.Rereadable); able {
		positions[stream] = source.Earliest(positions[stream], position)
	} else if h.log != nil {
		if order, related := h.log.Compare(position, positions[stream]); related && order < 0 {
			positions[stream] = position
		}
	}
}

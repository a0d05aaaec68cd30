package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
)

// GraphRequest is what a run is given beside its Graph.
type GraphRequest struct {
	// RunRequest is for every lane, but Follow and Resync only for those that keep positions.
	RunRequest
	// Prepare gives a lane's request what is the lane's own.
	Prepare func(lane *Lane, request *RunRequest)
	// Done holds the lanes that an earlier part of the run has completed.
	Done map[*Lane]bool
	// Completed, if set, hears of each of several lanes that has.
	Completed func(*Lane)
	// Meanwhile, if set, runs beside several lanes, with a ctx that ends with the last of them. Its replay delivers the letters
	// that are due in a lane which has ended or is left out, and does nothing for any other.
	Meanwhile func(ctx context.Context, replay func(*Lane) error)
}

// graphRun is one run of a Graph.
type graphRun struct {
	*Graph
	GraphRequest
	panel *Panel
	board *board
	// id is the Run of an OpenRequest. It is "" for a graph of one lane.
	id string
	// abandon ends all the lanes.
	abandon context.CancelCauseFunc

	mu     sync.Mutex
	errors map[*Lane]error
}

// Run runs every lane that is not left out, and returns when all have ended. One that fails stops only what depends on it.
func (g *Graph) Run(ctx context.Context, request GraphRequest, panel *Panel) error {
	x := &graphRun{Graph: g, GraphRequest: request, panel: panel, errors: map[*Lane]error{},
		board: &board{verdicts: map[string]*fault.Error{}, news: newSignal()}}
	if x.Drain == nil {
		x.Drain = context.Background()
	}
	if x.several() {
		x.id = rand.Text()
		if err := x.checkResync(ctx); err != nil {
			return err
		}
	}
	running, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	beside, stopBeside := context.WithCancel(running)
	var meanwhile sync.WaitGroup
	if x.abandon = abandon; x.Meanwhile != nil && x.several() {
		meanwhile.Go(func() { x.Meanwhile(beside, func(lane *Lane) error { return x.replayAtRest(beside, lane) }) })
	}
	x.dispatch(running)
	stopBeside()
	meanwhile.Wait()
	return x.outcome()
}

// checkResync refuses a name that no lane has, before any starts.
func (x *graphRun) checkResync(ctx context.Context) error {
	unknown := slices.DeleteFunc(slices.Clone(x.Resync), func(name string) bool { return name == connector.EveryStream })
	var choices []string
	for _, lane := range x.Active() {
		if len(unknown) == 0 || !lane.Read().Resumes() {
			continue
		}
		streams := lane.List(ctx)
		choices, unknown = append(choices, streams...), slices.DeleteFunc(unknown, func(name string) bool {
			return slices.ContainsFunc(streams, func(stream string) bool { return lane.answersTo(stream, name) })
		})
	}
	if len(unknown) > 0 {
		return noStreamToResync(unknown[0], slices.Compact(slices.Sorted(slices.Values(choices))))
	}
	return nil
}

func (x *graphRun) several() bool { return len(x.Lanes) > 1 }

func (x *graphRun) runs(lane *Lane) bool { return x.ReplayOnly || (!lane.Idle() && !x.Done[lane]) }

// dispatch starts each crew once what it waits for has been judged, and there is room.
func (x *graphRun) dispatch(ctx context.Context) {
	for _, lane := range x.Lanes {
		if !x.runs(lane) {
			x.board.pass(lane)
		} else if !x.ReplayOnly {
			x.panel.Of(lane).expect(lane)
		}
	}
	waiting := slices.DeleteFunc(Crews(x.Lanes), func(crew Crew) bool { return !slices.ContainsFunc(crew, x.runs) })
	ended, room := make(chan int), max(x.Concurrency, 1)
	for running := 0; running+len(waiting) > 0; {
		waiting = slices.DeleteFunc(waiting, func(crew Crew) bool {
			takes := 1
			if x.Follow && crew[0].Read().Resumes() {
				takes = 0 // it never ends, so it would never give its room back
			}
			if takes > room || (!x.ReplayOnly && !x.board.judged(crew.After())) {
				return false
			}
			running, room = running+1, room-takes
			go func() {
				x.runCrew(ctx, crew)
				ended <- takes
			}()
			return true
		})
		select {
		case took := <-ended:
			running, room = running-1, room+took
		case <-x.board.news:
		}
	}
}

func (x *graphRun) runCrew(ctx context.Context, crew Crew) {
	serving, stopServing := context.WithCancel(ctx)
	var lanes, hubs sync.WaitGroup
	shared := x.hubsFor(ctx, crew)
	for _, h := range shared {
		hubs.Go(func() { h.serve(serving) })
	}
	for _, lane := range crew {
		if !x.runs(lane) {
			continue
		}
		with := company{id: x.id, board: x.board, hubs: shared, spooled: len(crew) > 1 && len(shared) > 0 && x.contends(lane)}
		if x.ReplayOnly {
			with.board = nil
		}
		lanes.Go(func() { x.runLane(ctx, lane, with) })
	}
	lanes.Wait()
	stopServing()
	hubs.Wait()
}

// contends reports whether the lane may have to wait for another's commit.
func (x *graphRun) contends(lane *Lane) bool {
	sink, located := lane.Sink.(connector.Located)
	return located && sink.Contended() && slices.ContainsFunc(x.Lanes, func(other *Lane) bool {
		rival, located := other.Sink.(connector.Located)
		return other != lane && x.runs(other) && located && rival.Place() == sink.Place()
	})
}

func (x *graphRun) runLane(ctx context.Context, lane *Lane, with company) {
	request, meter := x.RunRequest, x.panel.Of(lane)
	if x.Prepare(lane, &request); !lane.Read().Resumes() {
		request.Follow, request.Resync = false, nil
	}
	var err error
	if meter.enter(underWay); !x.ReplayOnly || request.Letters != nil {
		err = lane.runIn(ctx, with, request, meter)
	}
	for _, h := range with.hubs {
		h.excuse(lane, true)
	}
	if err != nil && ctx.Err() == nil && !errors.Is(err, ErrDrained) && (x.several() || lane.Feeds[0].Name != "") {
		x.failRest(lane, fault.From(err, fault.Internal))
	}
	x.mu.Lock()
	x.errors[lane] = err
	x.mu.Unlock()
	if meter.enter(ended); err == nil && x.Completed != nil && x.several() {
		x.Completed(lane)
	}
	x.board.pass(lane)
}

// failRest gives the cause to each stream of the lane that is not done and has none of its own.
func (x *graphRun) failRest(lane *Lane, cause *fault.Error) {
	meter := x.panel.Of(lane)
	listed := meter.Reading().Streams
	for _, stream := range lane.Picked() {
		if !x.ReplayOnly && !slices.ContainsFunc(listed, func(s StreamCounts) bool { return lane.feed(stream).Has(s.Name) }) {
			meter.read(stream, 0)
		}
	}
	for _, stream := range meter.Reading().Streams {
		if own := *cause; stream.Error == nil && !stream.Done {
			own.Stream = stream.Name
			meter.fail(&own)
			x.board.fail(&own)
		}
	}
	if x.Log != nil && x.several() {
		x.Log(cause)
	}
	// Another run has the pipeline now.
	if cause.Code == fault.SinkFenced || cause.Code == fault.RunInterrupted {
		x.abandon(cause)
	}
}

func (x *graphRun) replayAtRest(ctx context.Context, lane *Lane) error {
	request, meter := x.RunRequest, &Meter{}
	if x.runs(lane) && x.panel.Of(lane).Reading().phase != ended {
		return nil
	}
	request.ReplayOnly, request.Follow, request.Resync = true, false, nil
	x.Prepare(lane, &request)
	return lane.runIn(ctx, company{id: x.id}, request, meter)
}

// outcome is ErrDrained if there is more to do, and else the first failure that is not the effect of another.
func (x *graphRun) outcome() (first error) {
	for _, lane := range x.Lanes {
		switch err := x.errors[lane]; {
		case errors.Is(err, ErrDrained):
			return err
		case err != nil && (first == nil || fault.From(first, fault.Internal).Code == fault.RunSkipped):
			first = err
		}
	}
	return first
}

package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/verify"
)

// The operations that look at a whole graph, a lane at a time.

// View is a lane, with the one stream that is wanted of it, or "" for all.
type View struct {
	*Lane
	Stream string
}

// Views returns the lanes that have a stream, and that write to a sink. Either may be "" for any.
func (g *Graph) Views(ctx context.Context, stream, sink string) (views []View, _ error) {
	lanes := g.Active()
	var sinks, choices []string
	for _, lane := range lanes {
		sinks = append(sinks, cmp.Or(lane.SinkID, "sink"))
	}
	if sink != "" {
		if lanes = slices.DeleteFunc(lanes, func(lane *Lane) bool { return cmp.Or(lane.SinkID, "sink") != sink }); len(lanes) == 0 {
			return nil, fault.New(fault.NotFound, "the pipeline has no sink %s", fault.Quote(sink)).Suggest("%s", fault.Choose(sink, slices.Compact(sinks)))
		}
	}
	for _, lane := range lanes {
		// One source's own answer to a name knows more of its spellings.
		if first := lane.Feeds[0]; stream == "" || (first.Name == "" && first.Prefix == "") {
			views = append(views, View{lane, stream})
			continue
		}
		streams := lane.List(ctx)
		if i := slices.IndexFunc(streams, func(name string) bool { return lane.answersTo(name, stream) }); i >= 0 {
			views = append(views, View{lane, streams[i]})
		}
		choices = append(choices, streams...)
	}
	if len(views) == 0 {
		return nil, noStream(stream, slices.Compact(slices.Sorted(slices.Values(choices))))
	}
	return views, nil
}

// Rehearse is a Lane's for every lane, within one Patience. Without picks the lanes whose sinks are left alone.
func (g *Graph) Rehearse(ctx context.Context, request RehearsalRequest, without func(*Lane) bool) (*Rehearsal, error) {
	views, err := g.Views(ctx, request.Stream, "")
	if err != nil {
		return nil, err
	}
	all, deadline := &Rehearsal{}, time.Now().Add(request.Patience)
	spending := forecast{}
	for i, view := range views {
		if request.Stream, request.WithoutSink, request.Patience = view.Stream, without(view.Lane), time.Until(deadline); request.Patience <= 0 {
			all.First.TimedOut = true
			break
		}
		one, err := view.Rehearse(ctx, request)
		if err != nil {
			return nil, err
		}
		if spending.add(view.Lane, one); i == 0 {
			all.First = one.First
		}
		all.First.TimedOut = all.First.TimedOut || one.First.TimedOut
		all.Streams, all.Effects = append(all.Streams, one.Streams...), append(all.Effects, one.Effects...)
		for _, problem := range one.Problems {
			if i == 0 || !slices.ContainsFunc(all.Problems, problem.Same) {
				all.Problems = append(all.Problems, problem)
			}
		}
	}
	all.Problems = append(all.Problems, spending.problems(g.Purses)...)
	return all, nil
}

// Verify is a Lane's for every lane. A lane that cannot be compared stops the others only if none can.
func (g *Graph) Verify(ctx context.Context, request VerifyRequest, sink string) (all []*Verified, _ error) {
	views, err := g.Views(ctx, request.Stream, sink)
	if err != nil {
		return nil, err
	}
	var failures []error
	for _, view := range views {
		request.Stream = view.Stream
		verified, err := view.Verify(ctx, request)
		if err != nil {
			failures = append(failures, err)
			v := &verifier{Verified: Verified{Lane: view.Lane, Streams: view.Picked(), Outcome: &verify.Outcome{}}}
			v.fail(ctx, err)
			verified = []*Verified{&v.Verified}
		}
		all = append(all, verified...)
	}
	if len(failures) == len(views) {
		return nil, failures[0]
	}
	return all, nil
}

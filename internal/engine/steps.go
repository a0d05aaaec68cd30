package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/governance"
	"github.com/penstock-io/penstock/internal/transform"
	"github.com/penstock-io/penstock/record"
)

// chain is a pipeline's transforms, at work. Several goroutines use it at once.
type chain struct {
	plan  *Lane
	steps map[*Feed][]*runner
	// tolerant makes a refused row a part of its Trail instead of an error. traced keeps a Trail's Stages.
	tolerant, traced bool
	// upserts says that an absent cell leaves a stored value alone.
	upserts bool
	seen    sightings

	mu           sync.Mutex
	legs         map[legOf]*leg
	restorations map[string]restoration
	outlines     map[string]outline
}

func (l *Lane) newChain(tolerant bool) *chain {
	c := &chain{plan: l, tolerant: tolerant, traced: tolerant, legs: map[legOf]*leg{}, restorations: map[string]restoration{}, steps: map[*Feed][]*runner{}}
	c.upserts, c.seen.streams, c.outlines = l.Sink != nil && l.Write() == connector.Upsert, map[string]*sighted{}, map[string]outline{}
	for _, feed := range l.Feeds {
		var at lineage
		for _, step := range feed.Steps {
			r := newRunner(feed, step)
			r.in, r.out = at, at.after(step)
			c.steps[feed], at = append(c.steps[feed], r), r.out
		}
	}
	return c
}

func (c *chain) stepsOf(stream string) []*runner { return c.steps[c.plan.feed(stream)] }

// expect is told of batches in their order, so that none passes without the columns of those before it being known.
func (c *chain) expect(stream string, batch *record.Batch, stage int) {
	at := ofSource
	if stage > 0 {
		at = c.stepsOf(stream)[stage-1].out
	}
	if varies(batch) {
		c.seen.see(stream, at, batch.Schema, batch.Origin.Omitted...)
	}
}

// pass takes a batch, whose columns have these labels, through the steps from first on.
func (c *chain) pass(batch *record.Batch, first int, marks governance.Marks) (*Trail, error) {
	if first == 0 {
		batch = c.withOmitted(batch)
	}
	trail := &Trail{First: first, Read: batch.Rows, Out: batch}
	if c.plan.Policy.Labelled() {
		trail.marks = []governance.Marks{marks}
	}
	if c.traced {
		trail.Stages = []connector.Applied{{Batch: batch}}
	}
	identity, partial := batch.Schema.Key, hasPartial(batch)
	for i, steps := first, c.stepsOf(batch.Stream); i < len(steps); i++ {
		step, input, reject := steps[i], trail.Out, failing(trail.Out)
		if c.tolerant {
			reject = func(row int, cause *fault.Error) error {
				trail.Rejected = append(trail.Rejected, Rejection{i, row, step.blame(input.Stream, input.Blame(row, cause))})
				trail.Filtered--
				return nil
			}
		}
		var course *transform.Course
		if partial && step.handling() == transform.SeesRows {
			leg, err := c.leg(input, identity, i)
			if err != nil {
				return nil, err
			}
			course, identity = &leg.course, leg.next
		}
		binding, err := step.binding(input)
		if err != nil {
			return nil, step.blame(input.Stream, err)
		}
		applied, dropped, err := step.apply(binding, input, course, reject)
		if err != nil {
			return nil, err
		}
		if applied.Batch, err = c.withoutLookalikes(applied.Batch, i); err != nil {
			return nil, err
		}
		if c.upserts && step.Lookup != nil && binding != nil {
			applied.Batch = transform.WithoutUnasked(step.Lookup.Into, binding, input, applied)
		}
		if varies(applied.Batch) {
			c.seen.see(input.Stream, step.out, applied.Batch.Schema)
		}
		if trail.marks != nil {
			trail.marks = append(trail.marks, step.carry(c.plan.Policy, binding, trail.outMarks(), input, applied.Batch.Schema))
		}
		if step.handling() == transform.RecastsChanges {
			identity, partial = applied.Batch.Schema.Key, hasPartial(applied.Batch)
		}
		if trail.Out, trail.Filtered = applied.Batch, trail.Filtered+dropped; c.traced {
			trail.Stages = append(trail.Stages, applied)
		}
	}
	return trail, c.plan.refuseLabelled(trail)
}

func hasPartial(batch *record.Batch) bool {
	return slices.ContainsFunc(batch.Changes, func(change record.Change) bool { return change.Op.Partial() })
}

func (s *Step) handling() transform.Handling { return transform.HandlingOf(s.Transform) }

// unmatched reports each column that a transform names and no row of a stream has had in this run.
func (c *chain) unmatched() (all fault.List) {
	for _, missing := range c.eachUnmatched {
		all = append(all, missing)
	}
	return all
}

// eachUnmatched is unmatched, with the lineage in which each was sought.
func (c *chain) eachUnmatched(yield func(lineage, *fault.Error) bool) {
	for _, feed := range c.plan.Feeds {
		for _, r := range c.steps[feed] {
			for _, missing := range r.unmatched() {
				if !yield(r.in, missing) {
					return
				}
			}
		}
	}
}

func (r *runner) unmatched() (all fault.List) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, stream := range slices.Sorted(maps.Keys(r.bound)) {
		var columns fault.List
		columns.Add(r.bound[stream].unmatched.Err(), fault.TransformFailed)
		for _, missing := range columns {
			all = append(all, r.blame(stream, missing))
		}
	}
	return all
}

// failing is the Reject under which the first bad row ends its stream.
func failing(batch *record.Batch) connector.Reject {
	return func(row int, cause *fault.Error) error { return batch.Blame(row, cause) }
}

// runner applies one step to batches of any stream and schema.
type runner struct {
	Step
	feed    *Feed
	slots   chan struct{}
	in, out lineage

	mu    sync.Mutex
	bound map[string]*boundStream
}

type boundStream struct {
	schema    *record.Schema
	parent    []record.ParentValue
	binding   *connector.Binding
	unmatched connector.Unmatched
}

func newRunner(feed *Feed, step Step) *runner {
	r := &runner{Step: step, feed: feed, bound: map[string]*boundStream{}}
	if step.Workers > 0 {
		r.slots = make(chan struct{}, step.Workers)
	}
	return r
}

// binding is nil for the one batch of a stream whose parent had no rows, or whose columns are all still to come.
// A sink would make its table of just the columns that a step added to that.
func (r *runner) binding(batch *record.Batch) (*connector.Binding, error) {
	if batch.Rows == 0 && ((r.For != nil && batch.Origin.Parent == nil) || (batch.Schema.Open && len(batch.Schema.Fields) == 0)) {
		return nil, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	bound := r.bound[batch.Stream]
	if bound == nil {
		bound = &boundStream{}
		r.bound[batch.Stream] = bound
	}
	if !bound.schema.Equal(batch.Schema) || (r.For != nil && !slices.Equal(bound.parent, batch.Origin.Parent)) {
		binding, err := r.BindFor(r.feed.Plain(batch.Stream), batch.Schema, batch.Origin.Parent)
		if err != nil {
			return nil, err
		}
		bound.schema, bound.parent, bound.binding = batch.Schema, batch.Origin.Parent, binding
	}
	// A delete may have just its key, and so says nothing of the other columns.
	if batch.Changes == nil || slices.ContainsFunc(batch.Changes, func(change record.Change) bool { return !change.Op.Removes() }) {
		bound.unmatched.Saw(bound.binding, batch.Rows)
	}
	return bound.binding, nil
}

// oneBind keeps two lanes from binding one transform at once.
var oneBind sync.Mutex

// BindFor is Bind for the rows of a parent row, if the stream has a parent.
func (s *Step) BindFor(stream string, schema *record.Schema, parent []record.ParentValue) (_ *connector.Binding, err error) {
	transform := s.Transform
	if s.For != nil {
		if transform, err = s.For(parent); err != nil {
			return nil, err
		}
	}
	oneBind.Lock()
	defer oneBind.Unlock()
	return transform.Bind(stream, schema)
}

// apply also counts the rows that gave no row. A batch with updates or removals has a course.
func (r *runner) apply(binding *connector.Binding, batch *record.Batch, course *transform.Course, reject connector.Reject) (applied connector.Applied, dropped int, err error) {
	if r.slots != nil {
		r.slots <- struct{}{}
		defer func() { <-r.slots }()
	}
	if binding == nil {
		return connector.Applied{Batch: batch}, 0, nil
	}
	if course == nil {
		applied, err = binding.Apply(batch, reject)
	} else {
		applied, err = transform.Follow(binding, batch, *course, reject)
	}
	if err != nil {
		return applied, 0, r.blame(batch.Stream, err)
	}
	applied.Batch = transform.WithWholes(binding, batch, applied)
	if r.handling() != transform.RecastsChanges {
		if applied.Batch, err = stillTombstones(batch, applied); err != nil {
			return applied, 0, r.blame(batch.Stream, err)
		}
	}
	if applied.From != nil || applied.Batch.Rows == 0 {
		dropped = batch.Rows
		for i, row := range applied.From {
			if i == 0 || row != applied.From[i-1] {
				dropped--
			}
		}
	}
	return applied, dropped, nil
}

func (s *Step) name() string { return cmp.Or(s.ID, s.Type) }

// blame leaves the place of an error from the step's own source.
func (s *Step) blame(stream string, err error) *fault.Error {
	blamed := new(*fault.From(err, fault.TransformFailed))
	if !strings.HasPrefix(blamed.ConfigPath, s.Path) {
		blamed = Site{Path: s.Path}.Place(blamed)
	}
	blamed.ConfigPath, blamed.Stream = cmp.Or(blamed.ConfigPath, s.Path), stream
	blamed.Message = fmt.Sprintf("%s: %s", s.name(), blamed.Message)
	return blamed
}

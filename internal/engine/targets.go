package engine

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

func (r *run) findTargets(ctx context.Context) error {
	if r.targets != nil {
		return nil
	}
	objects, err := r.Objects(ctx)
	// A table that has been dropped must not stop the others' copies. A full read with a wrong name writes nothing.
	for gone := []string(nil); err != nil && r.Read().Resumes(); objects, err = r.Objects(ctx, gone...) {
		stream := fault.From(err, fault.SourceFailed).Stream
		if stream == "" || slices.Contains(gone, stream) {
			break
		}
		gone = append(gone, stream)
	}
	if err != nil {
		return err
	}
	r.targets = map[string]string{}
	for _, stream := range r.left() {
		objects = append(objects, record.Object{Name: stream})
	}
	for _, object := range objects {
		if r.targets[object.Name] = object.Name; r.resumer() != nil {
			r.targets[object.Name] = r.resumer().Target(r.SinkObject(object.Name, &object))
		}
	}
	return nil
}

// sharing lists the other streams that go where this one does.
func (r *run) sharing(stream string) (others []string) {
	for other, target := range r.targets {
		if other != stream && target == r.targets[stream] {
			others = append(others, other)
		}
	}
	slices.Sort(others)
	return others
}

// planResync spells the streams out, and refuses to empty a target that holds another stream's rows.
func (r *run) planResync(ctx context.Context) error {
	if len(r.Resync) == 0 {
		return nil
	}
	if err := r.findTargets(ctx); err != nil {
		return err
	}
	streams := slices.DeleteFunc(slices.Sorted(maps.Keys(r.targets)), func(stream string) bool { return slices.Contains(r.left(), stream) })
	for _, name := range r.Resync {
		if r.id == "" && name != connector.EveryStream && !slices.ContainsFunc(streams, func(stream string) bool { return r.answersTo(stream, name) }) {
			return noStreamToResync(name, streams)
		}
	}
	r.Resync = slices.DeleteFunc(streams, func(stream string) bool {
		return !r.answersToAny(stream, r.Resync)
	})
	for _, stream := range r.Resync {
		if others := slices.DeleteFunc(r.sharing(stream), func(other string) bool { return slices.Contains(r.Resync, other) }); len(others) > 0 {
			return fault.New(fault.InvalidArgument, "%s cannot be resynced alone: that would empty a target that it shares", stream).
				Suggest("Also resync %s.", strings.Join(others, ", "))
		}
	}
	return nil
}

func noStreamToResync(name string, choices []string) error {
	return fault.New(fault.NotFound, "the run has no stream %s to resync", fault.Quote(name)).Suggest("%s", fault.Choose(name, choices))
}

// refuseRenamed keeps a named stream from appending from the start where one that has gone from the pipeline has been.
func (a *attempt) refuseRenamed() error {
	sink := a.resumer()
	if sink == nil || a.Feeds[0].Name == "" || a.Write() != connector.Append || a.ReplayOnly {
		return nil
	}
	for _, stream := range a.Picked() {
		if a.committer.held[stream] != "" || slices.Contains(a.Resync, stream) || slices.Contains(a.skipped(), stream) {
			continue
		}
		for gone := range a.committer.stored {
			if _, there := a.FeedOf(gone); !there && sink.Target(record.Object{Name: gone}) == sink.Target(record.Object{Name: stream}) {
				return ofStream(fault.New(fault.SourceReplaced, "%s has no position, and its target has the rows of a stream %s: if that was its name, they would be doubled", stream, fault.Quote(gone)).
					Suggest("Give it its old name, or run with resync. If it is another stream, keep %s in the file with status archived.", gone), stream)
			}
		}
	}
	return nil
}

// oneTarget reports whether the lane's streams share a table or file.
func (l *Lane) oneTarget() bool {
	sink := l.resumer()
	return sink != nil && (len(l.Feeds) > 1 || l.Feeds[0].Name == "") && sink.Target(record.Object{Name: "a"}) == sink.Target(record.Object{Name: "b"})
}

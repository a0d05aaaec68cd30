package engine

import (
	"context"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/governance"
	"github.com/penstock-io/penstock/internal/trust"
	"github.com/penstock-io/penstock/record"
)

// Lane is what one writer of a sink is given, and commits together. The simplest pipeline has one.
type Lane struct {
	// Name is the pipeline's. Part tells its lanes apart, and is "" if there is one. Positions are kept under them.
	Name, Part string
	Retry      Retry
	// Feeds all have one read mode.
	Feeds []*Feed
	// Sources holds the IDs of all the pipeline's sources.
	Sources []string
	Sink    connector.Sink
	// SinkID is "" unless the pipeline lists its sinks.
	SinkType, SinkID string
	SinkSite         Site
	// SinkVeil is set for a sink that is reached through a connection.
	SinkVeil *trust.Veil
	// Spread, if set, is the field of the parent row that the sink is given in place of the stream's name.
	Spread string
	// HasDLQ tells a rehearsal that a refused row would not fail the run.
	HasDLQ bool
	// Policy may be nil. Barred holds its labels that the sink may have only masked, and Purses its budgets for the sink.
	Policy *governance.Policy
	Barred governance.Labels
	Purses governance.Purses
}

// Step is a transform in its place.
type Step struct {
	connector.Transform
	Type, ID string
	// Path is its place in the pipeline file.
	Path string
	// Workers bounds the batches that it works on at once; 0 is no bound.
	Workers int
	// For, if set, makes the Transform for the rows of one parent row.
	For func([]record.ParentValue) (connector.Transform, error)
	// Lookup is set for a connector.Looker.
	Lookup *Lookup
	// Masks is the method of a mask that holds for every row.
	Masks string
	// Naming is a digest of the settings that decide its output's names, or "" if those are its input's.
	Naming string
}

// Read is how its sources are read.
func (l *Lane) Read() connector.ReadMode { return l.Feeds[0].Read() }

// FeedOf returns a stream's feed. It reports false, with the first, for a stream that is not this lane's.
func (l *Lane) FeedOf(stream string) (*Feed, bool) {
	i := slices.IndexFunc(l.Feeds, func(feed *Feed) bool { return feed.Has(stream) })
	return l.Feeds[max(i, 0)], i >= 0
}

func (l *Lane) feed(stream string) *Feed {
	feed, _ := l.FeedOf(stream)
	return feed
}

func (l *Lane) plain(stream string) string { return l.feed(stream).Plain(stream) }

// left names the streams that the run leaves out.
func (l *Lane) left() (streams []string) {
	for _, feed := range l.Feeds {
		if streams = append(streams, feed.Skip...); feed.Idle {
			streams = append(streams, feed.Name)
		}
	}
	return streams
}

// Picked names the streams that are run, from the settings alone, so some may be patterns.
func (l *Lane) Picked() (streams []string) {
	for _, feed := range l.Feeds {
		streams = append(streams, feed.Streams()...)
	}
	left := l.left()
	return slices.DeleteFunc(streams, func(stream string) bool { return slices.Contains(left, stream) })
}

// Built reports whether both its ends were made, which only a pipeline with faults may lack.
func (l *Lane) Built() bool {
	return l.Sink != nil && !slices.ContainsFunc(l.Feeds, func(feed *Feed) bool { return feed.Source == nil })
}

// Idle reports whether the run leaves the whole lane out.
func (l *Lane) Idle() bool {
	return !slices.ContainsFunc(l.Feeds, func(feed *Feed) bool { return !feed.Idle })
}

// List is Picked with the patterns spelt out, if the sources can be asked.
func (l *Lane) List(ctx context.Context) (streams []string) {
	if l.Feeds[0].Name != "" {
		return l.Picked()
	}
	objects, err := l.Objects(ctx)
	if err != nil {
		return l.Picked() // a read says what is wrong
	}
	for _, object := range objects {
		streams = append(streams, object.Name)
	}
	return streams
}

func (l *Lane) answersTo(stream, name string) bool { return l.feed(stream).AnswersTo(stream, name) }

func (l *Lane) answersToAny(stream string, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return l.answersTo(stream, name) })
}

// Write is what the sink does with the rows.
func (l *Lane) Write() connector.WriteMode { return l.Sink.Mode(l.Read()) }

// resumer is nil for a sink that cannot keep positions, or take rows back.
func (l *Lane) resumer() connector.Resumer {
	if sink, able := l.Sink.(connector.Resumer); able && sink.Resumes() {
		return sink
	}
	return nil
}

// OpenRequest is what every use of the sink starts from.
func (l *Lane) OpenRequest(notes connector.Notes, warn func(*fault.Error)) connector.OpenRequest {
	request := connector.OpenRequest{Pipeline: l.Name, Part: l.Part, Read: l.Read(), Notes: notes, Streams: l.plainAll(l.Picked()), Warn: warn}
	// A key that no mode matches by would only keep a log of changes from holding a row twice.
	if keyed := l.Sink != nil && (l.Write() == connector.Upsert || l.Write() == connector.Delete); keyed || !l.Read().Resumes() {
		request.Keys = map[string][]string{}
		for _, feed := range l.Feeds {
			request.Keys[feed.Name] = feed.Key
		}
	}
	if l.Spread != "" {
		request.Streams, request.Keys = []string{connector.EveryStream}, map[string][]string{connector.EveryStream: l.Feeds[0].Key}
	}
	return request
}

func (l *Lane) plainAll(streams []string) (names []string) {
	for _, stream := range streams {
		if name := l.plain(stream); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// SinkObject is a stream as its sink knows it. The origin may be nil.
func (l *Lane) SinkObject(stream string, origin *record.Object) (object record.Object) {
	if origin != nil {
		object = *origin
	}
	object.Name = l.plain(stream)
	return object
}

// Key returns the columns that the settings match a stream's rows by, if they name any.
func (l *Lane) Key(stream string) []string {
	if sink, able := l.Sink.(connector.Resumer); able && len(sink.Key()) > 0 {
		return sink.Key()
	}
	return l.feed(stream).Key
}

// SinkError is the way out for all that the sink says: it codes the error, veils it and places it.
func (l *Lane) SinkError(err error) *fault.Error {
	return l.SinkSite.Place(l.SinkVeil.Hide(fault.From(err, fault.SinkFailed)))
}

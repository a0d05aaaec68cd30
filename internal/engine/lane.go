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

// Plan is a lane: what one writer of a sink is given, and commits together. The simplest pipeline has one.
type Plan struct {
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
}

// Read is how its sources are read.
func (p *Plan) Read() connector.ReadMode { return p.Feeds[0].Read() }

// FeedOf returns a stream's feed. It reports false, with the first, for a stream that is not this lane's.
func (p *Plan) FeedOf(stream string) (*Feed, bool) {
	i := slices.IndexFunc(p.Feeds, func(feed *Feed) bool { return feed.Has(stream) })
	return p.Feeds[max(i, 0)], i >= 0
}

func (p *Plan) feed(stream string) *Feed {
	feed, _ := p.FeedOf(stream)
	return feed
}

func (p *Plan) plain(stream string) string { return p.feed(stream).Plain(stream) }

// left names the streams that the run leaves out.
func (p *Plan) left() (streams []string) {
	for _, feed := range p.Feeds {
		if streams = append(streams, feed.Skip...); feed.Idle {
			streams = append(streams, feed.Name)
		}
	}
	return streams
}

// Picked names the streams that are run, from the settings alone, so some may be patterns.
func (p *Plan) Picked() (streams []string) {
	for _, feed := range p.Feeds {
		streams = append(streams, feed.Streams()...)
	}
	left := p.left()
	return slices.DeleteFunc(streams, func(stream string) bool { return slices.Contains(left, stream) })
}

// Built reports whether both its ends were made, which only a pipeline with faults may lack.
func (p *Plan) Built() bool {
	return p.Sink != nil && !slices.ContainsFunc(p.Feeds, func(feed *Feed) bool { return feed.Source == nil })
}

// Idle reports whether the run leaves the whole lane out.
func (p *Plan) Idle() bool {
	return !slices.ContainsFunc(p.Feeds, func(feed *Feed) bool { return !feed.Idle })
}

// List is Picked with the patterns spelt out, if the sources can be asked.
func (p *Plan) List(ctx context.Context) (streams []string) {
	if p.Feeds[0].Name != "" {
		return p.Picked()
	}
	objects, err := p.Objects(ctx)
	if err != nil {
		return p.Picked() // a read says what is wrong
	}
	for _, object := range objects {
		streams = append(streams, object.Name)
	}
	return streams
}

func (p *Plan) answersTo(stream, name string) bool { return p.feed(stream).AnswersTo(stream, name) }

func (p *Plan) answersToAny(stream string, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return p.answersTo(stream, name) })
}

// Write is what the sink does with the rows.
func (p *Plan) Write() connector.WriteMode { return p.Sink.Mode(p.Read()) }

// resumer is nil for a sink that cannot keep positions, or take rows back.
func (p *Plan) resumer() connector.Resumer {
	if sink, able := p.Sink.(connector.Resumer); able && sink.Resumes() {
		return sink
	}
	return nil
}

// OpenRequest is what every use of the sink starts from.
func (p *Plan) OpenRequest(notes connector.Notes, warn func(*fault.Error)) connector.OpenRequest {
	request := connector.OpenRequest{Pipeline: p.Name, Part: p.Part, Read: p.Read(), Notes: notes, Streams: p.plainAll(p.Picked()), Warn: warn}
	// A key that no mode matches by would only keep a log of changes from holding a row twice.
	if keyed := p.Sink != nil && (p.Write() == connector.Upsert || p.Write() == connector.Delete); keyed || !p.Read().Resumes() {
		request.Keys = map[string][]string{}
		for _, feed := range p.Feeds {
			request.Keys[feed.Name] = feed.Key
		}
	}
	if p.Spread != "" {
		request.Streams, request.Keys = []string{connector.EveryStream}, map[string][]string{connector.EveryStream: p.Feeds[0].Key}
	}
	return request
}

func (p *Plan) plainAll(streams []string) (names []string) {
	for _, stream := range streams {
		if name := p.plain(stream); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// SinkObject is a stream as its sink knows it. The origin may be nil.
func (p *Plan) SinkObject(stream string, origin *record.Object) (object record.Object) {
	if origin != nil {
		object = *origin
	}
	object.Name = p.plain(stream)
	return object
}

// Key returns the columns that the settings match a stream's rows by, if they name any.
func (p *Plan) Key(stream string) []string {
	if sink, able := p.Sink.(connector.Resumer); able && len(sink.Key()) > 0 {
		return sink.Key()
	}
	return p.feed(stream).Key
}

// SinkError is the way out for all that the sink says: it codes the error, veils it and places it.
func (p *Plan) SinkError(err error) *fault.Error {
	return p.SinkSite.Place(p.SinkVeil.Hide(fault.From(err, fault.SinkFailed)))
}

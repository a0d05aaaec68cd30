package spec

import (
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/selection"
)

// loadTopology makes the lanes of a pipeline that names no streams: for each sink, one for each way in which its sources are read.
func (l *loader) loadTopology(p *Pipeline, shared []*step) {
	readers := map[*entry]*engine.Reader{}
	for _, source := range p.sources {
		_, readers[source] = l.reader(source.settings, engine.Site{Path: source.path}, source.id)
	}
	defer l.as("sink")()
	var taken []place
	for _, sink := range p.sinks {
		var lanes []*engine.Lane
		for _, source := range p.sources {
			if !sink.gets(source) && slices.ContainsFunc(p.sources, sink.gets) {
				continue
			}
			feed := l.feed(readers[source], source.steps, shared, sink.steps)
			if len(p.sources) > 1 {
				feed.Prefix = source.id + "/"
			}
			i := slices.IndexFunc(lanes, func(lane *engine.Lane) bool { return lane.Read() == feed.Read() })
			if i < 0 {
				i, lanes = len(lanes), append(lanes, l.lane(sink.settings.Clone(), engine.Site{Path: sink.path}, sink.id))
				lanes[i].Part = sink.id + "/" + string(feed.Read())
			}
			lanes[i].Feeds = append(lanes[i].Feeds, feed)
		}
		for _, lane := range lanes {
			l.matchModes(lane)
			places := placesOf(lane)
			l.refuseRivals(places, taken)
			taken = append(taken, places...)
		}
		p.Graph.Lanes = append(p.Graph.Lanes, lanes...)
	}
	l.selectTables(p)
}

func (l *loader) refuseRivals(places, taken []place) {
	for _, own := range places {
		i := slices.IndexFunc(taken, own.overlaps)
		if i < 0 {
			continue
		}
		rival, lane := taken[i].lane, own.lane
		problem := fault.New(fault.FieldInvalid, "the sinks %s and %s would write the same table or file", rival.SinkID, lane.SinkID).Suggest("Give each its own, or let one sink get both their sources.")
		if rival.SinkID == lane.SinkID {
			problem = fault.New(fault.FieldInvalid, "a %s and a %s read would write the same table or file, and cannot commit together", rival.Read(), lane.Read()).
				Suggest("Read both sources in the same way, or give their streams targets of their own.")
		}
		l.report(lane.SinkSite.Place(problem))
		return
	}
}

// selectTables lets a selection pick among the streams that one source's settings name.
func (l *loader) selectTables(p *Pipeline) {
	lane := p.Graph.Lanes[0]
	feed := lane.Feeds[0]
	if len(p.sources) > 1 || len(p.sinks) > 1 {
		if !l.Selection.Empty() {
			p.Refusal = fault.New(fault.InvalidArgument, "a topology has no streams to select").Suggest("Leave the selection out.")
		}
		return
	}
	for _, name := range feed.Streams() {
		p.Rows = append(p.Rows, &Row{Stream: selection.Stream{Name: name, Status: selection.Active}, Feed: feed, Lane: lane, Params: p.paramsOf(feed, lane)})
	}
	if l.choose(p); l.Selection.Empty() {
		p.Refusal = nil
		return
	}
	if slices.ContainsFunc(feed.Streams(), isPattern) {
		p.Refusal = fault.New(fault.InvalidArgument, "a selection cannot pick among the streams of a glob").Suggest("List the tables by name, or declare them under streams.")
	}
	if p.Refusal == nil && lane.Built() {
		feed.Skip = slices.DeleteFunc(feed.Streams(), func(name string) bool { return slices.Contains(p.Choice.RunSet, name) })
		for _, name := range feed.Skip {
			l.refuseSplit(p, lane, name)
		}
	}
}

// refuseSplit keeps a run from replacing a target without the rows of a stream that it usually has.
func (l *loader) refuseSplit(p *Pipeline, lane *engine.Lane, left string) {
	if lane.Write() != connector.Overwrite || l.Selection.Empty() {
		return
	}
	for _, stream := range lane.Picked() {
		if placeOf(lane, stream).overlaps(placeOf(lane, left)) {
			p.Refusal = fault.New(fault.InvalidArgument, "%s cannot be run without %s: it would replace the target that they share", stream, left).Suggest("Select both, or neither.")
		}
	}
}

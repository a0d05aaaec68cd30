package spec

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/selection"
)

// MaxStreams is the most streams that a file may name.
const MaxStreams = 1000

// Row is a stream that a selection can pick.
type Row struct {
	selection.Stream
	Description, Parent string
	DependsOn, Key      []string
	// Requested holds its write modes. Satisfies is the one that an alias stands for, and Mismatch why none will do.
	Requested []connector.WriteMode
	Satisfies connector.WriteMode
	Mismatch  *fault.Error
	// Params names those that its settings use.
	Params []string
	// Lane is nil for one that has faults and is left out.
	Feed *engine.Feed
	Lane *engine.Lane

	// These are zero unless the file names the stream.
	keys streamKeys
	path string
}

var streamName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\pL\pN_][\pL\pM\pN_.-]*$`) })

// rowsOf checks the streams' names, and leaves out of After what it reports.
func (l *loader) rowsOf(streams []streamKeys) (rows []*Row) {
	path := l.pathOf("streams")
	if len(streams) == 0 || len(streams) > MaxStreams {
		l.report(fault.New(fault.FieldInvalid, "streams has %d entries, and takes from 1 to %d", len(streams), MaxStreams).Under(path).Suggest("Leave it out to read what the source's settings pick."))
		return nil
	}
	var names []string
	for i, keys := range streams {
		r := &Row{Stream: selection.Stream{Name: keys.Name, Tags: keys.Tags, Status: keys.Status}, Description: keys.Description, Parent: keys.Parent,
			DependsOn: keys.DependsOn, Key: keys.Key, Requested: keys.Write, keys: keys, path: path + "/" + strconv.Itoa(i)}
		switch {
		case r.Name == "":
			continue
		case slices.Contains(names, r.Name):
			l.report(fault.New(fault.FieldInvalid, "two streams have the name %s", fault.Quote(r.Name)).At("name").Under(r.path).Suggest("Give each its own."))
			continue
		case !streamName().MatchString(r.Name):
			l.report(fault.New(fault.FieldInvalid, "%s cannot name a stream", fault.Quote(r.Name)).At("name").Under(r.path).
				Suggest("Use letters, digits and _ - ., starting with a letter or digit. Its source and sink may name any table."))
		}
		rows, names = append(rows, r), append(names, r.Name)
	}
	for _, r := range rows {
		for i, name := range append(slices.Clone(r.DependsOn), r.Parent) {
			switch {
			case name == "" && i == len(r.DependsOn):
			case !slices.Contains(names, name):
				l.report(fault.New(fault.FieldInvalid, "%s comes after %s, and there is no such stream", r.Name, fault.Quote(name)).Under(r.edgeTo(name)).Suggest("%s", fault.Choose(name, names)))
			case !slices.Contains(r.After, name):
				r.After = append(r.After, name)
			}
		}
	}
	return rows
}

// edgeTo returns the pointer to where it names an earlier stream.
func (r *Row) edgeTo(name string) string {
	if i := slices.Index(r.DependsOn, name); i >= 0 {
		return r.path + "/depends_on/" + strconv.Itoa(i)
	}
	return r.path + "/parent"
}

// inOrder puts each item after those that it needs, and otherwise keeps their order. It passes each cycle to refuse.
func inOrder[T comparable](items []T, needs func(T) []T, refuse func(cycle []T)) (ordered []T) {
	var trail []T
	placed := map[T]bool{}
	var place func(T)
	place = func(item T) {
		if i := slices.Index(trail, item); i >= 0 {
			refuse(trail[i:])
			return
		} else if placed[item] {
			return
		}
		trail = append(trail, item)
		for _, need := range needs(item) {
			place(need)
		}
		trail, placed[item], ordered = trail[:len(trail)-1], true, append(ordered, item)
	}
	for _, item := range items {
		place(item)
	}
	return ordered
}

// Row returns nil if there is none of that name.
func (p *Pipeline) Row(name string) *Row {
	if i := slices.IndexFunc(p.Rows, func(r *Row) bool { return r.Name == name }); i >= 0 {
		return p.Rows[i]
	}
	return nil
}

// Listing is Rows or, for a topology, which has none to select, a row for each stream and sink.
func (p *Pipeline) Listing() []*Row {
	rows := p.Rows
	for i := 0; i < len(p.Graph.Lanes) && p.Rows == nil; i++ {
		lane := p.Graph.Lanes[i]
		for _, name := range lane.Picked() {
			feed, _ := lane.FeedOf(name)
			rows = append(rows, &Row{Stream: selection.Stream{Name: name, Status: selection.Active}, Feed: feed, Lane: lane, Params: p.paramsOf(feed, lane)})
		}
	}
	return rows
}

// paramsOf names those that the way from a source to a sink uses.
func (p *Pipeline) paramsOf(feed *engine.Feed, lane *engine.Lane) []string {
	blocks := append(p.blocksOf(feed), p.Source(feed.Reader).block, p.Sink(lane).block)
	return slices.Sorted(slices.Values(paramsIn(blocks...)))
}

// orderRows cuts each cycle that it reports.
func (l *loader) orderRows(p *Pipeline) []*Row {
	return inOrder(p.Rows, func(r *Row) (earlier []*Row) {
		for _, name := range r.After {
			earlier = append(earlier, p.Row(name))
		}
		return earlier
	}, func(cycle []*Row) {
		first, last := cycle[0], cycle[len(cycle)-1]
		var names []string
		for _, r := range cycle {
			names = append(names, r.Name)
		}
		l.report(fault.New(fault.FieldInvalid, "the streams wait for each other in a cycle: %s → %s", strings.Join(names, " → "), first.Name).Under(last.edgeTo(first.Name)).
			Suggest("Remove one of these parent or depends_on entries."))
		last.After = slices.DeleteFunc(last.After, func(name string) bool { return name == first.Name })
	})
}

func (l *loader) choose(p *Pipeline) {
	streams := make([]selection.Stream, len(p.Rows))
	for i, r := range p.Rows {
		streams[i] = r.Stream
	}
	p.Choice, p.Refusal = l.Selection.Choose(streams)
}

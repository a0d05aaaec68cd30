package spec

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/engine"
)

// Outline is what a pipeline's text says, without its layout and comments, for comparing with another's.
type Outline struct {
	// Own is its top-level keys and the values of its params. Streams holds those that it names.
	Own                                 Part
	Sources, Sinks, Transforms, Streams []Part
	Flows                               []Flow
}

// Flow is the way of a named stream, or else of all a source's, to one sink.
type Flow struct {
	// Stream is "" unless it is a named one's. Streams is as the settings name them, so some may be patterns.
	Stream  string
	Streams []string
	// Prefix starts the names of a source's streams. Idle says that a run leaves it out.
	Prefix string
	Idle   bool
	Read   connector.ReadMode
	// KeepsLog says that the source keeps changes for it.
	KeepsLog bool
	// Source and Sink have the stream's own settings in them.
	Source, Sink Part
}

// Names lists the streams that a run has, each once. With resuming, it lists only those that keep a position.
func (o *Outline) Names(resuming bool) (names []string) {
	for _, flow := range o.Flows {
		for _, name := range flow.Streams {
			if !flow.Idle && (!resuming || flow.Read.Resumes()) && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// Resumes reports whether any stream that is run keeps a position.
func (o *Outline) Resumes() bool {
	return slices.ContainsFunc(o.Flows, func(flow Flow) bool { return !flow.Idle && flow.Read.Resumes() })
}

// FlowOf returns the first that has one of its Names.
func (o *Outline) FlowOf(stream string) Flow {
	return o.Flows[slices.IndexFunc(o.Flows, func(flow Flow) bool { return slices.Contains(flow.Streams, stream) })]
}

// Means reports whether a name in a list to resync stands for one of its Names.
func (o *Outline) Means(name, stream string) bool {
	return (&engine.Feed{Prefix: o.FlowOf(stream).Prefix}).AnswersTo(stream, name)
}

// Parts lists them all.
func (o *Outline) Parts() []Part {
	return slices.Concat([]Part{o.Own}, o.Sources, o.Sinks, o.Transforms, o.Streams)
}

// Part is a pipeline itself, or one of its blocks.
type Part struct {
	ID       string
	Settings setting.Pairs[Setting]
}

// Setting is the value of a key. Two mean the same if they are Exact alike, which may hold a secret. Shown holds none.
type Setting struct{ Exact, Shown string }

type outliner struct {
	*Pipeline
	supplied setting.Pairs[*setting.Value]
}

// Outline is for a pipeline that was loaded as text, with these params. It is nil if the text is not one's.
func (p *Pipeline) Outline(params setting.Pairs[*setting.Value]) *Outline {
	if p.root == nil {
		return nil
	}
	o := outliner{p, params}
	_, own := p.root.Split("name", "source", "sources", "transforms", "sink", "sinks", "streams", "status")
	outline := &Outline{Own: o.part(p.Name, own), Sources: o.entries("source", p.sources), Sinks: o.entries("sink", p.sinks)}
	if p.Stopped {
		outline.Own.Settings = append(outline.Own.Settings, setting.Pair[Setting]{Key: "status", Value: Setting{"stopped", "stopped"}})
	}
	for _, given := range params {
		outline.Own.Settings = append(outline.Own.Settings, setting.Pair[Setting]{Key: "param." + given.Key, Value: Setting{given.Value.Text, o.shownParam(given.Key, given.Value.Text)}})
	}
	seen := map[string]int{}
	for _, step := range p.steps {
		id := strings.TrimPrefix(step.owner+"/"+cmp.Or(step.ID, step.Type), "/")
		if seen[id]++; step.ID == "" || seen[id] > 1 {
			id += "#" + strconv.Itoa(seen[id])
		}
		outline.Transforms = append(outline.Transforms, o.part(id, step.block))
	}
	for _, r := range p.Rows {
		if block, _ := p.root.Find(r.path); r.path != "" {
			_, block = block.Split("name", "transforms")
			outline.Streams = append(outline.Streams, o.part(r.Name, block))
		}
	}
	for _, lane := range p.Graph.Lanes {
		for _, feed := range lane.Feeds {
			outline.Flows = append(outline.Flows, Flow{Stream: feed.Name, Streams: feed.Streams(), Prefix: feed.Prefix, Idle: feed.Idle, Read: feed.Read(), KeepsLog: feed.KeepsLog(),
				Source: o.part(cmp.Or(feed.ID, "source"), p.Source(feed.Reader).block), Sink: o.part(cmp.Or(lane.SinkID, "sink"), p.Sink(lane).block)})
		}
	}
	return outline
}

func (o outliner) entries(kind string, entries []*entry) (parts []Part) {
	for _, e := range entries {
		block := e.settings
		if written, _ := o.root.Find(e.path); e.id != "" {
			_, block = written.Split("id", "transforms")
		}
		parts = append(parts, o.part(cmp.Or(e.id, kind), block))
	}
	return parts
}

func (o outliner) part(id string, block *setting.Value) Part {
	part := Part{ID: id}
	if block == nil {
		return part
	}
	for _, entry := range block.Entries {
		if entry.Value.Shape == setting.Null {
			continue
		}
		hidden := o.hidden(entry.Value)
		value := Setting{string(entry.Value.JSON()), hidden.Text}
		if entry.Value.Shape == setting.List || entry.Value.Shape == setting.Map {
			value.Shown = string(hidden.JSON())
		}
		// The same text means something else when a param in it has another value.
		for _, directive := range directivesIn(entry.Value) {
			if name, isParam := strings.CutPrefix(directive, "param."); isParam {
				text := o.paramText(name)
				value.Exact, value.Shown = value.Exact+strconv.Quote(text), value.Shown+" ("+name+": "+o.shownParam(name, text)+")"
			}
		}
		part.Settings = append(part.Settings, setting.Pair[Setting]{Key: entry.Key, Value: value})
	}
	return part
}

func (o outliner) paramText(name string) string {
	if given, supplied := o.supplied.Get(name); supplied {
		return given.Text
	}
	if declared, _ := o.params.Get(name); declared.Default != nil {
		return declared.Default.Text
	}
	return ""
}

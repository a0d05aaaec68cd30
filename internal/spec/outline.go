package spec

import (
	"bytes"
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/trust"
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
		eachDirective(entry.Value, func(directive string) {
			if name, isParam := strings.CutPrefix(directive, "param."); isParam {
				text := o.paramText(name)
				value.Exact, value.Shown = value.Exact+strconv.Quote(text), value.Shown+" ("+name+": "+o.shownParam(name, text)+")"
			}
		})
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

// secretParam also holds for one that is not declared so, but is part of a secret setting.
func (p *Pipeline) secretParam(name string) bool {
	declared, _ := p.params.Get(name)
	return declared.Secret || slices.ContainsFunc(p.secretTexts, func(text string) bool { return strings.Contains(text, "${param."+name+"}") })
}

func (p *Pipeline) shownParam(name, text string) string {
	if p.secretParam(name) {
		return trust.Mask
	}
	p.Secrets.AddPasswordsIn(text)
	return p.Secrets.Redact(text)
}

// hidden returns a copy without secrets, however short they are.
func (p *Pipeline) hidden(v *setting.Value) *setting.Value {
	shown := &setting.Value{Shape: v.Shape, Text: p.Secrets.Redact(v.Text)}
	secretDefault := func(declared setting.Pair[param]) bool {
		return declared.Value.Default == v && p.secretParam(declared.Key)
	}
	if v.Text != "" && ((slices.Contains(p.secretTexts, v.Text) && !hasDirective(v.Text)) || slices.ContainsFunc(p.params, secretDefault)) {
		shown.Text = trust.Mask
	}
	if shown.Text != v.Text {
		shown.Shape = setting.Text
	}
	for _, item := range v.Items {
		shown.Items = append(shown.Items, p.hidden(item))
	}
	for _, entry := range v.Entries {
		shown.Entries = append(shown.Entries, setting.Entry{Key: entry.Key, Value: p.hidden(entry.Value)})
	}
	return shown
}

// Shown returns the text that the pipeline was loaded from, without its secrets. Where a secret cannot be cut out of
// the text as it is written, it returns the same settings as JSON.
func (p *Pipeline) Shown(text string) string {
	if p.root == nil {
		return ""
	}
	want, redacted := p.hidden(p.written).JSON(), p.Secrets.Redact(text)
	// To YAML a bare mask is an alias.
	for _, candidate := range []string{redacted, bareMask().ReplaceAllString(redacted, `$1"`+trust.Mask+`"`)} {
		if got, err := Parse(candidate); err == nil && bytes.Equal(got.JSON(), want) {
			return candidate
		}
	}
	var indented bytes.Buffer
	_ = json.Indent(&indented, want, "", "  ") // it is valid
	return indented.String()
}

var bareMask = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(:\s+)` + regexp.QuoteMeta(trust.Mask)) })

// Obscured reports whether one of its secrets also stands where Shown should leave the text alone.
func (p *Pipeline) Obscured() bool { return p.written != nil && p.obscured(p.written) }

func (p *Pipeline) obscured(v *setting.Value) bool {
	hidden := func(text string) bool { return p.Secrets.Redact(withoutLogin(text)) != withoutLogin(text) }
	if slices.Contains(p.secretTexts, v.Text) || slices.ContainsFunc(p.params, func(declared setting.Pair[param]) bool { return declared.Value.Default == v }) {
		return false
	}
	return hidden(v.Text) || slices.ContainsFunc(v.Items, p.obscured) || slices.ContainsFunc(v.Entries, func(e setting.Entry) bool { return hidden(e.Key) || p.obscured(e.Value) })
}

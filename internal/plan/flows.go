package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/internal/spec"
)

// What a change to a source, a sink or a stream does to the data.

// predecessors pairs by ID, and then in order those that are new with those that have gone: their positions pass on so too.
func predecessors(old, wanted []spec.Part) map[string]string {
	was := map[string]string{}
	gone := slices.DeleteFunc(slices.Clone(old), func(part spec.Part) bool { return find(wanted, part.ID).ID != "" })
	for _, part := range wanted {
		if was[part.ID] = find(old, part.ID).ID; was[part.ID] == "" && len(gone) > 0 {
			was[part.ID], gone = gone[0].ID, gone[1:]
		}
	}
	return was
}

// eachFlow visits the wanted flows that pick takes, each with the one that it goes on from.
func (d *differ) eachFlow(pick func(spec.Flow) bool, visit func(old, wanted spec.Flow)) {
	for _, wanted := range d.wanted.Flows {
		i := slices.IndexFunc(d.old.Flows, func(old spec.Flow) bool {
			same := old.Stream == wanted.Stream || (old.Stream == "" && slices.Contains(old.Streams, wanted.Stream)) || (wanted.Stream == "" && slices.Contains(wanted.Streams, old.Stream))
			return same && old.Source.ID == d.sourceWas[wanted.Source.ID] && old.Sink.ID == d.sinkWas[wanted.Sink.ID]
		})
		if i >= 0 && !wanted.Idle && pick(wanted) {
			visit(d.old.Flows[i], wanted)
		}
	}
}

// connectors calls judge for each that changes, with the ID that it has and the one that it had. Either may be "".
func (d *differ) connectors(old, wanted []spec.Part, was map[string]string, judge func(c *Change, id, oldID string)) {
	for _, part := range wanted {
		if c := d.compare("connector", find(old, was[part.ID]), part); c != nil && !d.creating {
			judge(c, part.ID, was[part.ID])
		}
	}
	for _, part := range old {
		if !slices.Contains(slices.Collect(maps.Values(was)), part.ID) {
			judge(d.compare("connector", part, spec.Part{}), "", part.ID)
		}
	}
}

func (d *differ) sources() {
	d.connectors(d.old.Sources, d.wanted.Sources, d.sourceWas, func(c *Change, id, oldID string) {
		d.eachFlow(func(flow spec.Flow) bool { return flow.Source.ID == id }, func(old, wanted spec.Flow) { d.judgeSource(c, old, wanted) })
		if hasLog(d.old, oldID) && !hasLog(d.wanted, id) {
			dropSlot(c)
		}
	})
}

func hasLog(outline *spec.Outline, source string) bool {
	return slices.ContainsFunc(outline.Flows, func(flow spec.Flow) bool { return flow.Source.ID == source && flow.KeepsLog })
}

func dropSlot(c *Change) {
	if c.Effect != PositionReset {
		c.Effect = DropSlot
	}
	c.Destroys, c.Message = true, strings.TrimSpace(c.Message+" Its replication slot and publication are dropped, with the changes that have not been read.")
}

func (d *differ) judgeSource(c *Change, old, wanted spec.Flow) {
	edit := &Change{Fields: between(old.Source, wanted.Source)}
	switch {
	case wanted.Read.Resumes() && (old.Read != wanted.Read || edit.touches("cursor", "cursor_fallback") || retyped(edit)):
		if streams := cmp.Or(wanted.Stream, wanted.Prefix+connector.EveryStream); streams == connector.EveryStream {
			d.Resync = []string{streams}
		} else if !slices.Contains(d.Resync, streams) {
			d.Resync = append(slices.Clip(d.Resync), streams)
		}
		c.Effect, c.Destroys, c.Message = PositionReset, true, "No position from before holds for this read, so every stream of it starts again."
	case old.Read.Resumes() && wanted.Read.Resumes() && c.Message == "" && (edit.touches("url", "path", "connection", "query", "bucket", "prefix", "command", "brokers") || (wanted.Stream != "" && old.Stream != "" && edit.touches("table", "topic"))):
		c.Message = "The positions hold only if this is still the same data. If it is not, the revision is refused unless it comes with resync."
	}
}

// retyped is false where a connection takes the place of an address, which may be the same one.
func retyped(c *Change) bool { return c.touches("type") && !c.touches("connection") }

func (d *differ) sinks() {
	d.connectors(d.old.Sinks, d.wanted.Sinks, d.sinkWas, func(c *Change, id, oldID string) {
		switch own := func(flow spec.Flow) bool { return flow.Sink.ID == id }; {
		case id == "" && !d.removing:
			c.Message = "It is no longer written, and keeps its rows. A log is no longer kept for it, so adding it again may need resync."
		case oldID == "" && slices.ContainsFunc(d.wanted.Flows, func(flow spec.Flow) bool { return own(flow) && flow.Read.Resumes() }):
			c.Effect, c.Message = NewSnapshot, "It starts with a new snapshot, unless it already has a position. The other sinks go on from where they are."
		default:
			d.eachFlow(own, func(old, wanted spec.Flow) { d.judgeSink(c, old, wanted) })
		}
	})
}

func (d *differ) judgeSink(c *Change, old, wanted spec.Flow) {
	switch edit := (&Change{Fields: between(old.Sink, wanted.Sink)}); {
	case !old.Read.Resumes() || !wanted.Read.Resumes():
	case edit.touches("table", "path", "bucket", "prefix", "project", "dataset", "topic") || retyped(edit):
		if d.Retargets = true; !c.Destroys {
			c.Effect = NewSnapshot
			c.Message = "Positions belong to their targets: a new one gets a new snapshot, one that has a position from before goes on from there or needs resync, and the old one is left as it is."
		}
	case edit.touches("url", "connection", "brokers") && c.Message == "":
		c.Message = "Positions are kept in the sink: if this is another database, it gets a new snapshot, and the old one is left as it is."
	}
}

func (d *differ) namedStreams() {
	ids := make([]string, 0, len(d.wanted.Streams))
	for _, part := range slices.Concat(d.wanted.Streams, d.old.Streams) {
		if !slices.Contains(ids, part.ID) {
			ids = append(ids, part.ID)
		}
	}
	for _, id := range ids {
		c := d.compare("stream", find(d.old.Streams, id), find(d.wanted.Streams, id))
		if c == nil || d.creating {
			continue
		}
		if c.Action == Update && !slices.ContainsFunc(c.Fields, func(f Field) bool { return f.Key != "description" && f.Key != "tags" }) {
			c.Effect, c.Restart = InPlace, false
			continue
		}
		d.eachFlow(func(flow spec.Flow) bool { return flow.Stream == id }, func(old, wanted spec.Flow) {
			d.judgeSource(c, old, wanted)
			d.judgeSink(c, old, wanted)
		})
		logged := slices.ContainsFunc(d.old.Flows, func(flow spec.Flow) bool { return flow.Stream == id && flow.KeepsLog })
		if logged && !d.removing && !hasLog(d.wanted, d.wanted.Sources[0].ID) {
			dropSlot(c)
		}
	}
}

// streams says what becomes of each stream's rows, in the change that it has or in a new one.
func (d *differ) streams() {
	tell := func(name string, action Action, effect Effect, message string) {
		i := slices.IndexFunc(d.Changes, func(c Change) bool { return c.Resource == "stream" && c.ID == name })
		if i < 0 {
			i, d.Changes = len(d.Changes), append(d.Changes, Change{Resource: "stream", ID: name, Action: action})
		}
		if c := &d.Changes[i]; !c.Destroys {
			c.Effect, c.Restart, c.Destroys, c.Message = effect, true, effect == PositionReset, message
		}
	}
	had, names, resuming := d.old.Names(false), d.wanted.Names(false), d.wanted.Names(true)
	for _, name := range names {
		action := Create
		if slices.ContainsFunc(had, d.sameAs(name)) {
			action = Update
		}
		switch {
		case slices.Contains(resuming, name) && slices.ContainsFunc(d.Resync, func(asked string) bool { return d.wanted.Means(asked, name) }):
			tell(name, action, PositionReset, resetMessage)
		case action == Create && slices.Contains(resuming, name):
			tell(name, action, NewSnapshot, "It starts with a new snapshot, unless the sink already has a position for it.")
		case action == Create:
			tell(name, action, Restart, "Each run reads all of it.")
		}
	}
	// These are among the matches of a pattern.
	for _, asked := range d.Resync {
		if asked != connector.EveryStream && !slices.ContainsFunc(names, func(name string) bool { return d.wanted.Means(asked, name) }) {
			tell(asked, Update, PositionReset, resetMessage)
		}
	}
	for _, flow := range d.old.Flows {
		for _, name := range flow.Streams {
			if flow.Idle || slices.ContainsFunc(names, func(wanted string) bool { return d.sameAs(wanted)(name) }) {
				continue
			}
			message := "It is no longer read. Its target keeps its rows."
			if kept := find(d.wanted.Streams, name).ID != ""; flow.KeepsLog && kept {
				message += " The source keeps its log for as long as the stream is in the file."
			} else if flow.KeepsLog {
				message += " Its changes are no longer kept, so adding it again needs resync."
			}
			tell(name, Delete, Restart, message)
		}
	}
}

const resetMessage = "Its position is reset: a new snapshot replaces all the rows of its target."

// sameAs returns a test of whether an old stream is this wanted one, whose source may have come by an ID or a neighbour.
func (d *differ) sameAs(name string) func(old string) bool {
	wanted := d.wanted.FlowOf(name)
	return func(old string) bool {
		before := d.old.FlowOf(old)
		return before.Source.ID == d.sourceWas[wanted.Source.ID] && strings.TrimPrefix(old, before.Prefix) == strings.TrimPrefix(name, wanted.Prefix)
	}
}

package spec

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/trust"
)

// End is a source or a sink, as its settings came out for one use of it.
type End struct {
	// Type is "" if the block names no known connector. Connection is "" unless it names one.
	Type, Connection string
	engine.Site
	// Fixed says that the connection itself picks what is read.
	Fixed bool

	block  *setting.Value
	fields *setting.Field
	// untrusted says that its author is.
	untrusted bool
	origins   origins
}

// Owns reports whether the finding is about these settings. The End may be nil.
func (e *End) Owns(finding *fault.Error) bool {
	under := func(path string) bool {
		origin := e.origins[path]
		return (path != "" && within(finding.ConfigPath, path)) || (origin != "" && within(finding.ConfigPath, origin))
	}
	return e != nil && (under(e.Path) || slices.ContainsFunc(slices.Collect(maps.Values(e.Moved)), under)) && !under(e.Path+"/transforms")
}

// Text returns a setting as it is written, or "".
func (e *End) Text(key string) string { return cmp.Or(e.block.Get(key), &setting.Value{}).Text }

// Source returns the settings of one of the graph's readers.
func (p *Pipeline) Source(reader *engine.Reader) *End { return p.sourceEnds[reader] }

// Sink returns those of a lane's sink.
func (p *Pipeline) Sink(lane *engine.Lane) *End { return p.sinkEnds[lane] }

// Readers lists the sources of the streams that are run, each once.
func (p *Pipeline) Readers() (readers []*engine.Reader) {
	for _, lane := range p.Graph.Active() {
		for _, feed := range lane.Feeds {
			if !feed.Idle && !slices.Contains(readers, feed.Reader) {
				readers = append(readers, feed.Reader)
			}
		}
	}
	return readers
}

// Lookups lists the sources of those streams' joins, each once.
func (p *Pipeline) Lookups() (readers []*engine.Reader) {
	for _, lane := range p.Graph.Active() {
		for _, feed := range lane.Feeds {
			for _, step := range feed.Steps {
				if !feed.Idle && step.Lookup != nil && step.Lookup.Reader != nil && !slices.Contains(readers, step.Lookup.Reader) {
					readers = append(readers, step.Lookup.Reader)
				}
			}
		}
	}
	return readers
}

// Connections names those that it uses, each once.
func (p *Pipeline) Connections() (names []string) {
	for _, end := range p.ends {
		if end.Connection != "" && !slices.Contains(names, end.Connection) {
			names = append(names, end.Connection)
		}
	}
	return names
}

// entry is a source or a sink as it is written.
type entry struct {
	// id is "" unless it stands in a list. settings is nil if the file has none.
	id, path string
	settings *setting.Value
	steps    []*step
	from     []string
}

// entries returns at least one.
func (l *loader) entries(kind string, one *setting.Value, list []*setting.Value, fields *setting.Field, required bool) (entries []*entry) {
	defer l.as(kind)()
	path := l.pathOf(kind + "s")
	switch {
	case one != nil && list != nil:
		l.report(fault.New(fault.FieldInvalid, "%s and %[1]ss cannot be used together", kind).Under(path).Suggest("Give the one an id, and move it into the list."))
	case one == nil && len(list) == 0 && required && !slices.ContainsFunc(l.findings, (&End{Site: engine.Site{Path: path}}).Owns):
		l.report(fault.New(fault.FieldRequired, "%s is required", kind).At(kind).Suggest("Add %s. For example, %[1]s: %s", kind, DocumentFields().Member(kind).Example))
	}
	for i, block := range list {
		e := &entry{path: path + "/" + strconv.Itoa(i), settings: block}
		if entries = append(entries, e); block.Shape != setting.Map {
			continue
		}
		var keys sinkKeys
		own, settings := block.Split(fields.Names()...)
		l.reportUnder(e.path, setting.Decoder{}.Decode(SinkFields(), own, &keys))
		if keys.ID != "" && slices.ContainsFunc(entries, func(other *entry) bool { return other.id == keys.ID }) {
			l.report(fault.New(fault.FieldInvalid, "two %ss have the id %s", kind, fault.Quote(keys.ID)).At("id").Under(e.path).Suggest("Give each its own."))
		} else if keys.ID != "" && !identifier().MatchString(keys.ID) {
			l.report(fault.New(fault.FieldInvalid, "%s cannot be this %s's id", fault.Quote(keys.ID), kind).At("id").Under(e.path).
				Suggest("Use letters, digits, _ and -, starting with a letter."))
		}
		e.id, e.settings, e.from, e.steps = keys.ID, settings, keys.From, l.steps(keys.ID, keys.Transforms, e.path+"/transforms")
	}
	if len(entries) == 0 {
		return []*entry{{path: l.pathOf(kind), settings: one}}
	}
	return entries
}

func (e *entry) gets(source *entry) bool {
	return e.from == nil || slices.Contains(e.from, cmp.Or(source.id, "source"))
}

func (l *loader) checkFrom(p *Pipeline) {
	var ids []string
	for _, source := range p.sources {
		ids = append(ids, cmp.Or(source.id, "source"))
	}
	before := len(l.findings)
	for _, sink := range p.sinks {
		if sink.from != nil && len(sink.from) == 0 {
			l.report(fault.New(fault.FieldInvalid, "from is empty, so the sink would get nothing").At("from").Under(sink.path).Suggest("%s", fault.Choose("", ids)))
		}
		for i, id := range sink.from {
			if !slices.Contains(ids, id) {
				l.report(fault.New(fault.FieldInvalid, "there is no source %s", fault.Quote(id)).At("from", strconv.Itoa(i)).Under(sink.path).Suggest("%s", fault.Choose(id, ids)))
			}
		}
	}
	for _, source := range p.sources {
		if len(l.findings) == before && !slices.ContainsFunc(p.sinks, func(sink *entry) bool { return sink.gets(source) }) {
			l.report(fault.New(fault.FieldInvalid, "no sink gets the rows of %s", source.id).Under(source.path).Suggest("Add it to a sink's from, or remove it."))
		}
	}
}

// reader builds a source. Without settings it has none.
func (l *loader) reader(settings *setting.Value, site engine.Site, id string) (*End, *engine.Reader) {
	reader := &engine.Reader{ID: id, Site: site}
	var end *End
	end, reader.Source, reader.Veil = buildAt(l, "source", l.Catalog.Sources, settings, site, trust.Read)
	l.pipeline.sourceEnds[reader] = end
	return end, reader
}

// lane builds a sink, for a lane that has no feeds yet.
func (l *loader) lane(settings *setting.Value, site engine.Site, id string) *engine.Lane {
	lane := &engine.Lane{SinkID: id, SinkSite: site}
	var end *End
	end, lane.Sink, lane.SinkVeil = buildAt(l, "sink", l.Catalog.Sinks, settings, site, trust.Write)
	lane.SinkType, l.pipeline.sinkEnds[lane] = end.Type, end
	return lane
}

// buildAt is buildEnd for settings that may come from several places in the file.
func buildAt[T any](l *loader, kind string, definitions []connector.Definition[T], settings *setting.Value, site engine.Site, direction trust.Access) (end *End, built T, veil *trust.Veil) {
	if end = (&End{Site: site, block: settings, fields: &setting.Field{}, origins: l.pipeline.origins}); settings == nil {
		return end, built, nil
	}
	first := len(l.findings)
	built, veil = buildEnd(l, kind, end, definitions, direction)
	for i, finding := range l.findings[first:] {
		if relative, inside := strings.CutPrefix(finding.ConfigPath, site.Path); inside && site.Pointer(relative) != finding.ConfigPath {
			finding.ConfigPath = relative
			if finding.Fix != nil {
				finding.Fix.ConfigPath = strings.TrimPrefix(finding.Fix.ConfigPath, site.Path)
			}
			l.findings[first+i] = site.Place(finding)
		}
	}
	if definition, known := connector.Find(definitions, end.Type); known {
		end.fields = definition.Settings()
	}
	if l.scope.values == nil {
		l.pipeline.ends = append(l.pipeline.ends, end)
	}
	return end, built, veil
}

// settingsFor returns the settings that a block's connector has, and its connection, without building it. Either may be nil.
func settingsFor[T any](l *loader, definitions []connector.Definition[T], block *setting.Value) (*setting.Field, *Connection) {
	var kind string
	var connection *Connection
	if name := block.Get(connectionKey); name != nil {
		if connection = l.Operator.Connection(l.peek(name)); connection != nil {
			kind = connection.Type
		}
	} else if name := block.Get("type"); name != nil {
		kind = name.Text
	}
	if definition, known := connector.Find(definitions, kind); known {
		return definition.Settings(), connection
	}
	return nil, connection
}

// peek returns a scalar's text. What is wrong with it is reported when it is built.
func (l *loader) peek(value *setting.Value) string {
	value, before := value.Clone(), len(l.findings)
	l.expand(value, "")
	l.findings = l.findings[:before]
	return textOf(value)
}

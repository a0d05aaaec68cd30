package spec

import (
	"cmp"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/dialect"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/selection"
)

// streamLoader makes the lanes of a pipeline that names its streams.
type streamLoader struct {
	*loader
	source, sink *entry
	shared       []*step
	aliases      setting.Pairs[connector.WriteMode]
	// places holds where the rows so far go, and logged those of them that read changes.
	places []place
	logged []*Row
}

func (l *loader) loadStreams(p *Pipeline, doc *document, shared []*step) {
	if len(p.sources) > 1 || len(p.sinks) > 1 {
		l.report(fault.New(fault.FieldInvalid, "streams cannot be used with several sources or sinks").Under(l.pathOf("streams")).
			Suggest("Keep one source and one sink, and give a stream settings of its own, or leave streams out."))
	}
	if p.Rows = l.rowsOf(doc.Streams); len(p.Rows) == 0 {
		return
	}
	ordered := l.orderRows(p)
	l.choose(p)
	s := &streamLoader{loader: l, source: p.sources[0], sink: p.sinks[0], shared: shared, aliases: doc.WriteAliases}
	for _, r := range ordered {
		before, idle := len(l.findings), !slices.Contains(p.Choice.RunSet, r.Name)
		s.build(r, idle)
		if len(l.findings) == before {
			s.join(r)
		}
		// A stream that is not run stops no other, unless it has a part in their log.
		if faulty := len(l.findings) > before; faulty && idle && l.resolving() && !l.Browsing && !r.Feed.OneLog() {
			l.findings, r.Lane = l.findings[:before], nil
		} else if faulty {
			p.Graph.Lanes = append(p.Graph.Lanes, r.Lane)
		}
	}
	s.shareLog()
	s.refuseKnots()
	for _, r := range p.Rows {
		if r.Lane != nil && r.Lane.Built() && r.Feed.Idle && (r.Status == selection.Active || r.Status == selection.Mandatory) {
			l.refuseSplit(p, r.Lane, r.Name)
		}
	}
}

// build gives the row a feed, and a lane of its own.
func (s *streamLoader) build(r *Row, idle bool) {
	defer func() { s.scope = scope{} }()
	if s.scope = (scope{stream: r.Name}); r.Parent != "" {
		s.scope.parent = &parentUse{}
	}
	source, site := s.sourceOf(r)
	end, reader := s.reader(source, site, s.source.id)
	if reader.Source != nil && (len(reader.Source.Streams()) > 1 || source.Get("tables") != nil) {
		s.report(site.Place(fault.New(fault.FieldInvalid, "the stream %s is one table, so it cannot read tables", r.Name).At("tables").Suggest("Give it table, and each other table a stream of its own.")))
	}
	again, picking := s.later(), slices.Sorted(slices.Values(cmp.Or(s.scope.parent, &parentUse{}).fields))
	s.scope.stream = ""
	own := s.steps(r.Name, r.keys.Transforms, r.path+"/transforms")
	r.Feed = s.feed(reader, s.source.steps, s.shared, own, s.sink.steps)
	r.Feed.Name, r.Feed.Key, r.Feed.After, r.Feed.Idle = r.Name, r.Key, r.After, idle

	_, connection := settingsFor(s.loader, s.Catalog.Sources, source)
	s.buildLane(r, source.Get("table") != nil || connection.sets("table") || end.Type == "")
	r.Params = s.pipeline.paramsOf(r.Feed, r.Lane)
	if r.Parent != "" && reader.Source != nil && slices.Contains(r.After, r.Parent) {
		s.adopt(r, picking, again)
	}
}

// sourceOf lets a stream's own table or query take the place of the pipeline's. Without any, it reads the table of its name.
func (s *streamLoader) sourceOf(r *Row) (*setting.Value, engine.Site) {
	picks := []string{"table", "tables", "query"}
	base := s.source.settings
	if base != nil && base.Shape == setting.Map {
		if _, base = base.Split("tables"); slices.ContainsFunc(picks, func(key string) bool { return r.keys.Source.Get(key) != nil }) {
			_, base = base.Split(picks...)
		}
	}
	source, site := merged(base, s.source.path, r.keys.Source, r.path+"/source")
	fields, connection := settingsFor(s.loader, s.Catalog.Sources, source)
	if fields != nil && fields.Member("table") != nil && !connection.sets(picks...) && !slices.ContainsFunc(picks, func(key string) bool { return source.Get(key) != nil }) {
		s.supply(source, &site, "table", r.Name, r.path+"/name")
	}
	return source, site
}

// supply gives a block a setting that follows from what stands at path.
func (s *streamLoader) supply(block *setting.Value, site *engine.Site, key, text, path string) {
	from, _ := s.root.Find(path)
	_, rest := block.Split(key)
	value := &setting.Value{Shape: setting.Text, Text: text, Position: from.Position}
	block.Entries = slices.Concat(rest.Entries, []setting.Entry{{Key: key, Value: value, Position: from.Position}})
	site.Moved[key] = path
}

func (s *streamLoader) buildLane(r *Row, readsTable bool) {
	defer s.as("sink")()
	if r.keys.Sink != nil {
		s.Policy = weaker(s.Policy, s.authorOf("streams"))
	}
	sink, site := merged(s.sink.settings, s.sink.path, r.keys.Sink, r.path+"/sink")
	if s.sink.settings == nil && s.pipeline.Kind != Whole {
		sink = nil // its sink template has the rest
	}
	if len(r.Requested) > 0 && r.keys.Sink.Get("write") != nil {
		s.report(fault.New(fault.FieldInvalid, "the stream has write both in its sink and beside it").At("write").Under(r.path).Suggest("Keep one of them."))
	}
	offered := s.offerOf(sink)
	if mode := r.chooseWrite(offered.after(r.Feed.Read()), s.aliases, readsTable); mode != "" && offered.settable {
		s.supply(sink, &site, "write", string(mode), r.path+"/write")
	} else if r.Mismatch != nil {
		if r.Mismatch.Stream = r.Name; sink == nil {
			r.Mismatch.Severity = fault.SeverityWarning // its sink template may have a key
		}
		if r.Mismatch = s.root.Locate(r.Mismatch.At("write").Under(r.path)); !r.Feed.Idle || !s.resolving() {
			s.report(new(*r.Mismatch))
		}
	}
	spreads := sink != nil && r.Parent != "" && usesParent(sink)
	if spreads {
		s.scope.stream, s.scope.parent.spreading = r.Name, true
	}
	r.Lane = s.lane(sink, site, s.sink.id)
	r.Lane.Feeds, r.Lane.Part = []*engine.Feed{r.Feed}, s.sink.id+"/"+r.Name
	if s.matchModes(r.Lane); spreads {
		r.Lane.Spread = s.scope.parent.spread
	}
	if spreads && r.Feed.Read().Resumes() {
		s.report(site.Place(fault.New(fault.FieldInvalid, "a target for each parent row needs a full read").Suggest("Write one target, and put the parent's value in a column with set.")))
	}
}

// join puts the row into the lane of those that it must commit with, if there is one.
func (s *streamLoader) join(r *Row) {
	p, own := s.pipeline, placeOf(r.Lane, r.Name)
	sameSink := func(lane *engine.Lane) bool {
		return lane.Read() == r.Feed.Read() && lane.Spread+r.Lane.Spread == "" && sameSettings(p.Sink(lane).block, p.Sink(r.Lane).block)
	}
	sameTable := func(feed *engine.Feed) bool {
		return feed.Source != nil && slices.Equal(feed.Source.Streams(), r.Feed.Source.Streams())
	}
	logged := r.Feed.OneLog()
	if i := slices.IndexFunc(s.places, own.overlaps); i >= 0 {
		lane := s.places[i].lane
		rival := lane.Feeds[slices.IndexFunc(lane.Feeds, func(feed *engine.Feed) bool { return placeOf(lane, feed.Name).overlaps(own) })]
		if !sameSink(lane) || !slices.Equal(rival.Key, r.Key) || (logged && slices.ContainsFunc(lane.Feeds, sameTable)) {
			s.report(fault.New(fault.FieldInvalid, "%s and %s would write the same table or file, but not in the same way", rival.Name, r.Name).Under(r.path).
				Suggest("Give each its own, or give both the same read, key, write and sink settings."))
			return
		}
		own.lane = lane
	} else if i := slices.IndexFunc(p.Graph.Lanes, func(lane *engine.Lane) bool {
		return logged && sameSink(lane) && !slices.ContainsFunc(lane.Feeds, sameTable)
	}); i >= 0 {
		own.lane = p.Graph.Lanes[i] // so that a transaction of the source stays one in the sink
	}
	if s.places = append(s.places, own); own.lane == r.Lane {
		p.Graph.Lanes = append(p.Graph.Lanes, r.Lane)
	} else {
		r.Lane, own.lane.Feeds = own.lane, append(own.lane.Feeds, r.Feed)
	}
	if logged {
		s.logged = append(s.logged, r)
	}
}

// shareLog gives the streams that read changes one reader, and so one slot.
func (s *streamLoader) shareLog() {
	if len(s.logged) == 0 {
		return
	}
	first := s.pipeline.Source(s.logged[0].Feed.Reader)
	_, common := first.block.Split("table")
	tables := &setting.Value{Shape: setting.List}
	var members []*engine.Reader
	for _, r := range s.logged {
		block := s.pipeline.Source(r.Feed.Reader).block
		if _, own := block.Split("table"); !sameSettings(own, common) {
			s.report(fault.New(fault.FieldInvalid, "%s and %s read changes through one slot, so their sources may differ only in table", s.logged[0].Name, r.Name).At("source").Under(r.path).
				Suggest("List different databases under sources, or give each a pipeline of its own."))
		}
		table := dialect.Literal(r.Feed.Source.Streams()[0])
		tables.Items, members = append(tables.Items, &setting.Value{Shape: setting.Text, Text: table}), append(members, r.Feed.Reader)
	}
	if common = common.Clone(); first.block.Get("table") != nil {
		common.Entries = append(common.Entries, setting.Entry{Key: "tables", Value: tables})
	}
	_, log := s.reader(common, first.Site, s.source.id)
	log.Members = members
	for _, r := range s.logged {
		r.Feed.Log = log
	}
}

// refuseKnots finds the cycles that come of streams being read or committed together.
func (s *streamLoader) refuseKnots() {
	crews := engine.Crews(s.pipeline.Graph.Lanes)
	all := make([]int, len(crews))
	for i := range all {
		all[i] = i
	}
	inOrder(all, func(i int) (earlier []int) {
		for _, stream := range crews[i].After() {
			if other := slices.IndexFunc(crews, func(crew engine.Crew) bool { return crew.Has(stream) }); other >= 0 {
				earlier = append(earlier, other)
			}
		}
		return earlier
	}, func(cycle []int) {
		waiting := crews[cycle[0]].After()
		name := waiting[slices.IndexFunc(waiting, crews[cycle[1]].Has)]
		s.report(fault.New(fault.FieldInvalid, "%s must come both before and after streams that are run together, since they share a target or a log", name).Under(s.pipeline.Row(name).path).
			Suggest("Remove one of the depends_on entries, or give those streams targets of their own."))
	})
}

package conduit

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/dialect"
)

const (
	mostPipelineIDBytes  = 128
	mostIDBytes          = 256
	mostDescriptionBytes = 8192
)

type pipelineKeys struct {
	identity
	Status      string         `json:"status" enum:"running,stopped"`
	Name        string         `json:"name" maxbytes:"128"`
	Description string         `json:"description" maxbytes:"8192" clamp:"true"`
	Connectors  *setting.Value `json:"connectors"`
	Processors  *setting.Value `json:"processors"`
	DLQ         *setting.Value `json:"dead-letter-queue"`
}

type connectorKeys struct {
	identity
	Type       string         `json:"type" required:"true" enum:"source,destination"`
	Plugin     string         `json:"plugin" required:"true" example:"builtin:file"`
	Name       string         `json:"name" maxbytes:"256"`
	Settings   *setting.Value `json:"settings"`
	Processors *setting.Value `json:"processors"`
}

type pipeline struct {
	node
	pipelineKeys
	// name is the native one.
	name                  string
	sources, destinations []*connector
	processors            []*processor
	// endIDs and stepIDs hold the native ids that are taken.
	endIDs, stepIDs []string
}

// connector is a source or a destination, as it is written.
type connector struct {
	node
	// id starts with the pipeline's, and own does not.
	id, own, plugin string
	settings        node
	processors      []*processor
}

func readPipeline(entry node) *pipeline {
	p := &pipeline{node: entry, pipelineKeys: structure[pipelineKeys](entry, "id", "status")}
	p.ID = entry.identify(p.identity, mostPipelineIDBytes, nil)
	p.Name, p.name = cmp.Or(p.Name, p.ID), strings.ReplaceAll(shown(p.ID), ":", ".")
	if strings.IndexAny(p.name, ".-") == 0 {
		p.name = "_" + p.name
	}
	if strings.ContainsFunc(p.ID, func(r rune) bool { return !isWordly(r) && r != ':' && r != '.' }) {
		entry.at("id").invalid("%s cannot be a pipeline's id", fault.Quote(shown(p.ID))).Suggest("Use letters, digits and - _ : .")
	} else if p.name != p.ID && !hasVariable(p.ID) {
		entry.at("id").differs("the pipeline is named %s here", fault.Quote(p.name)).Suggest("Use that name in commands, or start the id with a letter and give it no colon.")
	}
	p.processors = p.readProcessors(entry)
	var ids []string
	untyped := false
	for _, n := range entry.at("connectors").entries() {
		keys := structure[connectorKeys](n, "id", "type", "plugin")
		own := n.identify(keys.identity, mostIDBytes-len(p.ID+":"), ids)
		c := &connector{n, p.ID + ":" + own, own, n.at("plugin").plugin(keys.Plugin), n.at("settings"), p.readProcessors(n)}
		switch ids = append(ids, own); keys.Type {
		case "source":
			p.sources = append(p.sources, c)
		case "destination":
			p.destinations = append(p.destinations, c)
		default:
			untyped = true
		}
	}
	if !untyped && (p.sources == nil || p.destinations == nil) {
		entry.at("connectors").fail(fault.FieldRequired, "a pipeline needs a source and a destination").Suggest("Add a connector of each type.")
	}
	return p
}

func isWordly(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || r == '-' || r == '_' }

// unique returns a native id that is like the wanted one, and takes it.
func unique(wanted string, taken *[]string) string {
	wanted = strings.Map(func(r rune) rune {
		if isWordly(r) {
			return r
		}
		return '_'
	}, shown(wanted))
	id := wanted
	for n := 2; slices.Contains(*taken, id); n++ {
		id = wanted + "_" + strconv.Itoa(n)
	}
	*taken = append(*taken, id)
	return id
}

// end is a native source or sink.
type end struct {
	id       string
	settings dialect.Block
	steps    []dialect.Block
}

func (p *pipeline) native() *setting.Value {
	var feeds []*feed
	for i, c := range p.sources {
		feeds = append(feeds, c.feeds(i)...)
	}
	var outlets []*outlet
	for _, c := range p.destinations {
		if o := c.outlet(p.arrivals(feeds, c)); o != nil {
			outlets = append(outlets, o)
		}
	}
	sources, shared, sinks := p.connect(feeds, outlets)
	root := p.block().Set("name", p.at("id").text(p.name)).Set("description", p.description()).Set("status", p.at("status").copy())
	if len(sources) == 1 {
		shared, sources[0].steps = slices.Concat(sources[0].steps, shared), nil
	}
	if len(sinks) == 1 {
		shared, sinks[0].steps = slices.Concat(shared, sinks[0].steps), nil
	}
	p.setEnds(root, "source", sources)
	root.Set("transforms", p.transforms(shared))
	p.setEnds(root, "sink", sinks)
	return root.Set("dlq", p.deadLetters()).Value
}

// description also holds the name, which is only a label.
func (p *pipeline) description() *setting.Value {
	text := p.Description
	if named := strings.TrimSuffix(shown(p.Name)+": "+text, ": "); p.Name != p.ID && len(named) <= mostDescriptionBytes {
		text = named
	}
	if text == "" {
		return nil
	}
	return p.at("description").text(text)
}

// connect puts the steps between the ends. Where one destination takes typed columns, each has all of its own.
func (p *pipeline) connect(feeds []*feed, outlets []*outlet) (sources []end, shared []dialect.Block, sinks []end) {
	tables := len(feeds) > 0 && !slices.ContainsFunc(feeds, func(f *feed) bool { return f.plugin != "postgres" })
	oneWay := len(feeds) == 1 || !slices.ContainsFunc(feeds, func(f *feed) bool { return f.processors != nil })
	way := func(o *outlet) []*processor { return slices.Concat(feeds[0].processors, p.processors, o.processors) }
	typed := func(o *outlet) bool {
		return tables && oneWay && o.plugin == "postgres" && suitColumns(way(o))
	}
	apart := slices.ContainsFunc(outlets, typed)
	for _, f := range feeds {
		if sources = append(sources, end{id: f.own, settings: f.source}); !apart {
			sources[len(sources)-1].steps = slices.Concat(f.wrap, onRecords(f.processors))
		}
	}
	if !apart {
		shared = onRecords(p.processors)
	}
	for _, o := range outlets {
		sink := end{id: o.own, settings: o.sink}
		switch {
		case typed(o):
			for _, s := range way(o) {
				sink.steps = append(sink.steps, *s.onColumns)
			}
		case apart:
			sink.steps = slices.Concat(feeds[0].wrap, onRecords(way(o)), o.finish)
		default:
			sink.steps = slices.Concat(onRecords(o.processors), o.finish)
		}
		if !typed(o) {
			o.warnOfRecords(feeds, apart)
		}
		sinks = append(sinks, sink)
	}
	return sources, shared, sinks
}

func onRecords(processors []*processor) (steps []dialect.Block) {
	for _, s := range processors {
		steps = append(steps, s.onRecords)
	}
	return steps
}

func (p *pipeline) transforms(steps []dialect.Block) *setting.Value {
	if len(steps) == 0 {
		return nil
	}
	list := p.at("processors").list()
	for _, step := range steps {
		list.Items = append(list.Items, step.Clone())
	}
	return list
}

func (p *pipeline) setEnds(root dialect.Block, key string, ends []end) {
	if len(ends) == 1 {
		root.Set(key, ends[0].settings.Value)
		return
	}
	list := p.at("connectors").list()
	for _, e := range ends {
		block := dialect.NewBlock(e.settings.Value).SetText("id", unique(e.id, &p.endIDs))
		block.Entries = append(block.Entries, e.settings.Entries...)
		list.Items = append(list.Items, block.Set("transforms", p.transforms(e.steps)).Value)
	}
	root.Set(key+"s", list)
}

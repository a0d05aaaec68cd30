package conduit

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/dialect"
	"github.com/penstock-io/penstock/internal/transform/opencdc"
)

type generatorKeys struct {
	sourceSDK
	Format     string  `json:"format.type"`
	Operations string  `json:"operations"`
	Rate       float64 `json:"rate" min:"0"`
	ReadTime   string  `json:"readTime"`
	Count      int64   `json:"recordCount" min:"0"`
	Generate   string  `json:"burst.generateTime"`
	Sleep      string  `json:"burst.sleepTime"`
}

// collection is the settings that one prefix starts: "", or collections.NAME. with its dot.
type collection struct {
	name, prefix string
	fields       []string
}

const fieldPrefix = "format.options."

// collections takes the settings whose names are the user's out of the others.
func (c *connector) collections() (found []*collection, rest node) {
	byPrefix, own := map[string]*collection{}, []string{}
	for _, entry := range c.settings.near.Entries {
		name, prefix, key := "", "", entry.Key
		if named, is := strings.CutPrefix(key, "collections."); is {
			name, key, _ = strings.Cut(named, ".")
			prefix = "collections." + name + "."
		}
		field, isField := strings.CutPrefix(key, fieldPrefix)
		if c.settings.value == nil || (!isField && key != "format.type" && (key != "operations" || name == "")) {
			continue
		}
		if own = append(own, entry.Key); byPrefix[prefix] == nil {
			byPrefix[prefix] = &collection{name: name, prefix: prefix}
		}
		if isField {
			byPrefix[prefix].fields = append(byPrefix[prefix].fields, field)
		}
	}
	if rest = c.settings; len(byPrefix) == 0 {
		return []*collection{{}}, rest
	}
	_, rest.value = rest.value.Split(own...)
	for _, prefix := range slices.Sorted(maps.Keys(byPrefix)) {
		found = append(found, byPrefix[prefix])
	}
	return found, rest
}

// generatorFeeds shares the count and the rate out among the collections.
func (c *connector) generatorFeeds(place int) (feeds []*feed) {
	collections, rest := c.collections()
	keys, at, many := decode[generatorKeys](rest, "readTime"), c.settings.at, int64(len(collections))
	c.settings.checkSDK()
	at("burst.sleepTime").unused("records come at an even rate", "0", "0s")
	if pause, err := time.ParseDuration(keys.ReadTime); keys.ReadTime != "" && !hasVariable(keys.ReadTime) && (err != nil || pause < 0 || at("rate").given()) {
		at("readTime").invalid("readTime must be a length of time, and cannot be given with rate").Suggest("Use rate, in records per second.")
	} else if pause > 0 {
		keys.Rate = 1 / pause.Seconds()
	}
	for i, collection := range collections {
		f := c.collectionFeed(collection)
		if keys.Rate > 0 {
			f.source.Set("rate", dialect.Float(at("rate").near, keys.Rate/float64(many)))
		}
		// A run that does not follow makes a sample of an endless stream: ten records, or a second's.
		if sample := int64(10); keys.Count == 0 {
			if keys.Rate > 0 {
				sample = int64(math.Ceil(min(keys.Rate/float64(many), 10)))
			}
			f.source.Set("rows", c.count(sample)).Set("endless", c.yes())
		} else {
			f.source.Set("rows", at("recordCount").count(keys.Count/many+min(max(keys.Count%many-int64(i), 0), 1)))
		}
		c.takeFromVariable(f, "rate", "rate", many)
		c.takeFromVariable(f, "recordCount", "rows", many)
		if place+i > 0 {
			f.source.Set("seed", c.count(int64(1000*place+i+1)))
		}
		feeds = append(feeds, f)
	}
	return feeds
}

func (c *connector) takeFromVariable(f *feed, key, native string, collections int64) {
	at := c.settings.at(key)
	if !at.given() || !hasVariable(expand(at.value.Text)) {
		return
	} else if collections > 1 {
		at.unsupported("%s cannot come from a variable, since it is shared out among the collections", key).Suggest("Write its value out.")
	}
	if f.source.Set(native, at.copy()); native == "rows" {
		_, f.source.Value = f.source.Split("endless")
		at.differs("from a variable, a recordCount of 0 means no records, not endless ones").Suggest("For endless records, leave it out.")
	}
}

// word returns a collection's setting that must be one of the choices, or "".
func (n node) word(text string, choices ...string) string {
	if slices.Contains(choices, text) {
		return text
	}
	n.invalid("%s cannot be %s", n.name(), fault.Quote(text)).Suggest("%s", fault.Choose(text, choices))
	return ""
}

func (c *connector) collectionFeed(of *collection) *feed {
	at := func(key string) node { return c.settings.at(of.prefix + key) }
	columns := c.block().SetText("_key", "string")
	f := &feed{connector: *c, source: c.typed("generator").SetText("read", "incremental")}
	wrap := c.wrapper("opencdc.createdAt", nanoseconds("now()"))
	if of.name != "" {
		f.own, f.collection, wrap = c.own+"_"+of.name, streamName, c.wrapper("opencdc.createdAt", nanoseconds("now()"), collectionKey, streamName)
		f.source.SetText("name", dialect.Literal(of.name))
	}
	f.wrap = []dialect.Block{wrap.SetText("key", "_key")}
	format := ""
	if at("format.type").given() {
		format = at("format.type").word(at("format.type").written(), "raw", "structured", "file")
	} else {
		at("format.type").fail(fault.FieldRequired, "%sformat.type is required", of.prefix).Suggest("Add it: raw, structured or file.")
	}
	if format == "file" {
		f.wrap = []dialect.Block{filePayload(at(fieldPrefix + "path")), wrap.SetText("payload", "_value")}
	}
	for i := 0; i < len(of.fields) && format != "file"; i++ {
		field := at(fieldPrefix + of.fields[i])
		if of.fields[i] == "_key" || of.fields[i] == "_pick" {
			field.unsupported("the generator needs the name %s itself", of.fields[i]).Suggest("Use another, and a field.rename processor.")
		}
		types := map[string]string{"int": "int", "string": "string", "time": "timestamptz", "bool": "bool", "duration": "int"}
		columns.Set(of.fields[i], field.text(types[field.word(strings.ToLower(field.written()), slices.Sorted(maps.Keys(types))...)]))
	}
	f.chooseOperations(at("operations"), wrap, columns)
	if format == "raw" {
		f.wrap = append(f.wrap, c.editor(edit{action: "json_encode", field: sidePath(opencdc.Before)}, edit{action: "json_encode", field: sidePath(opencdc.After)}))
	}
	f.source.Set("columns", columns.Value)
	return f
}

func filePayload(path node) dialect.Block {
	if text := path.written(); text == "" {
		path.fail(fault.FieldRequired, "%s is required", path.name()).Suggest("Add the path of the file that each record holds.")
	} else if strings.ContainsAny(text, "$}") {
		path.unsupported("this path can have neither a variable nor a brace").Suggest("Write it out.")
	}
	path.differs("the file is read as text of up to 1 MiB, without its last line end").Suggest("For other payloads, use the file source.")
	return path.typed("set").Set("columns", path.block().SetText("_value", `"${file:`+path.written()+`}"`).Value)
}

func (f *feed) chooseOperations(at node, wrap, columns dialect.Block) {
	operations := commaList(at.written())
	for i, operation := range operations {
		operations[i] = quoted(at.word(operation, opencdc.Operations()...))
	}
	if len(operations) == 1 {
		wrap.Set("operation", at.text(operations[0]))
	} else if len(operations) > 1 {
		columns.SetText("_pick", "int")
		wrap.Set("omit", at.list("_pick")).Set("operation", at.text(fmt.Sprintf("[%s][_pick %% %d]", strings.Join(operations, ", "), len(operations))))
	}
	if !slices.Contains(operations, `"update"`) {
		return
	}
	before := edit{action: "set", field: sidePath(opencdc.Before), value: "payload.after"}
	if wrap.Get("payload") != nil {
		before.value = "fromBase64(payload.after)"
	}
	f.wrap = append(f.wrap, at.editor(before).SetText("when", `operation == "update"`))
}

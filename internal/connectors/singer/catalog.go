package singer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// catalog is what a tap offers. It has no document if the tap takes none.
type catalog struct {
	document *setting.Value
	offers   []*offer
	// chosen says that someone has selected streams in it.
	chosen bool
}

// offer is a stream of a catalog.
type offer struct {
	// name is the stream's, or its id if others have the same.
	name, stream, id string
	fields           []record.Field
	key              []string
	selected         bool
	// entry and metadata are parts of the document. The second is that of the stream as a whole.
	entry, metadata *setting.Value
}

// usageStatus is what a program ends with when it does not know an argument.
const usageStatus = 2

func (f *folder) catalog(ctx context.Context) (*catalog, error) {
	if f.Catalog != nil {
		return f.parseCatalog(f.Catalog.Clone(), false)
	}
	var text strings.Builder
	err := f.run(ctx, []string{"--discover"}, func(line string) error {
		switch {
		case text.Len() == 0 && isChatter(line):
			return nil
		case text.Len() == 0 && gjson.Get(line, "type").Exists():
			return errEnough // it ignores the flag, and has begun to read
		case text.Len()+len(line) > longestLine:
			return fault.New(fault.DataTooLarge, "the tap's catalog has more than %d bytes", longestLine).Suggest("Narrow it in config, or give a catalog.")
		}
		text.WriteString(line + "\n")
		return nil
	}, func() error { return nil })
	exit, _ := errors.AsType[exitError](err)
	if errors.Is(err, errEnough) || (text.Len() == 0 && (err == nil || exit.status == usageStatus)) {
		return &catalog{}, nil
	} else if err != nil {
		return nil, err
	}
	document, malformed := setting.ParseJSON([]byte(strings.TrimPrefix(text.String(), "\ufeff")))
	if malformed != nil {
		return nil, fault.New(fault.SourceFailed, "what the tap prints for --discover is no catalog: at line %d, %s", malformed.Line, malformed.Message).At("command").Suggest("Give a catalog.")
	}
	return f.parseCatalog(document, true)
}

func (f *folder) parseCatalog(document *setting.Value, discovered bool) (*catalog, error) {
	c, entries := &catalog{document: document}, document.Get("streams")
	if entries == nil || entries.Shape != setting.List {
		return nil, fault.New(fault.SourceFailed, "the catalog has no list named streams").At("catalog").Suggest("Give one as the tap prints it for --discover.")
	}
	namesakes := map[string]int{}
	for _, entry := range entries.Items {
		o := &offer{entry: entry, stream: textOf(entry.Get("stream")), id: textOf(entry.Get("tap_stream_id")), metadata: streamMetadata(entry)}
		if o.stream = cmp.Or(o.stream, o.id); o.stream == "" {
			return nil, fault.New(fault.SourceFailed, "stream %d of the catalog has no name", len(c.offers)+1).At("catalog").Suggest("Give each stream and tap_stream_id.")
		}
		o.selected = !discovered && slices.Contains([]string{textOf(o.metadata.Get("selected")), textOf(entry.Get("schema").Get("selected"))}, "true")
		o.fields = fieldsOf(parsed(entry.Get("schema")))
		o.key = namesOf(parsed(cmp.Or(entry.Get("key_properties"), o.metadata.Get("table-key-properties"), o.metadata.Get("view-key-properties"))))
		c.offers, c.chosen = append(c.offers, o), c.chosen || o.selected
		namesakes[o.stream]++
	}
	for _, o := range c.offers {
		if o.name = o.stream; namesakes[o.stream] > 1 {
			o.name = cmp.Or(o.id, o.stream)
		}
		o.amend(f.Metadata, discovered)
	}
	return c, nil
}

func textOf(v *setting.Value) string {
	if v == nil || v.Shape == setting.Null {
		return ""
	}
	return v.Text
}

func parsed(v *setting.Value) gjson.Result {
	if v == nil {
		return gjson.Result{}
	}
	return gjson.ParseBytes(v.JSON())
}

func flag(on bool) *setting.Value {
	return &setting.Value{Shape: setting.Bool, Text: strconv.FormatBool(on)}
}

// streamMetadata returns the metadata whose breadcrumb is empty, which it adds if there is none.
func streamMetadata(entry *setting.Value) *setting.Value {
	list := entry.Get("metadata")
	if list == nil || list.Shape != setting.List {
		list = &setting.Value{Shape: setting.List}
		entry.Set("metadata", list)
	}
	for _, item := range list.Items {
		if crumbs := item.Get("breadcrumb"); crumbs != nil && len(crumbs.Items) == 0 && item.Get("metadata") != nil {
			return item.Get("metadata")
		}
	}
	item, own := &setting.Value{}, &setting.Value{Shape: setting.Map}
	item.Set("breadcrumb", &setting.Value{Shape: setting.List})
	item.Set("metadata", own)
	list.Items = append(list.Items, item)
	return own
}

// amend applies the settings' metadata, and makes the choices that a discovered catalog leaves open.
func (o *offer) amend(metadata setting.Pairs[*setting.Value], discovered bool) {
	for _, rule := range metadata {
		for i := 0; fits(rule.Key, o.name) && i < len(rule.Value.Entries); i++ {
			entry := rule.Value.Entries[i]
			// Some taps read these from the metadata, and others from the stream's entry.
			if o.metadata.Set(entry.Key, entry.Value.Resolved(o.name)); entry.Key == "replication-method" || entry.Key == "replication-key" {
				o.entry.Set(strings.ReplaceAll(entry.Key, "-", "_"), o.metadata.Get(entry.Key))
			}
		}
	}
	if !discovered {
		return
	}
	// A database's tap refuses to run without a method.
	if o.metadata.Get("replication-method") == nil && o.method() == "" && len(o.cursors()) == 0 {
		o.metadata.Set("replication-method", &setting.Value{Shape: setting.Text, Text: "FULL_TABLE"})
	}
	for _, item := range o.entry.Get("metadata").Items {
		if field := item.Get("metadata"); field != nil && field != o.metadata && field.Get("selected") == nil && textOf(field.Get("inclusion")) != "unsupported" {
			field.Set("selected", flag(true))
		}
	}
}

func (o *offer) method() string {
	return cmp.Or(textOf(o.metadata.Get("forced-replication-method")), textOf(o.metadata.Get("replication-method")), textOf(o.entry.Get("replication_method")))
}

func (o *offer) cursors() []string {
	if key := cmp.Or(textOf(o.metadata.Get("replication-key")), textOf(o.entry.Get("replication_key"))); key != "" {
		return []string{key}
	}
	return namesOf(parsed(o.metadata.Get("valid-replication-keys")))
}

// selecting returns the document with these streams selected, and no other.
func (c *catalog) selecting(names []string) []byte {
	for _, o := range c.offers {
		selected := flag(slices.Contains(names, o.name))
		// The older way to select is in the schema.
		if o.metadata.Set("selected", selected); o.entry.Get("schema") != nil {
			o.entry.Get("schema").Set("selected", selected)
		}
	}
	return c.document.JSON()
}

// find returns the offers that a name in a message or in the settings could mean.
func (c *catalog) find(name string) (found []*offer) {
	for _, o := range c.offers {
		if o.name == name {
			return []*offer{o}
		} else if o.id == name || o.stream == name {
			found = append(found, o)
		}
	}
	return found
}

// choose returns the offers that are read, or why a stream that is asked for by name is not among them.
func (s *source) choose(c *catalog, request *connector.ReadRequest) (chosen []*offer, _ error) {
	var offered []string
	for _, o := range c.offers {
		if s.env.Admit(record.Object{Name: o.name}) == nil {
			offered = append(offered, o.name)
		}
		if s.wants(o.name, request) && (o.selected || !c.chosen || len(s.picked) > 0) {
			chosen = append(chosen, o)
		}
	}
	key := "tables"
	if s.Table != "" {
		key = "table"
	}
	for _, pattern := range s.Streams() {
		if refusal := s.env.Admit(record.Object{Name: pattern}); refusal != nil && !isGlob(pattern) {
			return nil, refusal.At(key)
		} else if c.document != nil && !slices.ContainsFunc(offered, func(name string) bool { return fits(pattern, name) }) {
			return nil, fault.New(fault.SourceNotFound, "the tap offers no stream %s", fault.Quote(pattern)).At(key).Suggest("%s", fault.Choose(pattern, offered))
		}
	}
	if c.document != nil && request.Stream != "" && len(chosen) == 0 && !slices.Contains(request.Skip, request.Stream) {
		return nil, fault.New(fault.NotFound, "the source has no stream %s", fault.Quote(request.Stream)).Suggest("%s", fault.Choose(request.Stream, offered))
	}
	return chosen, nil
}

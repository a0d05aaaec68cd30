package conduit

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/dialect"
)

// node is a place in the document, which need not have a value.
type node struct {
	*file
	// near is the value or, without one, the nearest around it.
	value, near *setting.Value
	path        string
	// key is the one under which version 1 lists it.
	key string
}

func (n node) at(key string) node {
	value := n.value.Get(key)
	return node{file: n.file, value: value, near: cmp.Or(value, n.near), path: n.path + fault.Pointer(key)}
}

// given is false for empty text too, which in Conduit stands for the default.
func (n node) given() bool {
	return n.value != nil && n.value.Shape != setting.Null && (n.value.Shape != setting.Text || n.value.Text != "")
}

// written is its text as it stands, or "".
func (n node) written() string {
	if !n.given() {
		return ""
	}
	return n.value.Text
}

// entries returns the items of a list of pipelines, connectors or processors.
func (n node) entries() (entries []node) {
	wanted := setting.List
	if n.keyed {
		wanted = setting.Map
	}
	if !n.given() {
		return nil
	} else if n.value.Shape != wanted {
		n.invalid("%s must be %s in this version, not %s", n.name(), wanted, n.value.Shape).Suggest("Version 2 has lists whose entries have an id. Version 1 has maps by id.")
		return nil
	}
	for i, item := range n.value.Items {
		entries = append(entries, node{file: n.file, value: item, near: item, path: n.path + "/" + strconv.Itoa(i)})
	}
	for _, entry := range n.value.Entries {
		entries = append(entries, n.at(entry.Key))
		entries[len(entries)-1].key = entry.Key
	}
	return entries
}

func (n node) name() string { return n.path[strings.LastIndexByte(n.path, '/')+1:] }

func (n node) report(finding *fault.Error) *fault.Error {
	n.findings = append(n.findings, finding)
	return finding
}

func (n node) fail(code fault.Code, format string, args ...any) *fault.Error {
	return n.report(fault.New(code, format, args...).Under(n.path))
}

func (n node) invalid(format string, args ...any) *fault.Error {
	return n.fail(fault.FieldInvalid, format, args...)
}

func (n node) unsupported(format string, args ...any) *fault.Error {
	return n.report(dialect.Unsupported(n.path, format, args...))
}

func (n node) differs(format string, args ...any) *fault.Error {
	return n.report(dialect.Differs(n.path, format, args...))
}

// unused warns of a setting that is given, unless it has one of the values that need nothing done.
func (n node) unused(instead string, met ...string) {
	if n.given() && !slices.Contains(met, n.value.Text) {
		n.differs("%s is not applied: %s", n.name(), instead).Suggest("Remove it, if the file is no longer for Conduit.")
	}
}

// text makes a native text of the node.
func (n node) text(text string) *setting.Value { return dialect.Text(n.near, text) }

func (n node) yes() *setting.Value { return dialect.Bool(n.near, true) }

func (n node) count(count int64) *setting.Value {
	return dialect.Int(n.near, count)
}

func (n node) list(texts ...string) *setting.Value {
	list := dialect.List(n.near)
	for _, text := range texts {
		list.Items = append(list.Items, n.text(text))
	}
	return list
}

func (n node) block() dialect.Block { return dialect.NewBlock(n.near) }

// typed starts a native source, sink or transform.
func (n node) typed(kind string) dialect.Block { return n.block().SetText("type", kind) }

// copy is the node's own text as a native one, or nil.
func (n node) copy() *setting.Value {
	if !n.given() {
		return nil
	}
	return n.text(directives(expand(n.value.Text)))
}

// commaList parts one of Conduit's lists.
func commaList(text string) (items []string) {
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// decode checks a map against S, whose strings get their variables as marks. The fixed keys decide what is made, and so can have none.
func decode[S any](n node, fixed ...string) (decoded S) {
	prepared := &setting.Value{Position: n.near.Position}
	if n.given() {
		prepared = n.value.Clone()
	}
	prepared.Entries = slices.DeleteFunc(prepared.Entries, func(e setting.Entry) bool { return !n.at(e.Key).given() })
	for _, entry := range prepared.Entries {
		if entry.Value.Shape != setting.Text || entry.Key == "description" {
			continue
		}
		if text := n.at(entry.Key).expanded(); !hasVariable(text) {
			entry.Value.Text = text
		} else if entry.Value.Parts = []setting.Part{{Kind: setting.Pending, Text: text}}; slices.Contains(fixed, entry.Key) {
			n.at(entry.Key).unsupported("%s cannot come from a variable, since it decides how the file is read", entry.Key).Suggest("Write its value out.")
		}
	}
	for _, finding := range (setting.Decoder{}).Decode(new(setting.Describe[S]()), prepared, &decoded) {
		n.findings = append(n.findings, finding.Under(n.path))
	}
	return decoded
}

// structure is decode for what is not a plugin's settings. There Conduit passes over an unknown key, and so do we, unless it looks misspelt.
func structure[S any](n node, fixed ...string) S {
	before := len(n.findings)
	decoded := decode[S](n, fixed...)
	for _, finding := range n.findings[before:] {
		if finding.Code == fault.FieldUnknown && finding.Fix == nil {
			finding.Severity = fault.SeverityWarning
		}
	}
	return decoded
}

// identity is the id that every entry of a list has.
type identity struct {
	ID string `json:"id"`
}

// identify returns an entry's id, which none of those before it may have.
func (n node) identify(written identity, room int, taken []string) string {
	id, at := cmp.Or(n.key, written.ID), n.at("id")
	switch {
	case id == "" && !at.given():
		at.fail(fault.FieldRequired, "id is required").Suggest("Add id.")
	case len(id) > room:
		at.fail(fault.FieldTooLong, "id has %d bytes; the limit here is %d", len(id), room).Suggest("Shorten it.")
	case slices.Contains(taken, id):
		at.invalid("two entries have the id %s", fault.Quote(id)).Suggest("Give each its own.")
	}
	return id
}

// plugin returns the bare name in [builtin:|standalone:|any:]name[@version].
func (n node) plugin(text string) string {
	name, version, _ := strings.Cut(text, "@")
	if kind, rest, _ := strings.Cut(name, ":"); kind == "builtin" || kind == "any" || kind == "standalone" {
		name = rest
	}
	name = strings.TrimPrefix(name, "github.com/conduitio/conduit-connector-")
	own := slices.Contains(processorNames(), name) || slices.Contains([]string{"file", "generator", "kafka", "log", "postgres", "s3"}, name)
	if own && (strings.HasPrefix(text, "standalone:") || (version != "" && version != "latest")) {
		n.differs("no plugin is loaded: Penstock's own %s is used", fault.Quote(name)).Suggest("Name it without standalone: and a version.")
	}
	return name
}

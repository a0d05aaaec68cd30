package conduit

import (
	"cmp"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/dialect"
	"github.com/penstock-io/penstock/internal/transform/opencdc"
)

type processorKeys struct {
	identity
	Plugin    string         `json:"plugin"`
	Type      string         `json:"type"`
	Settings  *setting.Value `json:"settings"`
	Workers   int64          `json:"workers" min:"0" clamp:"true"`
	Condition string         `json:"condition"`
}

// processor is one of them, as a transform.
type processor struct {
	node
	plugin      string
	conditional bool
	edits       []edit
	onRecords   dialect.Block
	// onColumns is the same for a table's typed columns, or nil if it cannot be said of those.
	onColumns *dialect.Block
	// before is a template that reads .Payload.Before.
	before     *node
	keyMembers []string
}

// edit is an entry of opencdc_edit. Its field and its to have marks, and its value is an expression.
type edit struct {
	action    string
	field     opencdc.Path
	value, to string
	template  *template
}

func sidePath(side string) opencdc.Path { return opencdc.Path{opencdc.Payload, side} }

func (n node) editor(edits ...edit) dialect.Block {
	list := n.list()
	for _, e := range edits {
		block := n.block().SetText("action", e.action).Set("field", n.list(eachWithDirectives(e.field)...))
		if e.value != "" {
			block.SetText("value", e.value)
		} else if e.to != "" {
			block.SetText("to", directives(e.to))
		}
		list.Items = append(list.Items, block.Value)
	}
	return n.typed("opencdc_edit").Set("edits", list)
}

func (p *pipeline) readProcessors(parent node) (processors []*processor) {
	var ids []string
	entries := parent.at("processors").entries()
	if p.keyed && len(entries) > 1 {
		parent.at("processors").differs("version 1 gives processors no order, and they are applied as they are written").Suggest("Use version 2.2, which has lists.")
	}
	for _, n := range entries {
		keys := structure[processorKeys](n, "id", "plugin", "type")
		ids = append(ids, n.identify(keys.identity, mostIDBytes, ids))
		s := readProcessor(n, keys)
		id := unique(ids[len(ids)-1], &p.stepIDs)
		for _, step := range []*dialect.Block{&s.onRecords, s.onColumns} {
			if step != nil && step.Value != nil {
				step.Position = n.near.Position
				if step.Set("id", n.at("id").text(id)); keys.Workers > 1 {
					step.Set("workers", n.at("workers").count(min(keys.Workers, 1024)))
				}
			}
		}
		if s.onRecords.Value != nil {
			processors = append(processors, s)
		}
	}
	return processors
}

// pluginOf also mends the fix for negative workers, which in Conduit is 1.
func (n node) pluginOf(keys processorKeys) (at node, name string) {
	if i := slices.IndexFunc(n.findings, func(e *fault.Error) bool { return e.ConfigPath == n.path+"/workers" && e.Fix != nil }); i >= 0 {
		n.findings[i].Suggest("Give 1 or more.").Fix.Value = "1"
	}
	switch at = n.at("plugin"); {
	case at.given():
		n.at("type").unused("plugin has taken its place")
	case !n.at("type").given():
		at.fail(fault.FieldRequired, "plugin is required").Suggest("Add plugin, such as field.set.")
	case n.keyed || at.value != nil:
		at = n.at("type")
	default:
		at = n.at("type")
		renamed := fault.New(fault.FieldRenamed, `a processor's "type" is now called "plugin"`).At("type").Suggest(`Rename it to "plugin".`).WithFix(fault.FixRename, "plugin")
		n.report(renamed.Under(n.path)).Severity = fault.SeverityWarning
	}
	return at, at.plugin(cmp.Or(keys.Plugin, keys.Type))
}

func readProcessor(n node, keys processorKeys) *processor {
	at, plugin := n.pluginOf(keys)
	s, condition := &processor{node: n, plugin: plugin}, (*template)(nil)
	holds := "true"
	if text := strings.TrimSpace(keys.Condition); text != "" {
		condition, s.conditional = n.at("condition").template(text), true
		holds = s.compile(n.at("condition"), condition, (*scope).condition)
	}
	switch plugin {
	case "filter":
		decode[processorSDK](n.at("settings"))
		s.onRecords, s.onColumns = n.typed("skip").Set("where", n.at("condition").text(holds)), skipOnColumns(n, condition)
		return s
	case "error":
		s.reject(condition, holds)
		return s
	case "":
		return s
	}
	if !s.readEdits() {
		if !hasVariable(plugin) {
			at.unsupported("the processor %s is not available", fault.Quote(plugin)).Suggest("%s Or convert the file without it, and add a native transform.", fault.Choose(plugin, processorNames()))
		}
		return s
	}
	if s.onRecords, s.onColumns = n.at("settings").editor(s.edits...), s.editColumns(condition); s.conditional {
		s.onRecords.Set("when", n.at("condition").text(holds))
	}
	return s
}

// compile gives the expression for one of its templates, on records.
func (s *processor) compile(at node, t *template, as func(*scope, *template) value) string {
	on := &scope{}
	compiled := at.compile(t, on, as)
	if s.keyMembers = append(s.keyMembers, on.keyMembers...); on.readsBefore {
		s.before = &at
	}
	if compiled == nil {
		return "nil"
	}
	return compiled.code
}

// refuseBefore keeps a template from finding nothing where Conduit might give it an update's old row.
func (s *processor) refuseBefore(from *feed) {
	if s.before != nil && from.plugin == "postgres" {
		s.before.unsupported("a template cannot read .Payload.Before of PostgreSQL's changes, since an update has none here").Suggest("Use .Key, or .Payload.After.")
		s.before = nil
	}
}

type processorSDK struct {
	DecodeKey     bool `json:"sdk.schema.decode.key.enabled"`
	DecodePayload bool `json:"sdk.schema.decode.payload.enabled"`
	EncodeKey     bool `json:"sdk.schema.encode.key.enabled"`
	EncodePayload bool `json:"sdk.schema.encode.payload.enabled"`
}

type errorKeys struct {
	processorSDK
	Message string `json:"message" default:"error processor triggered"`
}

func (s *processor) reject(condition *template, holds string) {
	message, at := decode[errorKeys](s.at("settings")).Message, s.at("settings").at("message")
	if strings.Contains(message, "{{") {
		at.differs("the message is shown as it is written, without the record's values").Suggest("Keep the record as a dead letter to see those.")
	}
	check := func(holds string) dialect.Block {
		return s.typed("check").Set("that", s.at("condition").text("!("+holds+")")).Set("message", at.text(directives(fault.Cut(message, 1000))))
	}
	s.onRecords = check(holds)
	if holds, said := conditionOnColumns(condition); said {
		s.onColumns = new(check(holds))
	}
}

func processorNames() []string {
	return []string{"base64.decode", "base64.encode", "error", "field.convert", "field.exclude", "field.rename", "field.set", "filter",
		"json.decode", "json.encode", "unwrap.debezium", "unwrap.kafkaconnect", "unwrap.opencdc"}
}

type fieldKeys struct {
	processorSDK
	Field string `json:"field" required:"true" example:".Payload.After.id"`
}

type setKeys struct {
	fieldKeys
	Value string `json:"value" required:"true" example:"'{{ .Metadata.table }}'"`
}

type convertKeys struct {
	fieldKeys
	Type string `json:"type" required:"true" enum:"string,int,float,bool,time"`
}

type renameKeys struct {
	processorSDK
	Mapping string `json:"mapping" required:"true" example:".Payload.After.old:new"`
}

type excludeKeys struct {
	processorSDK
	Fields string `json:"fields" required:"true" example:".Payload.After.password"`
}

type unwrapKeys struct {
	processorSDK
	Field string `json:"field" default:".Payload.After"`
}

// readEdits reports whether the plugin is one that edits.
func (s *processor) readEdits() bool {
	settings := s.at("settings")
	add := func(key, reference string, e edit) {
		if e.field = settings.at(key).reference(reference, e.action); e.field != nil {
			s.edits = append(s.edits, e)
		}
	}
	switch s.plugin {
	case "field.set":
		keys := decode[setKeys](settings)
		value := settings.at("value").template(keys.Value)
		add("field", keys.Field, edit{action: "set", template: value, value: s.compile(settings.at("value"), value, (*scope).text)})
	case "field.convert":
		keys := decode[convertKeys](settings)
		add("field", keys.Field, edit{action: "convert", to: keys.Type})
	case "field.rename":
		for _, pair := range commaList(decode[renameKeys](settings).Mapping) {
			old, name, _ := strings.Cut(pair, ":")
			if name = strings.TrimSpace(name); name == "" || strings.Contains(name, ":") {
				settings.at("mapping").invalid("%s is not a field and its new name", fault.Quote(shown(pair))).Suggest("Write it as .Payload.After.old:new.")
				continue
			}
			add("mapping", old, edit{action: "rename", to: name})
		}
	case "field.exclude":
		for _, field := range commaList(decode[excludeKeys](settings).Fields) {
			add("fields", field, edit{action: "remove"})
		}
	case "json.decode", "json.encode", "base64.decode", "base64.encode":
		add("field", decode[fieldKeys](settings).Field, edit{action: strings.ReplaceAll(s.plugin, ".", "_")})
	case "unwrap.opencdc", "unwrap.debezium", "unwrap.kafkaconnect":
		add("field", decode[unwrapKeys](settings).Field, edit{action: "unwrap_" + strings.TrimPrefix(strings.TrimPrefix(s.plugin, "unwrap."), "kafka")})
	default:
		return false
	}
	return true
}

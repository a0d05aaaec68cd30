package spec

import (
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/trust"
)

// OperatorFile is the name of the operator's settings in a workspace.
const OperatorFile = "penstock.yaml"

type operatorDocument struct {
	Store string `json:"store" example:"sqlite:state.db" doc:"Where runs and deployed pipelines are kept: sqlite:PATH, postgres://… or memory."`
	Serving
	Connections setting.Pairs[*setting.Value] `json:"connections" example:"{drop: {type: file, root: incoming}}" doc:"Systems that configs may use by name, without seeing their addresses or credentials."`
}

// Serving is the settings of penstock serve, each of which is also one of its flags.
type Serving struct {
	MaxRuns      int    `json:"max_runs" default:"8" min:"1" max:"10000" doc:"The most runs that one server has at once, apart from deployed pipelines without a schedule."`
	MaxQueued    int    `json:"max_queued" default:"100" min:"1" doc:"The most runs that callers may have waiting."`
	DrainTimeout string `json:"drain_timeout" default:"10s" doc:"How long a run that is asked to stop may take to reach a commit."`
	RunRetention string `json:"run_retention" default:"720h" doc:"How long a run's record is kept after it has ended."`
}

// Operator is a parsed penstock.yaml. Its directives are resolved only when a connection is used, and one load may use it.
type Operator struct {
	Store string
	Serving
	Connections []*Connection

	// withheld holds the connections that this caller may not know of. Their places stay reserved.
	withheld []*Connection
}

// Limit leaves it with only the connections of these names.
func (o *Operator) Limit(names []string) {
	o.Connections = slices.DeleteFunc(o.Connections, func(c *Connection) bool {
		if !slices.Contains(names, c.Name) {
			o.withheld = append(o.withheld, c)
		}
		return !slices.Contains(names, c.Name)
	})
}

// Connection is an entry of the operator's connections.
type Connection struct {
	// Connection has its directives unresolved.
	trust.Connection
	// Faults keeps it from being used. They are placed in penstock.yaml, and are for the operator's eyes.
	Faults fault.List

	block *setting.Value
}

// ParseOperator fails only for a fault outside the connections, since one broken connection leaves the others usable.
func ParseOperator(text string, catalog *connector.Catalog) (*Operator, *fault.Error) {
	var secrets trust.Secrets
	root, err := parseHiding(text, &secrets)
	if err != nil {
		return nil, inOperatorFile(secrets.RedactError(err))
	}
	var doc operatorDocument
	if findings := (setting.Decoder{}).Decode(OperatorFields(), root, &doc); len(findings) > 0 {
		return nil, inOperatorFile(secrets.RedactError(findings[0]))
	}
	operator := &Operator{Store: doc.Store, Serving: doc.Serving}
	for _, entry := range doc.Connections {
		c := &Connection{Connection: trust.Connection{Name: entry.Key}, block: entry.Value}
		for _, finding := range c.check(catalog) {
			c.Faults = append(c.Faults, inOperatorFile(secrets.RedactError(c.block.Locate(finding))))
		}
		// A mask that is indented too little looks like a connection, and the one that it belongs to must not go without it.
		if last := len(operator.Connections) - 1; last >= 0 && c.Type == "" {
			owner := operator.Connections[last]
			owner.Faults = append(owner.Faults, inOperatorFile(c.block.Locate(fault.New(fault.FieldInvalid, "%s, which follows %s, has no type and may be one of its keys", fault.Quote(c.Name), owner.Name).
				Suggest("Indent it under %s, or give it a type.", owner.Name))))
			if TermsFields().Member(c.Name) != nil {
				continue
			}
		}
		operator.Connections = append(operator.Connections, c)
	}
	return operator, nil
}

func inOperatorFile(err *fault.Error) *fault.Error { return inFile(OperatorFile, err) }

// Names lists the connections. The operator may be nil.
func (o *Operator) Names() (names []string) {
	if o == nil {
		return nil
	}
	for _, c := range o.Connections {
		names = append(names, c.Name)
	}
	return names
}

// Connection returns the connection of that name, or nil.
func (o *Operator) Connection(name string) *Connection {
	if i := slices.Index(o.Names(), name); i >= 0 {
		return o.Connections[i]
	}
	return nil
}

// settingsOf joins the settings of a type's source and sink. It is nil for an unknown type.
func settingsOf(catalog *connector.Catalog, name string) *setting.Field {
	var fields []setting.Field
	source, isSource := connector.Find(catalog.Sources, name)
	if isSource {
		fields = append(fields, source.Settings().Fields...)
	}
	sink, isSink := connector.Find(catalog.Sinks, name)
	if isSink {
		fields = append(fields, sink.Settings().Fields...)
	}
	if !isSource && !isSink {
		return nil
	}
	return &setting.Field{Kind: setting.KindObject, Fields: fields}
}

// check reads the terms and the names of the other keys. Their values are judged when the connection is used.
func (c *Connection) check(catalog *connector.Catalog) fault.List {
	if c.block.Shape != setting.Map {
		return fault.List{fault.New(fault.FieldInvalid, "a connection is a map with a type, not %s", c.block.Shape).Suggest("Write {type: NAME} with its settings.")}
	}
	terms, own := c.block.Split(TermsFields().Names()...)
	findings := setting.Decoder{}.Decode(TermsFields(), terms, &c.Terms)
	invalid := func(key, problem string) *fault.Error {
		err := fault.New(fault.FieldInvalid, "%s", problem).At(key)
		findings = append(findings, err)
		return err
	}
	if !identifier().MatchString(c.Name) {
		invalid("", fault.Quote(c.Name)+" cannot name a connection").Suggest("Use letters, digits, _ and -, starting with a letter.")
	}
	// A list that was left empty by mistake must not open everything.
	for _, key := range []string{"streams", "mask"} {
		if value := terms.Get(key); value != nil && (value.Shape == setting.Null || strings.Contains(value.Text, "${")) {
			invalid(key, key+" is empty, or a directive").Suggest("Write its entries out, or remove the key.")
		}
	}
	if c.MaskKey == "" && slices.ContainsFunc(c.Mask, func(rule setting.Pair[string]) bool { return rule.Value == "hash" }) {
		invalid("mask", "hash needs mask_key, or anyone could hash guesses and compare").Suggest("Add mask_key: ${env:MASK_KEY}, with a long random value in that variable.")
	}
	settings := settingsOf(catalog, c.Type)
	source, _ := connector.Find(catalog.Sources, c.Type)
	sink, _ := connector.Find(catalog.Sinks, c.Type)
	if source.Problem() != nil && sink.Problem() != nil {
		return append(findings, source.Problem().At("type"))
	} else if settings == nil {
		if c.Type != "" {
			invalid("type", "there is no connector of type "+fault.Quote(c.Type)).Suggest("%s", fault.Choose(c.Type, connector.Names(catalog.Sources))).Code = fault.NotFound
		}
		return findings
	}
	for _, entry := range own.Entries {
		if c.Own = append(c.Own, entry.Key); settings.Member(entry.Key) == nil {
			findings = append(findings, entry.Mark(fault.New(fault.FieldUnknown, "unknown key %s", fault.Quote(entry.Key)).
				Suggest("%s", fault.Choose(entry.Key, slices.Compact(slices.Sorted(slices.Values(append(settings.Names(), TermsFields().Names()...))))))))
		}
	}
	for _, entry := range c.block.Entries {
		// Every call must know which places are reserved, also while Vault is down.
		if c.Narrowed() && isPlace(settings, entry.Key) && usesVault(entry.Value) {
			invalid(entry.Key, entry.Key+" cannot come from Vault on a connection with streams or masks").Suggest("Write the path out, or take it from a variable.")
		}
	}
	// A side that it is never used as need not be given its address.
	if c.Access == trust.Read && source.Name != "" && source.Problem() == nil {
		settings = source.Settings()
	} else if c.Access == trust.Write && sink.Name != "" && sink.Problem() == nil {
		settings = sink.Settings()
	}
	takesPath := false
	for _, field := range settings.Fields {
		switch given := own.Get(field.Name) != nil; {
		case field.Role == setting.RolePath && given && c.Root != "":
			return append(findings, fault.New(fault.FieldInvalid, "root and %s cannot be used together", field.Name).At("root").
				Suggest("Keep %s for one fixed place, or root to let configs choose under it.", field.Name))
		case field.Role == setting.RolePath && (given || c.Root != ""):
			takesPath = true
		case field.Required && !given && isAddress(&field):
			return append(findings, fault.New(fault.FieldRequired, "the connection has no %s", field.Name).
				Suggest("Add it, such as %s: %s. A connector with a path takes a folder as root instead.", field.Name, field.Example))
		}
	}
	if c.Root != "" && !takesPath {
		invalid("root", "a "+c.Type+" connection has no use for root").Suggest("Remove it.")
	}
	return findings
}

// sets reports whether the operator gave one of these settings. The connection may be nil.
func (c *Connection) sets(keys ...string) bool {
	return c != nil && slices.ContainsFunc(keys, func(key string) bool { return slices.Contains(c.Own, key) })
}

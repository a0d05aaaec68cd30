package spec

import (
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/engine"
)

// matchModes refuses a write mode that would do damage with only a part of the rows.
func (l *loader) matchModes(lane *engine.Lane) {
	if !lane.Built() {
		return
	}
	switch read, write := lane.Read(), lane.Write(); {
	case read.Resumes() && write == connector.Overwrite:
		l.report(lane.SinkSite.Place(fault.New(fault.FieldInvalid, "overwrite cannot follow read: %s, since it would replace all rows with the new ones", read).At("write").
			Suggest("Leave write out, or use append or upsert. To start again, run with resync.")))
	case read == connector.CDC && write == connector.Delete:
		l.report(lane.SinkSite.Place(fault.New(fault.FieldInvalid, "delete cannot follow a cdc read, whose changes say themselves what to delete").At("write").
			Suggest("Leave write out, or use append for a log of the changes.")))
	}
}

// offer is the write modes that a sink's settings allow. Its modes are nil if the sink is not known.
type offer struct {
	modes []string
	// settable says that the mode is for a config to set, and keyed that the sink has a key of its own.
	settable, keyed bool
}

func (l *loader) offerOf(sink *setting.Value) offer {
	fields, connection := settingsFor(l, l.Catalog.Sinks, sink)
	o := offer{keyed: sink.Get("key") != nil || connection.sets("key")}
	switch {
	case fields == nil:
	case connection.sets("write"):
		o.modes = []string{connection.block.Get("write").Text}
	case fields.Member("write") == nil:
		o.modes = []string{string(connector.Append)}
	default:
		o.modes, o.settable = fields.Member("write").Choices, true
	}
	return o
}

// after leaves out the modes that cannot follow a read.
func (o offer) after(read connector.ReadMode) offer {
	if o.settable {
		o.modes = slices.DeleteFunc(slices.Clone(o.modes), func(mode string) bool {
			return (read.Resumes() && mode == string(connector.Overwrite)) || (read == connector.CDC && mode == string(connector.Delete))
		})
	}
	return o
}

func (o offer) has(mode connector.WriteMode) bool { return slices.Contains(o.modes, string(mode)) }

func (l *loader) checkAliases(aliases setting.Pairs[connector.WriteMode], sink *entry) {
	defer l.as("sink")()
	offered := l.offerOf(sink.settings)
	for _, alias := range aliases {
		refuse := func(problem string, args ...any) *fault.Error {
			err := fault.New(fault.FieldInvalid, problem, args...).At("write_aliases", alias.Key)
			l.report(err)
			return err
		}
		switch mode := connector.WriteMode(alias.Key); {
		case mode == connector.Delete || alias.Value == connector.Delete:
			refuse("delete serves for no other mode, and none for it").Suggest("Remove the alias.")
		case mode != connector.Append && mode != connector.Overwrite && mode != connector.Upsert:
			refuse("%s is not a write mode", fault.Quote(alias.Key)).Suggest("%s", fault.Choose(alias.Key, []string{"append", "overwrite", "upsert"}))
		case offered.modes == nil || alias.Value == "":
		case offered.has(mode):
			refuse("the sink supports %s itself, so the alias would never be used", mode).Suggest("Remove it.")
		case !offered.has(alias.Value):
			refuse("the sink does not support %s", alias.Value).Suggest("%s", fault.Choose("", offered.modes))
		}
	}
}

func isKeyed(mode connector.WriteMode) bool {
	return mode == connector.Upsert || mode == connector.Delete
}

// chooseWrite returns the first of the row's modes that the sink supports, or "" with the row's Mismatch.
// A table may have a key of its own, which only the source can tell.
func (r *Row) chooseWrite(offered offer, aliases setting.Pairs[connector.WriteMode], readsTable bool) connector.WriteMode {
	if i := slices.IndexFunc(r.Requested, isKeyed); i >= 0 && len(r.Key) == 0 && !offered.keyed && !readsTable {
		r.Mismatch = fault.New(fault.SinkKey, "%s asks for %s, which needs a key", r.Name, r.Requested[i]).Suggest("Add key to the stream, such as key: [id].")
		return ""
	}
	for _, mode := range r.Requested {
		if offered.has(mode) {
			return mode
		} else if alias, _ := aliases.Get(string(mode)); offered.has(alias) {
			r.Satisfies = mode
			return alias
		}
	}
	if len(r.Requested) > 0 && offered.modes != nil {
		r.Mismatch = fault.New(fault.FieldInvalid, "%s asks for %s, and for read: %s the sink supports only %s", r.Name, either(r.Requested), r.Feed.Read(), strings.Join(offered.modes, " and ")).
			Suggest("Use another sink, leave the stream out, or add a mode that will do to its write.")
	}
	return ""
}

func either(modes []connector.WriteMode) string {
	names := make([]string, len(modes))
	for i, mode := range modes {
		names[i] = string(mode)
	}
	return strings.Join(names, " or ")
}

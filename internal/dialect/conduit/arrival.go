package conduit

import (
	"slices"
	"strings"

	"github.com/penstock-io/penstock/internal/transform/opencdc"
)

const collectionKey = "opencdc.collection"

// arrival is what the file tells of one source's records as they reach a destination.
type arrival struct {
	// collection is native text, and "" if the records have none or if it varies among a stream's.
	collection string
	// keyed says that their keys may have members.
	keyed bool
}

func (p *pipeline) arrivals(feeds []*feed, to *connector) (arrivals []arrival) {
	for _, f := range feeds {
		a := f.arrival
		for _, s := range slices.Concat(f.processors, p.processors, to.processors) {
			s.refuseBefore(f)
			for _, e := range s.edits {
				a.pass(e, s.conditional)
			}
		}
		arrivals = append(arrivals, a)
	}
	return arrivals
}

func (a *arrival) pass(e edit, conditional bool) {
	unwraps := strings.HasPrefix(e.action, "unwrap")
	if whole := e.field[0] == opencdc.Key && len(e.field) == 1; whole && e.action == "remove" {
		a.keyed = a.keyed && conditional
	} else if unwraps || e.field[0] == opencdc.Key {
		a.keyed = true
	}
	switch metadata := e.field[0] == opencdc.Metadata; {
	case slices.Equal(e.field, collectionPath()) && e.action == "set" && !conditional:
		a.collection = e.template.spell(a.collection)
	case e.action == "unwrap_opencdc", metadata && (len(e.field) == 1 || e.field[1] == collectionKey || e.to == collectionKey):
		a.collection = ""
	}
}

func collectionPath() opencdc.Path { return opencdc.Path{opencdc.Metadata, collectionKey} }

// target translates the template that names a record's table or topic.
func (n node) target(text string, arrivals []arrival) string {
	if text == "" {
		text = `{{ index .Metadata "` + collectionKey + `" }}`
	}
	template, names := n.template(text), []string{}
	for _, a := range arrivals {
		names = append(names, template.spell(a.collection))
	}
	if names = slices.Compact(names); template == nil || len(names) == 0 {
		return ""
	} else if len(names) > 1 || names[0] == "" {
		n.unsupported("%s must be fixed, or made of text and the collection that the records have from their source or from a field.set without a condition", n.name()).
			Suggest("Name it. To choose by the record, add a destination for each, with a filter of its own.")
	}
	return names[0]
}

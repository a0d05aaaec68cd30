package trust

import (
	"context"
	"slices"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// link is a symbolic link, under the names that a file in its place would have, and what it leads to.
type link struct{ from, to record.Object }

// linker is a source whose objects can be reached through links.
type linker interface {
	Links(ctx context.Context, visit func(link, target record.Object)) error
}

// refuseIfOnlyALink returns an error if the rule would hide one of these fields in a link, but not in its target.
// A link is pointed at one file after another, so any file with that column may be one that was meant.
func (v *Veil) refuseIfOnlyALink(ctx context.Context, rule maskRule, object *record.Object, fields []record.Field) error {
	if source, has := v.catalog.(linker); has && v.links == nil {
		links := []link{}
		if err := source.Links(ctx, func(from, to record.Object) { links = append(links, link{from, to}) }); err != nil {
			return v.Hide(fault.From(err, fault.SourceFailed))
		}
		v.links = links
	}
	if !slices.ContainsFunc(v.links, func(l link) bool { return rule.hidesAny(&l.from, fields) && !rule.hidesAny(&l.to, fields) }) {
		return nil
	}
	return fault.New(fault.TrustMask, "%s is not read: the connection %s masks %s, which names a link and not what it leads to",
		object.Name, v.connection.Name, fault.Quote(rule.written)).At("connection").
		Suggest("Ask the operator to replace that rule in penstock.yaml with one for the link's targets, such as a glob, or with the column's name alone.")
}

package trust

import (
	"context"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// linker is a source whose objects can be reached through symbolic links.
type linker interface {
	// Links visits each under the names that a file in its place would have.
	Links(ctx context.Context, visit func(link, target record.Object)) error
	// Looks counts how often the source has looked for files to read. New ones may come with new links.
	Looks() int64
}

// refuseIfOnlyALink returns an error if the rule covers a link, but not its target.
// A link is pointed at one file after another, so any file may be one that was meant.
func (v *Veil) refuseIfOnlyALink(ctx context.Context, rule maskRule, object *record.Object) error {
	source, has := v.catalog.(linker)
	if !has {
		return nil
	}
	looks := source.Looks()
	if at, cleared := v.linkFreeAt[rule.pattern]; cleared && at == looks {
		return nil
	}
	onlyALink := false
	if err := source.Links(ctx, func(link, target record.Object) {
		onlyALink = onlyALink || (rule.covers(&link) && !rule.covers(&target))
	}); err != nil {
		return v.Hide(fault.From(err, fault.SourceFailed))
	}
	if onlyALink {
		return fault.New(fault.TrustMask, "%s is not read: the connection %s masks %s, which covers a link but not what it leads to",
			object.Name, v.connection.Name, fault.Quote(rule.written)).At("connection").
			Suggest("Ask the operator to replace that rule in penstock.yaml with one for the link's targets, such as a glob, or with the column's name alone.")
	}
	v.linkFreeAt[rule.pattern] = looks
	return nil
}

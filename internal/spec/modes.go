package spec

import (
	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
)

// matchModes refuses a write mode that would do damage with only a part of the rows.
func (l *loader) matchModes(p *Pipeline) {
	switch read, write := p.Plan.Read(), p.Plan.Write(); {
	case read.Resumes() && write == connector.Overwrite:
		l.report(fault.New(fault.FieldInvalid, "overwrite cannot follow a %s read: it would replace all rows with the new ones", read).At("write").Under(p.Sink.Path).
			Suggest("Leave write out, or use append or upsert. To start again, run with resync."))
	case read == connector.CDC && write == connector.Delete:
		l.report(fault.New(fault.FieldInvalid, "delete cannot follow a cdc read, whose changes say themselves what to delete").At("write").Under(p.Sink.Path).
			Suggest("Leave write out, or use append for a log of the changes."))
	}
}

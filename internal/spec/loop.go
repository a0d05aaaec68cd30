package spec

import (
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
)

// refuseLoop keeps a pipeline from writing where its next run would read, which would double the rows.
func (l *loader) refuseLoop(p *Pipeline) {
	source, gathers := p.Plan.Source.(interface{ Gathers(connector.Path) bool })
	if !gathers {
		return
	}
	refuse := func(end End, built connector.Sink, streams []string) {
		sink, writesFiles := built.(interface {
			Files(streams []string) []connector.Path
		})
		if writesFiles && slices.ContainsFunc(sink.Files(streams), source.Gathers) {
			l.report(fault.New(fault.FieldInvalid, "the sink's file is among those that the source reads, so each run would read the last one's rows again").
				At("path").Under(end.Path).Suggest("Write outside the source's folder, or narrow the source's glob."))
		}
	}
	refuse(p.Sink, p.Plan.Sink, p.Plan.Source.Streams())
	refuse(p.DLQ.End, p.DLQ.Sink, []string{CopyStream})
}

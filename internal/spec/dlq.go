package spec

import (
	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/governance"
	"github.com/penstock-io/penstock/internal/trust"
)

type dlqKeys struct {
	Max    int            `json:"max" default:"100" min:"1" max:"100000" doc:"The most dead letters that may wait. One more fails its stream."`
	Window *Window        `json:"window" example:"{rows: 100, max: 5}" doc:"Fails a stream whose rows are refused too often."`
	Sink   *setting.Value `json:"sink" example:"{type: file, path: dead.jsonl}" doc:"A sink that gets a copy of each."`
}

// Window bounds the refusals among the latest rows.
type Window struct {
	Rows int64 `json:"rows" required:"true" min:"2" example:"100" doc:"How many of the latest rows are looked at."`
	Max  int64 `json:"max" required:"true" min:"1" example:"5" doc:"The most of those that may be refused."`
}

// CopyStream names the table or file of a dlq sink that does not name its own.
const CopyStream = "dead_letters"

// DLQ says how a pipeline keeps the rows that it cannot deliver.
type DLQ struct {
	// Max is 0 for a pipeline without dlq.
	Max    int
	Window *Window
	// End, Sink and Veil are where copies go, if anywhere.
	End  *End
	Sink connector.Sink
	Veil *trust.Veil
	// Barred holds the policy's labels that this sink may have only masked, and Purses its budgets for this sink.
	Barred governance.Labels
	Purses governance.Purses
}

func (l *loader) loadDLQ(p *Pipeline, keys *dlqKeys) {
	if keys == nil {
		return
	}
	defer l.as("dlq")()
	if w := keys.Window; w != nil && w.Rows > 1 && w.Max >= w.Rows {
		l.report(fault.New(fault.FieldInvalid, "max must be below rows, which is %d", w.Rows).At("window", "max").Under(l.pathOf("dlq")).Suggest("Lower it, or leave window out."))
	}
	if p.DLQ.Max, p.DLQ.Window = keys.Max, keys.Window; keys.Sink == nil {
		return
	}
	p.DLQ.End, p.DLQ.Sink, p.DLQ.Veil = buildAt(l, "sink", l.Catalog.Sinks, keys.Sink, engine.Site{Path: l.pathOf("dlq") + "/sink"}, trust.Write)
	if p.DLQ.Sink == nil {
		return
	}
	if mode := p.DLQ.Sink.Mode(connector.Incremental); mode == connector.Overwrite || mode == connector.Delete {
		l.report(fault.New(fault.FieldInvalid, "copies of dead letters are added as they come, so %s cannot be used", mode).At("write").Under(p.DLQ.End.Path).
			Suggest("Leave write out, or use append or upsert."))
	}
}

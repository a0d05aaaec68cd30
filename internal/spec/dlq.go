package spec

import (
	"crypto/sha256"
	"fmt"
	"io"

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

// Passage describes a feed to its dead letters: its steps, and its source's connection.
type Passage struct {
	Stages []Stage
	View   View
	// Destination is a digest of the values that pick its target, and Params of those in a template's transforms. Either is "" without any.
	Destination, Params string
}

// Passage returns that of one of the graph's feeds.
func (p *Pipeline) Passage(feed *engine.Feed) Passage { return p.passages[feed] }

// Stage is what a dead letter remembers of a transform, to find its place again after an edit. Its JSON is stored.
type Stage struct {
	Type string `json:"type"`
	ID   string `json:"id,omitempty"`
	// Hash is of its settings as they are written.
	Hash string `json:"hash"`
	// Columns is what a mask hides.
	Columns []string `json:"-"`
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

func stageOf(kind, id string, block *setting.Value) Stage {
	stage, sum := Stage{Type: kind, ID: id}, sha256.New()
	_, settings := block.Split("id", "workers")
	outline(sum, settings)
	stage.Hash = fmt.Sprintf("%x", sum.Sum(nil)[:8])
	if columns := block.Get("columns"); columns != nil && kind == "mask" {
		for _, item := range columns.Items {
			stage.Columns = append(stage.Columns, textOf(item))
		}
		if stage.Columns == nil {
			stage.Columns = []string{textOf(columns)}
		}
	}
	return stage
}

func outline(to io.Writer, value *setting.Value) {
	fmt.Fprintf(to, "(%q", value.Text)
	for _, item := range value.Items {
		outline(to, item)
	}
	for _, entry := range value.Entries {
		fmt.Fprintf(to, "%q", entry.Key)
		outline(to, entry.Value)
	}
	fmt.Fprint(to, ")")
}

// View is what a connection lets through, in a form that can be stored and compared.
type View struct {
	Connection string `json:"connection,omitempty"`
	Masks      string `json:"masks,omitempty"`
	// Scope is a hash of its streams and its address, as they are written.
	Scope string `json:"scope,omitempty"`
}

// View is the zero View for a nil connection.
func (c *Connection) View() (view View) {
	if c == nil {
		return view
	}
	for _, rule := range c.Mask {
		view.Masks += fmt.Sprintf("%q=%s ", rule.Key, rule.Value)
	}
	_, scope := c.block.Split("description", "access", "mask", "mask_key")
	sum := sha256.New()
	outline(sum, scope)
	view.Connection, view.Scope = c.Name, fmt.Sprintf("%x", sum.Sum(nil)[:8])
	return view
}

package spec

import (
	"crypto/sha256"
	"fmt"
	"io"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/engine"
)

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

func stageOf(kind, id string, block *setting.Value) Stage {
	_, settings := block.Split("id", "workers")
	stage := Stage{Type: kind, ID: id, Hash: hashOf(settings)}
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

// hashOf is of settings as they are written. Dead letters store it, so it must not change.
func hashOf(settings *setting.Value) string {
	sum := sha256.New()
	writeTree(sum, settings)
	return fmt.Sprintf("%x", sum.Sum(nil)[:8])
}

func writeTree(to io.Writer, value *setting.Value) {
	fmt.Fprintf(to, "(%q", value.Text)
	for _, item := range value.Items {
		writeTree(to, item)
	}
	for _, entry := range value.Entries {
		fmt.Fprintf(to, "%q", entry.Key)
		writeTree(to, entry.Value)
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
	_, scope := c.block.Split("description", "access", "mask", "mask_key", "mask_unrelated")
	view.Connection, view.Scope = c.Name, hashOf(scope)
	return view
}

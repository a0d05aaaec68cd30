package spec

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/engine"
)

// One pipeline may be run with params that send its rows to different places. What belongs to one place, a dead letter
// or a slot, must not be taken for another's.

// destinationOf digests the values that a run has given to where a sink writes. It is "" if it has given none.
func (l *loader) destinationOf(sink *End) string { return l.digest(sink.places()...) }

var placeKeys = []string{connectionKey, "table", "path", "bucket", "prefix", "project", "dataset", "topic"}

// places returns the settings that say where a sink writes.
func (e *End) places() (places []*setting.Value) {
	for _, entry := range cmp.Or(e.block, &setting.Value{}).Entries {
		if role := cmp.Or(e.fields.Member(entry.Key), &setting.Field{}).Role; role == setting.RolePath || role == setting.RoleURL || slices.Contains(placeKeys, entry.Key) {
			places = append(places, &setting.Value{Text: withoutLogin(entry.Value.Text)})
		}
	}
	return places
}

// digest covers the params and the overridden variables that the blocks use.
func (l *loader) digest(blocks ...*setting.Value) string {
	var values []string
	for _, directive := range directivesIn(blocks...) {
		kind, variable, _ := strings.Cut(directive, ":")
		if name, isParam := strings.CutPrefix(directive, "param."); isParam {
			values = append(values, withoutLogin(l.params[name].text))
		} else if value, overridden := l.override(variable); overridden && (kind == "env" || kind == "secret") {
			values = append(values, withoutLogin(value))
		} else if l.FromRegistry && (kind == "env" || kind == "secret") {
			values = append(values, "")
		}
	}
	return digestOf(values)
}

func digestOf(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%q", values)))
}

// noteDestinations gives each feed its lane's, and a template's sources their notes for those.
func (l *loader) noteDestinations(p *Pipeline) {
	served := map[*engine.Reader][]string{}
	for _, lane := range p.Graph.Lanes {
		destination := l.destinationOf(p.Sink(lane))
		for _, feed := range lane.Feeds {
			passage := p.passages[feed]
			if passage.Destination = destination; l.FromRegistry {
				passage.Params = l.digest(p.blocksOf(feed)...)
			}
			if reader := cmp.Or(feed.Log, feed.Reader); l.FromRegistry && destination != "" && !slices.Contains(served[reader], destination) {
				served[reader] = append(served[reader], destination)
				reader.Scope = digestOf(served[reader])
			}
			p.passages[feed] = passage
		}
	}
}

// blocksOf returns a feed's transforms as they are written.
func (p *Pipeline) blocksOf(feed *engine.Feed) (blocks []*setting.Value) {
	for _, step := range feed.Steps {
		block, _ := p.root.Find(step.Path)
		blocks = append(blocks, block)
	}
	return blocks
}

// Unheeded names the params with new values that only the transforms of a stream with a position use. The rows before
// that position are not read again for them.
func (p *Pipeline) Unheeded(changed func(param string) bool) (names []string) {
	for _, lane := range p.Graph.Active() {
		if !lane.Read().Resumes() || slices.ContainsFunc(paramsIn(p.Sink(lane).block), changed) {
			continue
		}
		for _, feed := range lane.Feeds {
			names = append(names, slices.DeleteFunc(paramsIn(p.blocksOf(feed)...), func(name string) bool { return feed.Idle || !changed(name) })...)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

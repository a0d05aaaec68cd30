package spec

import (
	"cmp"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
)

// Box is a source, a sink, or a list of transforms, in a drawing of a pipeline.
type Box struct {
	Kind string `json:"kind"`
	// ID is that of a source or a sink in a list, or of the one whose own transforms these are.
	ID string `json:"id,omitempty"`
	// Path is where a list of transforms is in the config.
	Path  string    `json:"path,omitempty"`
	Lines []BoxLine `json:"lines"`
	// To has the places, among the boxes, of those that its rows go to.
	To []int `json:"to"`
}

// BoxLine is a connector or a transform, with the setting that says most about it.
type BoxLine struct {
	Type   string `json:"type"`
	Detail string `json:"detail,omitempty"`
}

// Drawing has no secret. The transforms of all named streams share one box.
func (p *Pipeline) Drawing() []Box {
	boxes, places, drawn := []Box{}, map[string]int{}, map[string]bool{}
	for _, lane := range p.Graph.Active() {
		for _, feed := range lane.Feeds {
			if feed.Idle {
				continue
			}
			last := -1
			pass := func(key string, box Box, path string, line BoxLine) {
				place, known := places[key]
				if !known {
					box.To = []int{}
					place, places[key], boxes = len(boxes), len(boxes), append(boxes, box)
				}
				if !drawn[path] && (box.Kind == "transforms" || !slices.Contains(boxes[place].Lines, line)) {
					drawn[path], boxes[place].Lines = box.Kind == "transforms", append(boxes[place].Lines, line)
				}
				if last >= 0 && last != place && !slices.Contains(boxes[last].To, place) {
					boxes[last].To = append(boxes[last].To, place)
				}
				last = place
			}
			pass("source "+feed.ID, Box{Kind: "source", ID: feed.ID}, "", p.lineOf(p.Source(feed.Reader).block))
			for _, passed := range feed.Steps {
				s := p.steps[slices.IndexFunc(p.steps, func(s *step) bool { return s.Path == passed.Path })]
				key, owner := parentOf(s.Path), s.owner
				if strings.HasPrefix(key, "/streams/") {
					key, owner = "/streams", "streams"
				}
				pass(key, Box{Kind: "transforms", ID: owner, Path: key}, s.Path, p.lineOf(s.block))
			}
			pass("sink "+lane.SinkID, Box{Kind: "sink", ID: lane.SinkID}, "", p.lineOf(p.Sink(lane).block))
		}
	}
	return boxes
}

func (p *Pipeline) lineOf(block *setting.Value) BoxLine {
	const longest = 80
	text := func(keys ...string) string {
		for _, key := range keys {
			if value := block.Get(key); value != nil {
				value = p.hidden(value)
				words := []string{value.Text}
				for _, item := range value.Items {
					words = append(words, item.Text)
				}
				for _, entry := range value.Entries {
					words = append(words, entry.Key)
				}
				return fault.Cut(strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), ", "), longest)
			}
		}
		return ""
	}
	return BoxLine{cmp.Or(text(connectionKey), text("type")), text("table", "tables", "topic", "topics", "path", "where", "that", "column", "on", "columns")}
}

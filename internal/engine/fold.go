package engine

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/trust"
)

// A sink keeps one position for each name that it knows. Where several sources have a stream of that name,
// their positions are folded into one.

// fold holds them by the ID of their source.
type fold map[string]connector.Position

const foldVersion = 1

// folded is a fold as it is stored.
type folded struct {
	Version int  `json:"folded"`
	Sources fold `json:"sources"`
}

func parseFold(text connector.Position) (fold, error) {
	var stored folded
	if !strings.HasPrefix(string(text), `{"folded":`) {
		return fold{"": text}, nil
	}
	if err := json.Unmarshal([]byte(text), &stored); err != nil || stored.Version > foldVersion {
		return nil, fault.New(fault.StoreNewer, "the sink has a position of a form that this release does not know").Suggest("Use the release that wrote it.")
	}
	return stored.Sources, nil
}

// unfold gives a position whose source has gone from the pipeline to the first stream of its name that has none. So a
// source may be renamed, and one that is really another refuses the position, where starting again would double rows.
func (c *committer) unfold(stored connector.Positions) error {
	c.held, c.stored = connector.Positions{}, map[string]fold{}
	for name, text := range stored {
		sources, err := parseFold(text)
		if err != nil {
			return err
		}
		c.stored[name] = sources
		feeds := slices.DeleteFunc(slices.Clone(c.plan.Feeds), func(feed *Feed) bool { return !feed.Has(feed.Prefix + name) })
		unlikely := func(feed *Feed) int {
			if slices.ContainsFunc(feed.Streams(), func(pattern string) bool { return trust.Matches(pattern, feed.Prefix+name) }) {
				return 0
			}
			return 1
		}
		slices.SortStableFunc(feeds, func(a, b *Feed) int { return unlikely(a) - unlikely(b) })
		for _, feed := range feeds {
			for _, id := range slices.Sorted(maps.Keys(sources)) {
				if sources[feed.ID] == "" && !slices.Contains(c.plan.Sources, id) {
					sources[feed.ID] = sources[id]
					delete(sources, id)
				}
			}
			if sources[feed.ID] != "" {
				c.held[feed.Prefix+name] = sources[feed.ID]
			}
		}
	}
	return nil
}

// fold returns the folds that a commit changes. A target that is refilled no longer has the rows of a source that has gone.
func (c *committer) fold(reached connector.Positions, resync []string) map[string]fold {
	folds := map[string]fold{}
	for stream, position := range reached {
		feed := c.plan.feed(stream)
		name := feed.Plain(stream)
		if folds[name] == nil {
			if folds[name] = (fold{}); !slices.Contains(resync, stream) {
				maps.Copy(folds[name], c.stored[name])
			}
		}
		folds[name][feed.ID] = position
	}
	return folds
}

func (c *committer) texts(folds map[string]fold) connector.Positions {
	texts := connector.Positions{}
	for name, sources := range folds {
		if texts[name] = sources[""]; len(sources) > 1 || texts[name] == "" {
			text, _ := json.Marshal(folded{foldVersion, sources}) // text always marshals
			texts[name] = connector.Position(text)
		}
	}
	return texts
}

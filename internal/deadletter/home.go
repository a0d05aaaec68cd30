package deadletter

import (
	"cmp"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/trust"
	"github.com/penstock-io/penstock/record"
)

// Home returns the lane that follows and replays the letter, and gives it that lane's name for its stream. A letter
// whose sink or stream has left the pipeline is still followed, in case it comes back under its old name, but is not replayed.
func (l *Letter) Home(pipeline *spec.Pipeline) *engine.Lane {
	all := pipeline.Graph.Lanes
	// A pipeline's only sink becomes the first of a list.
	sink := cmp.Or(l.Sink, all[0].SinkID)
	lanes := slices.DeleteFunc(slices.Clone(all), func(lane *engine.Lane) bool { return lane.SinkID != sink })
	if len(lanes) == 0 {
		l.stray = heldBack("List that sink under sinks again, or discard the letter.", "it was for the sink %s, which the pipeline no longer has", sink)
		lanes = all
	}
	plain := l.Stream
	if l.Source != "" && !l.Unprefixed {
		plain = strings.TrimPrefix(plain, l.Source+"/")
	}
	for _, exact := range []bool{true, false} {
		for _, lane := range lanes {
			for _, feed := range lane.Feeds {
				if stream := feed.Prefix + plain; feed.Has(stream) && (feed.ID == l.Source || (!exact && succeeds(lane, feed, l.Source, stream))) {
					l.Stream, l.Source, l.Unprefixed = stream, feed.ID, unprefixed(feed)
					if l.elsewhere = differ(l.Destination, pipeline.Passage(feed).Destination); l.elsewhere {
						l.stray = heldBack("Replay with the params that it was read with.", "it is for a target that other params pick")
					}
					return lane
				}
			}
		}
	}
	l.stray = cmp.Or(l.stray, heldBack("Put that stream back, or discard the letter.", "its stream no longer goes to its sink"))
	return lanes[0]
}

// differ takes a value that a config has gained or lost for an edit, after which letters are replayed as usual.
func differ(then, now string) bool { return then != now && then != "" && now != "" }

// succeeds reports whether a feed may be that of a source which has been given another ID.
func succeeds(lane *engine.Lane, feed *engine.Feed, source, stream string) bool {
	return !slices.Contains(lane.Sources, source) &&
		(len(lane.Sources) == 1 || slices.ContainsFunc(feed.Streams(), func(pattern string) bool { return trust.Matches(pattern, stream) }))
}

func (k *Keeper) feed(stream string) *engine.Feed {
	feed, _ := k.lane.FeedOf(stream)
	return feed
}

func (k *Keeper) stages(stream string) []spec.Stage { return k.pipeline.Passage(k.feed(stream)).Stages }

func (k *Keeper) view(stream string) spec.View { return k.pipeline.Passage(k.feed(stream)).View }

// kin says whether a row with a letter's key can be a version of the letter's row, and whether it surely is. Each parent
// row may have a source or a target of its own, with its own keys.
func (k *Keeper) kin(l *Letter, parent []record.ParentValue, atSink bool) (can, sure bool) {
	own := l.Origin.parent()
	ours, _ := k.lane.SpreadName(own)
	theirs, _ := k.lane.SpreadName(parent)
	return ours == theirs, ours == theirs && (atSink || slices.Equal(own, parent))
}

func unprefixed(feed *engine.Feed) bool { return feed.ID != "" && feed.Prefix == "" }

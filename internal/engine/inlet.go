package engine

import (
	"context"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
)

// inlet is one read into a lane: of a feed, or of the feeds that share a log.
type inlet struct {
	*Reader
	feeds []*Feed
	// named holds the feeds of named streams by the source's names for them, where those matter.
	named map[string]*Feed
	// others holds the source's names for the log's streams that go to other lanes.
	others []string
}

// inlets returns the reads that it takes to get the wanted streams. Only a run reads a shared log.
func (l *Lane) inlets(request connector.ReadRequest) (inlets []*inlet) {
	for _, feed := range l.Feeds {
		left := feed.Name != "" && slices.Contains(request.Skip, feed.Name)
		switch shared := slices.IndexFunc(inlets, func(n *inlet) bool { return n.Reader == feed.Log }); {
		case request.Sync != nil && shared >= 0:
			inlets[shared].feeds = append(inlets[shared].feeds, feed)
		case request.Sync != nil && feed.Log != nil:
			inlets = append(inlets, &inlet{Reader: feed.Log, feeds: []*Feed{feed}})
		case !left && (request.Stream == "" || feed.Has(request.Stream)):
			inlets = append(inlets, &inlet{Reader: feed.Reader, feeds: []*Feed{feed}})
		}
	}
	return inlets
}

// translate returns the request in the source's own names.
func (n *inlet) translate(ctx context.Context, request connector.ReadRequest) (_ connector.ReadRequest, err error) {
	if first := n.feeds[0]; first.Name == "" {
		skip := request.Skip
		request.Stream, request.Skip, request.From = first.Plain(request.Stream), nil, n.inward(request.From)
		for _, stream := range skip {
			if first.Has(stream) {
				request.Skip = append(request.Skip, first.Plain(stream))
			}
		}
		return request, nil
	}
	if request.From != nil {
		if err := n.learnNames(ctx); err != nil {
			return request, err
		}
	}
	skip := request.Skip
	request.Stream, request.Skip, request.From = "", n.others, n.inward(request.From)
	for own, feed := range n.named {
		if slices.Contains(skip, feed.Name) {
			request.Skip = append(request.Skip, own)
		}
	}
	return request, nil
}

func (n *inlet) learnNames(ctx context.Context) error {
	n.nameMembers(ctx)
	n.named = map[string]*Feed{}
	for _, feed := range n.feeds {
		own, err := feed.onlyStream(ctx)
		if err != nil {
			return err
		} else if rival := n.named[own]; rival != nil {
			return feed.Site.Place(fault.New(fault.FieldInvalid, "%s and %s are the same table", rival.Name, feed.Name).At("table").Suggest("Spell it the same way in both."))
		}
		n.named[own] = feed
	}
	for _, member := range n.Members {
		own, err := member.onlyStream(ctx)
		if err != nil {
			return err
		} else if n.named[own] == nil {
			n.others = append(n.others, own)
		}
	}
	return nil
}

// feedOf returns the feed of a stream that the source calls so. It is nil for one of a log that is not this lane's.
func (n *inlet) feedOf(own string) *Feed {
	if n.Members != nil {
		return n.named[own]
	}
	return n.feeds[0]
}

// inward picks the inlet's positions, under the source's names. Nil stays nil.
func (n *inlet) inward(positions connector.Positions) connector.Positions {
	first := n.feeds[0]
	if positions == nil || (first.Name == "" && first.Prefix == "") {
		return positions
	}
	picked := connector.Positions{}
	for own, feed := range n.named {
		if position := positions[feed.Name]; position != "" {
			picked[own] = position
		}
	}
	for stream, position := range positions {
		if first.Name == "" && first.Has(stream) {
			picked[first.Plain(stream)] = position
		}
	}
	return picked
}

func (n *inlet) outward(positions connector.Positions) connector.Positions {
	renamed := make(connector.Positions, len(positions))
	for own, position := range positions {
		if feed := n.feedOf(own); feed != nil {
			renamed[feed.stream(own)] = position
		}
	}
	return renamed
}

// explain is SourceError for whichever feed the error is about.
func (n *inlet) explain(err error) *fault.Error {
	coded := fault.From(err, fault.SourceFailed)
	feed := n.feedOf(coded.Stream)
	if feed == nil {
		shown := n.Error(err)
		shown.Stream = ""
		return shown
	}
	if n.Members != nil && strings.HasPrefix(coded.ConfigPath, "/tables") {
		err = new(*coded).At("table")
	}
	return feed.SourceError(err)
}

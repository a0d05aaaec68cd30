package engine

import (
	"slices"
	"sync"

	"github.com/penstock-io/penstock/fault"
)

// board tells a run's lanes how the named streams have fared. A nil one has nothing to tell.
type board struct {
	mu sync.Mutex
	// verdicts has an entry for each that has ended or caught up, which is nil unless it failed.
	verdicts map[string]*fault.Error
	// news says that there may be a new entry.
	news signal
}

func (b *board) post(change func()) {
	if b == nil {
		return
	}
	b.mu.Lock()
	change()
	b.mu.Unlock()
	b.news.raise()
}

func (b *board) fail(cause *fault.Error) { b.post(func() { b.verdicts[cause.Stream] = cause }) }

// pass lets what depends on the lane's streams go ahead, unless they have failed.
func (b *board) pass(lane *Lane) {
	b.post(func() {
		for _, feed := range lane.Feeds {
			if _, judged := b.verdicts[feed.Name]; !judged {
				b.verdicts[feed.Name] = nil
			}
		}
	})
}

func (b *board) judged(streams []string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return !slices.ContainsFunc(streams, func(stream string) bool {
		_, judged := b.verdicts[stream]
		return !judged
	})
}

// obstacleTo returns the error of the first of the lane's other streams that comes after one that has failed.
func (b *board) obstacleTo(lane *Lane, skipped []string) *fault.Error {
	if b == nil {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, feed := range lane.Feeds {
		for _, earlier := range feed.After {
			if cause := b.verdicts[earlier]; cause != nil && !slices.Contains(skipped, feed.Name) {
				fate := "failed"
				if cause.Code == fault.RunSkipped {
					fate = "was skipped"
				}
				return ofStream(fault.New(fault.RunSkipped, "%s was skipped, because %s %s", feed.Name, earlier, fate), feed.Name)
			}
		}
	}
	return nil
}

// signal wakes one waiter, now or when it next waits. Several raised meanwhile count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

//go:build !wasip1

package plugin

import (
	"iter"
	"os/signal"
	"syscall"

	"github.com/penstock-io/penstock/internal/wire"
)

// requests goes on reading during each, for replies and for the end of stdin, which cancels it.
func (h *host) requests() iter.Seq[wire.Frame] {
	requests := make(chan wire.Frame, 1)
	go func() {
		defer close(requests)
		defer h.cancel()
		for {
			if frame, err := h.conn.Receive(); err != nil {
				return
			} else if frame.Type == wire.Reply {
				h.replies <- frame
			} else {
				requests <- frame
			}
		}
	}()
	return func(yield func(wire.Frame) bool) {
		for request := range requests {
			if !yield(request) {
				return
			}
		}
	}
}

// outliveHost makes a closed stdout an error to clean up after, not a sudden end.
func outliveHost() { signal.Ignore(syscall.SIGPIPE) }

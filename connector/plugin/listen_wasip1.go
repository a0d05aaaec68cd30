package plugin

import (
	"iter"

	"github.com/penstock-io/penstock/internal/wire"
)

// requests reads only between them, since a read holds up every goroutine here. A transform asks the host nothing.
func (h *host) requests() iter.Seq[wire.Frame] {
	return func(yield func(wire.Frame) bool) {
		for {
			if request, err := h.conn.Receive(); err != nil || !yield(request) {
				return
			}
		}
	}
}

func outliveHost() {}

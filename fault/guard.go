package fault

import (
	"log/slog"
	"runtime/debug"
)

// Guard calls f and turns a panic into an Internal error, so that one bad run
// or call does not end a server. Each goroutine that handles input needs it.
func Guard(f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			slog.Error("panic", "stack", string(debug.Stack()))
			err = New(Internal, "internal error: %v", cause)
		}
	}()
	return f()
}

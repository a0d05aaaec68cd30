package deadletter

import (
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/spec"
)

// window counts the refusals among an attempt's latest rows.
type window struct {
	// limit is nil where there is none.
	limit *spec.Window
	rows  int64
	// refused holds the numbers of those that may still be in it, oldest first.
	refused []int64
}

// enter counts a batch, and returns the number of its first row.
func (w *window) enter(rows int) int64 {
	w.rows += int64(rows)
	return w.rows - int64(rows)
}

// refuse counts the row of this number, and fails its stream if that is one too many.
func (w *window) refuse(row int64, l *Letter) error {
	if w.limit == nil {
		return nil
	}
	for len(w.refused) > 0 && row-w.refused[0] >= w.limit.Rows {
		w.refused = w.refused[1:]
	}
	if w.refused = append(w.refused, row); int64(len(w.refused)) <= w.limit.Max {
		return nil
	}
	err := fault.New(fault.DLQFull, "more than %d of the last %d rows were refused; the latest: %s [%s]", w.limit.Max, w.limit.Rows, l.Cause.Message, l.Cause.Code).
		At("dlq", "window", "max").Suggest("Mend the cause, or raise this limit; then run again.")
	err.Stream = l.Stream
	return err
}

package postgres

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/penstock-io/penstock/connector"
)

// reporter tells the server how far its log may be forgotten. It runs beside the reader, which may be held up for any time.
type reporter struct {
	pg *pgconn.PgConn
	// sync is nil for a peek, which reports only that it is alive.
	sync *connector.Sync
	// holders are the streams that hold the slot back, and floor is where it stood at the start.
	holders []string
	floor   pglogrepl.LSN
	// received and lastChange are the reader's. They are reported as written and replayed, for Mark.
	received, lastChange atomic.Uint64
	asked                atomic.Bool

	parsed map[string]parsedPosition
}

type parsedPosition struct {
	text connector.Position
	lsn  pglogrepl.LSN
}

// durable returns the lowest position that the sink has committed.
func (r *reporter) durable() pglogrepl.LSN {
	if provisional(r.sync) {
		return r.floor
	}
	positions, lowest := r.sync.Durable(), pglogrepl.LSN(math.MaxUint64)
	for _, stream := range r.holders {
		if text := positions[stream]; text != r.parsed[stream].text {
			at, _ := parsePosition(text) // it was placed, or made here
			r.parsed[stream] = parsedPosition{text, at.LSN}
		}
		lowest = min(lowest, r.parsed[stream].lsn)
	}
	return max(lowest, r.floor)
}

func (r *reporter) status() pglogrepl.StandbyStatusUpdate {
	if r.sync == nil {
		return pglogrepl.StandbyStatusUpdate{}
	}
	received := pglogrepl.LSN(r.received.Load())
	return pglogrepl.StandbyStatusUpdate{WALWritePosition: received, WALFlushPosition: r.durable(), WALApplyPosition: pglogrepl.LSN(r.lastChange.Load())}
}

// run reports each change of status, at least so often, and once more when ctx ends. The reader notices a broken connection.
func (r *reporter) run(ctx context.Context, interval time.Duration) {
	ticks := time.NewTicker(min(interval, 100*time.Millisecond))
	defer ticks.Stop()
	var sent pglogrepl.StandbyStatusUpdate
	for pinged, last := time.Now(), false; !last; {
		select {
		case <-ticks.C:
		case <-ctx.Done():
			last = true
		}
		status, ping := r.status(), time.Since(pinged) >= interval
		if !r.asked.Swap(false) && !ping && status == sent {
			continue
		}
		if sent, status.ReplyRequested = status, ping; ping {
			pinged = time.Now()
		}
		if pglogrepl.SendStandbyStatusUpdate(ctx, r.pg, status) != nil {
			return
		}
	}
}

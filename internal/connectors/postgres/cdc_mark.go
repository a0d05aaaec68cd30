package postgres

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/penstock-io/penstock/connector"
)

// mark is a place in the log.
type mark struct {
	logID
	LSN pglogrepl.LSN `json:"lsn"`
	// LastChanges holds, for each slot whose reader has come this far, the end of the last transaction that it was sent.
	// An idle reader seldom stores its position, so that need not ever be at LSN.
	LastChanges map[string]pglogrepl.LSN `json:"last_changes"`
}

const readersQuery = `
SELECT s.slot_name, r.write_lsn - '0/0', r.replay_lsn - '0/0'
FROM pg_catalog.pg_replication_slots s JOIN pg_catalog.pg_stat_replication r ON r.pid = s.active_pid
WHERE s.database = pg_catalog.current_database() AND s.slot_name ~ $1 AND r.write_lsn IS NOT NULL`

func (s *source) Mark(ctx context.Context) (connector.Position, error) {
	c, err := reading.connect(ctx, s.address)
	if err != nil {
		return "", err
	}
	defer c.close()
	m, err := c.mark(ctx)
	text, _ := json.Marshal(m) // strings and numbers always marshal
	return connector.Position(text), reading.explain(ctx, "find the end of the log", err)
}

func (c *conn) mark(ctx context.Context) (mark, error) {
	server, err := c.describeServer(ctx)
	if err != nil {
		return mark{}, err
	}
	m := mark{server.logID, server.end, map[string]pglogrepl.LSN{}}
	_, err = await(ctx, time.Second, func() (bool, error) {
		readers, err := c.query(ctx, readersQuery, slotName.String())
		for _, r := range readers {
			if _, known := m.LastChanges[r[0]]; !known && r.lsn(1) >= m.LSN {
				m.LastChanges[r[0]] = r.lsn(2)
			}
		}
		return len(m.LastChanges) >= len(readers), err
	})
	return m, err
}

func (*source) Reached(position, markText connector.Position) bool {
	var m mark
	at, problem := parsePosition(position)
	if problem != nil || json.Unmarshal([]byte(markText), &m) != nil || at.logID != m.logID {
		return false
	}
	last, known := m.LastChanges[at.Slot]
	return at.LSN >= m.LSN || (known && at.LSN >= last)
}

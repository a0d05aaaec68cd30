package postgres

import (
	"cmp"
	"context"
	"encoding/json"
	"strconv"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

const positionVersion = 1

// position says that a table has had every transaction whose commit starts before LSN.
type position struct {
	Version int `json:"cdc"`
	logID
	Table uint32 `json:"table"`
	// Slot also names the publication, and Membership is the table's entry in that. A table that is put back gets another.
	Slot       string        `json:"slot"`
	Membership uint32        `json:"membership"`
	LSN        pglogrepl.LSN `json:"lsn"`
	Shape      shape         `json:"shape"`
	// Stale says what has changed rows behind the log's back since the snapshot.
	Stale string `json:"stale,omitempty"`
}

// logID tells one database's log from all others.
type logID struct {
	System   string `json:"system"`
	Database uint32 `json:"database"`
}

func oidText(oid uint32) string { return strconv.FormatUint(uint64(oid), 10) }

func (p *position) text() connector.Position {
	text, _ := json.Marshal(p) // strings and numbers always marshal
	return connector.Position(text)
}

func parsePosition(text connector.Position) (p position, _ *fault.Error) {
	err := json.Unmarshal([]byte(text), &p)
	switch {
	case p.Version > positionVersion:
		return p, fault.New(fault.StoreNewer, "the position has version %d, and this release knows %d", p.Version, positionVersion).Suggest("Use the release that wrote it.")
	case err != nil || p.Version < 1 || !slotName.MatchString(p.Slot):
		return p, fault.New(fault.SourceReplaced, "the position is not one in a PostgreSQL log: the source or its read mode has changed")
	}
	return p, nil
}

// place gives the table its position, if it has one from which the log can go on.
func (k *capture) place(t *capturedTable) error {
	text := k.From[t.Name]
	if text == "" {
		return nil
	}
	at, problem := parsePosition(text)
	gap := func(cause string) error {
		return fault.New(fault.SourceGap, "changes to %s after %s may be missing: %s", t.Name, at.LSN, cause)
	}
	switch {
	case problem != nil:
		return problem
	case at.logID != k.server.logID:
		return fault.New(fault.SourceReplaced, "the position of %s is in another database's log", t.Name)
	case at.Table != t.ID:
		return fault.New(fault.SourceReplaced, "%s is not the table that was copied, but another by its name", t.Name)
	case at.LSN > k.server.end:
		return fault.New(fault.SourceReplaced, "the position of %s is past the end of the log: the database has been put back to an earlier time", t.Name)
	case at.Slot != k.slot.name || !k.slot.exists:
		return gap("the slot " + at.Slot + " is gone")
	case k.slot.lost:
		return gap("the server has invalidated the slot " + at.Slot + ", as it does past max_slot_wal_keep_size")
	case at.LSN < k.slot.confirmed:
		return gap("the slot " + at.Slot + " is already at " + k.slot.confirmed.String() + ", so it was made anew or read by another")
	case at.Membership != t.Membership:
		return gap("the table has not been in the publication " + at.Slot + " all along")
	}
	t.at, t.placed = at, true
	return nil
}

func (*source) Compare(a, b connector.Position) (order int, related bool) {
	first, wrong := parsePosition(a)
	second, alsoWrong := parsePosition(b)
	return cmp.Compare(first.LSN, second.LSN), wrong == nil && alsoWrong == nil &&
		first.logID == second.logID && first.Table == second.Table && first.Slot == second.Slot && first.Membership == second.Membership
}

func (*source) Had(position connector.Position) func(record.Change) bool {
	at, _ := parsePosition(position) // a wrong one has had nothing
	return func(change record.Change) bool {
		commit, err := pglogrepl.ParseLSN(change.Position)
		return err == nil && commit < at.LSN
	}
}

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

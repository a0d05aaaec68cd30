package postgres

import (
	"cmp"
	"encoding/json"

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

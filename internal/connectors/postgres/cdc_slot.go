package postgres

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
)

// slot is a pipeline's replication slot, and the publication of the same name.
type slot struct {
	// name is "" until one has been chosen.
	name         string
	exists, lost bool
	confirmed    pglogrepl.LSN
	// reader is the process that holds it, or 0.
	reader int
	// retained is how much log the server keeps for it, in words.
	retained string
	// published says that the publication exists, and whole that it has every kind of change.
	published, whole bool
}

// slotName is all that a stored name is trusted to be, since it goes into commands as it is.
var slotName = regexp.MustCompile(`^penstock_[a-z0-9]{16}$`)

func newSlotName() string { return "penstock_" + strings.ToLower(rand.Text()[:16]) }

// publishesAll is a condition on pg_publication u.
const publishesAll = `u.pubinsert AND u.pubupdate AND u.pubdelete AND u.pubtruncate AND u.pubviaroot`

const slotQuery = `
SELECT s.slot_name IS NOT NULL, s.wal_status = 'lost' OR s.restart_lsn IS NULL, s.confirmed_flush_lsn - '0/0', s.active_pid,
	pg_catalog.pg_size_pretty(coalesce(pg_catalog.pg_current_wal_lsn() - s.restart_lsn, 0)), u.oid IS NOT NULL, ` + publishesAll + `
FROM (SELECT) one LEFT JOIN pg_catalog.pg_replication_slots s ON s.slot_name = $1 AND s.database = pg_catalog.current_database()
	LEFT JOIN pg_catalog.pg_publication u ON u.pubname = $1`

func (s *slot) look(ctx context.Context, c *conn) error {
	r, err := c.row(ctx, slotQuery, s.name)
	if err == nil {
		*s = slot{s.name, r.bool(0), r.bool(0) && r.bool(1), r.lsn(2), r.int(3), r[4], r.bool(5), r.bool(6)}
	}
	return err
}

// noteKey has the database in it because a slot's name is taken in the whole cluster.
func (k *capture) noteKey() string {
	return fmt.Sprintf("postgres"+connector.LodgingMark+"v1/%s/%d", k.server.System, k.server.Database)
}

// findSlot prefers the name in a position, which outlives a lost store.
func (k *capture) findSlot(ctx context.Context) (err error) {
	if k.server, err = k.conn.describeServer(ctx); err != nil {
		return err
	}
	if k.server.standby || k.server.version < oldestCapturable {
		return k.server.checkLevel().Problem
	}
	var latest pglogrepl.LSN
	for _, stream := range slices.Sorted(maps.Keys(k.From)) {
		if at, problem := parsePosition(k.From[stream]); problem == nil && at.logID == k.server.logID && at.LSN > latest {
			k.slot.name, latest = at.Slot, at.LSN
		}
	}
	if k.slot.name == "" && k.Sync != nil {
		note, err := k.Sync.Notes.Get(ctx, k.noteKey())
		if err != nil {
			return fault.From(err, fault.StoreFailed)
		}
		k.slot.name = slotName.FindString(note)
	}
	return nil
}

// claimSlot ends whoever still holds the slot. The run has the pipeline to itself, so that is a leftover, or a peek.
func (k *capture) claimSlot(ctx context.Context) error {
	free, err := await(ctx, 10*time.Second, func() (bool, error) {
		if err := k.slot.look(ctx, k.conn); err != nil || k.slot.reader == 0 || k.Sync == nil {
			return true, err
		}
		_, err := k.conn.query(ctx, `SELECT pg_catalog.pg_terminate_backend($1)`, strconv.Itoa(k.slot.reader))
		return false, err
	})
	if err == nil && k.slot.reader != 0 && k.Sync == nil && k.Preview {
		// The reader moves the slot past the positions as they were a moment ago, which is no gap.
		k.slot.confirmed = 0
		return nil
	}
	if (err == nil && (!free || k.slot.reader != 0)) || serverError(err, statePrivilege) != nil {
		return fault.New(fault.SourceBusy, "the slot %s is being read by the server's process %d", k.slot.name, k.slot.reader).
			Suggest("If no run of this pipeline is under way, run: SELECT pg_terminate_backend(%d);", k.slot.reader)
	}
	return err
}

const membersQuery = `
SELECT r.prrelid, r.prrelid::pg_catalog.regclass, r.oid FROM pg_catalog.pg_publication_rel r JOIN pg_catalog.pg_publication u ON u.oid = r.prpubid WHERE u.pubname = $1`

// publish makes the publication hold the wanted tables, and no other that is not selected. Its name is saved first.
func (k *capture) publish(ctx context.Context) error {
	if k.slot.name == "" {
		k.slot.name = newSlotName()
	}
	if err := k.Sync.Notes.Put(ctx, k.noteKey(), k.slot.name); err != nil {
		return fault.From(err, fault.StoreFailed)
	}
	members, err := k.conn.query(ctx, membersQuery, k.slot.name)
	if err != nil {
		return err
	}
	var statements []string
	if !k.slot.whole {
		members, statements = nil, []string{"DROP PUBLICATION IF EXISTS " + k.slot.name, "CREATE PUBLICATION " + k.slot.name + " WITH (publish_via_partition_root = true)"}
	}
	for _, member := range members {
		if slices.ContainsFunc(k.selected, func(t *capturedTable) bool { return t.oid == member[0] }) {
			continue
		}
		if k.overpublished = provisional(k.Sync); !k.overpublished {
			statements = append(statements, "ALTER PUBLICATION "+k.slot.name+" DROP TABLE ONLY "+member[1])
		}
	}
	for _, t := range k.wanted {
		if t.Membership == 0 {
			statements = append(statements, "ALTER PUBLICATION "+k.slot.name+" ADD TABLE ONLY "+t.name.sql())
		}
	}
	if len(statements) == 0 {
		return nil
	}
	if err := k.conn.begin(ctx, "READ WRITE"); err != nil {
		return err
	}
	if err := k.conn.exec(ctx, append(statements, "COMMIT")...); err != nil {
		return reading.explain(ctx, "publish the tables", err)
	}
	return k.learnMemberships(ctx)
}

func (k *capture) learnMemberships(ctx context.Context) error {
	rows, err := k.conn.query(ctx, membersQuery, k.slot.name)
	memberships := map[uint32]uint32{}
	for _, r := range rows {
		memberships[r.oid(0)] = r.oid(2)
	}
	for _, t := range k.wanted {
		if t.Membership == 0 {
			t.Membership = memberships[t.ID]
		}
	}
	return err
}

// needsNewSlot reports whether the slot is to be made afresh. One that nobody needs gives way if there is no room beside it.
func (k *capture) needsNewSlot() bool {
	needed := provisional(k.Sync) || slices.ContainsFunc(k.selected, func(t *capturedTable) bool { return t.placed })
	return !k.slot.exists || k.slot.lost || (k.server.freeSlots <= 0 && !needed)
}

// removal is the SQL that removes what the pipeline has made.
func (s *slot) removal() string {
	sql := "DROP PUBLICATION IF EXISTS " + s.name + ";"
	if s.exists {
		sql = "SELECT pg_drop_replication_slot('" + s.name + "'); " + sql
	}
	return sql
}

// warnOfSlot says what a run leaves in the source, however it ends.
func (k *capture) warnOfSlot(ctx context.Context) {
	if k.Sync == nil || k.slot.name == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewell)
	defer cancel()
	if !k.conn.pg.IsClosed() && k.conn.pg.TxStatus() != 'I' {
		_ = k.conn.script(ctx, "ROLLBACK") // the look then fails too
	}
	amount := "the WAL that is written from now on"
	if k.slot.look(ctx, k.conn) == nil {
		amount = k.slot.retained + " of WAL now, and all that is written until the next run"
	}
	if k.slot.exists || k.slot.published {
		k.out.Warn(fault.New(fault.SourceSlot, "the replication slot and the publication %s stay in the source", k.slot.name).
			Suggest("The slot retains %s. It holds the changes that are still to come. Only if the pipeline will not run again, call deploy with pipeline and remove, or in SQL remove them: %s", amount, k.slot.removal()))
	}
}

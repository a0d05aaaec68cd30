package postgres

import (
	"context"

	"github.com/penstock-io/penstock/connector"
)

// withSlot calls use with the slot that the notes name in this database, as it is now, if they name one.
func (s *source) withSlot(ctx context.Context, notes connector.Notes, use func(*capture) error) error {
	c, err := reading.connect(ctx, s.address)
	if err != nil {
		return err
	}
	defer c.close()
	k := &capture{source: s, conn: c, ReadRequest: connector.ReadRequest{Sync: &connector.Sync{Notes: notes}}}
	if err = k.findSlot(ctx); err == nil && k.slot.name != "" {
		if err = k.slot.look(ctx, c); err == nil {
			err = use(k)
		}
	}
	return reading.explain(ctx, "use the replication slot", err)
}

func (s *source) Lodging(ctx context.Context, notes connector.Notes) (lodging *connector.Lodging, err error) {
	err = s.withSlot(ctx, notes, func(k *capture) error {
		sizes, err := k.conn.row(ctx, `SELECT max(pg_catalog.pg_current_wal_lsn() - restart_lsn), max(pg_catalog.pg_current_wal_lsn() - confirmed_flush_lsn)
			FROM pg_catalog.pg_replication_slots WHERE slot_name = $1`, k.slot.name)
		if err == nil {
			lodging = &connector.Lodging{Name: k.slot.name, What: "the replication slot and the publication " + k.slot.name,
				Gone: !k.slot.exists && !k.slot.published, Retained: int64(sizes.int(0)), Behind: int64(sizes.int(1))}
		}
		return err
	})
	return lodging, err
}

func (s *source) Vacate(ctx context.Context, notes connector.Notes) error {
	return s.withSlot(ctx, notes, func(k *capture) error {
		if err := k.claimSlot(ctx); err != nil {
			return err
		}
		if k.slot.exists {
			if _, err := k.conn.query(ctx, `SELECT pg_catalog.pg_drop_replication_slot($1)`, k.slot.name); err != nil {
				return err
			}
		}
		if err := k.conn.begin(ctx, "READ WRITE"); err != nil {
			return err
		}
		if err := k.conn.exec(ctx, "DROP PUBLICATION IF EXISTS "+k.slot.name, "COMMIT"); err != nil {
			return err
		}
		return notes.Put(ctx, k.noteKey(), "")
	})
}

package postgres

import (
	"context"
	"slices"

	"github.com/jackc/pglogrepl"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// capture is a read of snapshots and changes, for as long as the tables' definitions stay the same.
type capture struct {
	*source
	connector.ReadRequest
	conn   *conn
	out    connector.Output
	server server
	slot   slot
	// selected has every table that the settings choose, and wanted those that are read.
	selected, wanted []*capturedTable
	// leading says that a snapshot comes next, so the log is neither read nor acknowledged past it.
	leading bool
	// overpublished says that a table which is not selected was left in the publication, while the run is provisional.
	overpublished bool
}

func provisional(sync *connector.Sync) bool {
	return sync != nil && sync.Provisional != nil && sync.Provisional()
}

func (s *source) readChanges(ctx context.Context, c *conn, request connector.ReadRequest, out connector.Output) error {
	var k *capture
	err := sqltable.Capture(request, func(request connector.ReadRequest) error {
		clear(c.types)
		k = &capture{source: s, ReadRequest: request, conn: c, out: out}
		return k.run(ctx)
	})
	k.warnOfSlot(ctx)
	return reading.explain(ctx, "read the changes", err)
}

func (k *capture) run(ctx context.Context) (err error) {
	if k.From != nil {
		if err := k.findSlot(ctx); err != nil {
			return err
		}
	}
	if err := k.choose(ctx); err != nil || len(k.wanted) == 0 {
		return err
	}
	if k.From == nil {
		return k.snapshot(ctx, k.wanted, export{})
	}
	if err := k.admit(ctx); err != nil {
		return err
	}
	end, err := k.conn.logEnd(ctx, k.Sync != nil)
	if err != nil {
		return err
	}
	fresh := slices.DeleteFunc(slices.Clone(k.wanted), func(t *capturedTable) bool { return t.placed })
	if k.Sync == nil {
		return k.peek(ctx, fresh, end)
	}
	if err := k.publish(ctx); err != nil {
		return err
	}
	if len(fresh) > 0 {
		// The other tables catch up to the same moment.
		if end, err = k.start(ctx, fresh); err != nil {
			return err
		}
	}
	return k.stream(ctx, end)
}

// peek sends what a run would, and creates and acknowledges nothing.
func (k *capture) peek(ctx context.Context, fresh []*capturedTable, end pglogrepl.LSN) error {
	if err := k.snapshot(ctx, fresh, export{lsn: end}); err != nil {
		return err
	}
	if k.wanted = slices.DeleteFunc(k.wanted, func(t *capturedTable) bool { return !t.placed }); len(k.wanted) == 0 {
		return nil
	}
	if k.slot.reader == 0 {
		return k.stream(ctx, end)
	}
	f := k.newFollower()
	for _, t := range k.wanted {
		if err := f.Announce(f.feeds[t.ID].Feed, t.schema); err != nil {
			return err
		}
	}
	if err := f.EmitAll(); err != nil {
		return err
	}
	return fault.New(fault.SourceBusy, "a run is reading the log, so the columns of %s were rehearsed but none of its changes", k.wanted[0].Name).Suggest("Nothing, if the pipeline is running.")
}

func (k *capture) choose(ctx context.Context) (err error) {
	var catalog *sqltable.Catalog
	if k.selected, catalog, err = k.capturedTables(ctx, k.conn, k.slot.name, k.Skip...); err != nil {
		return err
	}
	wanted, err := catalog.Resolve(k.Stream, k.Skip...)
	k.wanted = slices.DeleteFunc(slices.Clone(k.selected), func(t *capturedTable) bool { return !slices.Contains(wanted, t.place) })
	return err
}

// admit refuses whatever would go wrong, before anything is created.
func (k *capture) admit(ctx context.Context) error {
	if err := overlap(k.selected); err != nil {
		return err
	}
	if err := k.claimSlot(ctx); err != nil {
		return err
	}
	for _, t := range k.selected {
		// A skipped stream holds the slot back, unless its position is of no more use.
		if err := k.place(t); err != nil && slices.Contains(k.wanted, t) {
			return sqltable.OfStream(t.Name, err)
		}
	}
	if check := k.server.checkLevel(); check.Failed() {
		return check.Problem
	}
	for _, t := range k.wanted {
		if err := k.admitTable(t); err != nil {
			return sqltable.OfStream(t.Name, err)
		}
	}
	for _, check := range k.checkServer(ctx) {
		if check.Failed() {
			return check.Problem
		}
	}
	return nil
}

func (k *capture) admitTable(t *capturedTable) (err error) {
	if problem := t.uncapturable(k.server); problem != nil {
		return problem
	}
	if t.needs, err = sqltable.NeedsOf(k.ReadRequest, &t.Object, t.schema); err != nil {
		return err
	}
	if problem := t.unmet(t.needs); problem != nil {
		return problem
	}
	if t.loose(t.needs.Key) {
		k.warn(t, sqltable.LooseKey(t.Name, t.needs.Key))
	}
	if warning := t.leftOut(); warning != nil {
		k.warn(t, warning)
	}
	return nil
}

func (k *capture) warn(t *capturedTable, warning *fault.Error) {
	warning.Stream = t.Name
	k.out.Warn(warning)
}

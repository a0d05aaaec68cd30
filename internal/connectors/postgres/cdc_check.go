package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// Values of server_version_num. publish_via_partition_root came with the first.
// From the second on, a published table whose replica identity has a generated column takes no UPDATE.
const (
	oldestCapturable    = 130000
	strictWithGenerated = 180000
)

const thenRestart = "Have a superuser run: ALTER SYSTEM SET %s = %v; then restart the server."

func (s *server) checkLevel() connector.Check {
	check := connector.Check{Name: "wal_level", Passed: "wal_level is logical"}
	switch {
	case s.version < oldestCapturable:
		check.Problem = fault.New(fault.SourceUnprepared, "changes can be read from PostgreSQL 13 and later").Suggest("Set read to incremental.")
	case s.standby:
		check.Problem = fault.New(fault.SourceUnprepared, "the server is a standby, where no publication can be made").Suggest("Connect to the primary.")
	case s.level != "logical":
		check.Problem = fault.New(fault.SourceUnprepared, "wal_level is %s, so the log does not tell which rows change", s.level).Suggest(thenRestart, "wal_level", "logical")
	}
	return check
}

// checkServer tests that the slot and the publication can be made and read.
func (k *capture) checkServer(ctx context.Context) []connector.Check {
	s := &k.server
	login := connector.Check{Name: "replication", Passed: "the user may read the log"}
	pg, err := k.connectToLog(ctx)
	if err == nil {
		_ = pg.Close(ctx) // it has done its job
	} else {
		login.Problem = fault.From(reading.explain(ctx, "connect to the log", err), fault.SourceFailed)
	}
	slots := connector.Check{Name: "replication slots", Passed: fmt.Sprintf("%d of %d are free", s.freeSlots, s.slots)}
	// A snapshot takes a slot for a moment, unless the pipeline's own is made anew for it.
	snapshots := slices.ContainsFunc(k.wanted, func(t *capturedTable) bool { return !t.placed })
	if snapshots && s.freeSlots <= 0 && (!k.slot.exists || !k.needsNewSlot()) {
		slots.Problem = fault.New(fault.SourceUnprepared, "a snapshot takes a replication slot, and all %d are in use", s.slots).
			Suggest(thenRestart+" Or drop one that is not needed: SELECT slot_name, active FROM pg_replication_slots; lists them.", "max_replication_slots", s.slots+10)
	}
	publish := connector.Check{Name: "publication", Passed: "the user may publish tables"}
	if !k.slot.whole && !s.mayPublish {
		publish.Problem = fault.New(fault.SourceDenied, "the user may not create a publication in this database").
			Suggest("As its owner, run: GRANT CREATE ON DATABASE %s TO %s;", s.database, s.user)
	}
	return []connector.Check{login, slots, publish}
}

// explainLogin says how to mend a refusal that only a connection to the log gets.
func (s *server) explainLogin(err error) *fault.Error {
	if serverError(err, statePrivilege) != nil {
		return fault.New(fault.SourceDenied, "the user lacks REPLICATION, which it takes to read the log").Suggest("Have a superuser run: ALTER ROLE %s REPLICATION;", s.user)
	}
	if refusal := serverError(err, stateTooMany); refusal != nil {
		return fault.New(fault.SourceBusy, "the server takes no more readers of its log: %s", words(refusal)).Suggest(thenRestart, "max_wal_senders", s.senders+10)
	}
	return nil
}

// overlap refuses a partition beside its table, under whose name alone the log would give its changes.
func overlap(tables []*capturedTable) *fault.Error {
	chosen := map[*relation]bool{}
	for _, t := range tables {
		chosen[t.relation] = true
	}
	for _, t := range tables {
		if i := slices.IndexFunc(t.family()[1:], func(r *relation) bool { return chosen[r] }); i >= 0 && t.kind == kindPartitioned {
			return fault.New(fault.FieldInvalid, "the changes of %s cannot be read both by themselves and as part of %s", t.family()[1+i].Name, t.Name).
				At("tables").Suggest("Keep one of them.")
		}
	}
	return nil
}

// uncapturable says why the table's changes cannot be read, or why publishing it would make its own updates fail.
func (t *capturedTable) uncapturable(s server) *fault.Error {
	refuse := func(cause string) *fault.Error {
		return fault.New(fault.SourceUnprepared, "the changes of %s cannot be read: %s", t.Name, cause)
	}
	switch {
	case t.Derived:
		return refuse("it is not an ordinary table").Suggest("Read the tables behind it, or set read to full or incremental.")
	case t.inherited():
		return refuse("other tables inherit from it, and the log has their changes under their own names").Suggest("Read those tables, or set read to full or incremental.")
	case t.problem() != nil:
		return t.problem()
	case t.filtered:
		return fault.New(fault.SourceDenied, "row-level security applies to %s, but not to the log, which has every row's changes", t.Name).
			Suggest("To read every row, have a superuser run: ALTER ROLE %s BYPASSRLS;", t.user)
	case t.kind == kindPartitioned && (len(t.PrimaryKey) == 0 || t.DeferrableKey):
		return refuse("it has no primary key that a new partition could use as its replica identity, so once it is published, updates of such a partition would fail").
			Suggest("As its owner, run, with the key's columns: ALTER TABLE %s ADD PRIMARY KEY (…); or read the partitions by their own names.", t.SQLName)
	}
	if sql := t.mend("SET LOGGED", func(part storage) bool { return !part.Logged }); sql != "" {
		return refuse("its rows are unlogged or on another server").Suggest("As its owner, run: %s", sql)
	}
	if sql := t.mend("REPLICA IDENTITY FULL", func(part storage) bool { return !part.Full && len(part.Identity) == 0 }); sql != "" {
		return refuse("it has no replica identity, so once it is published, its own updates and deletes would fail").
			Suggest("Give it a primary key that is not deferrable, with REPLICA IDENTITY DEFAULT, or, as its owner, run: %s", sql)
	}
	if s.version >= strictWithGenerated && slices.ContainsFunc(t.parts, storage.identifiedByGenerated) {
		return refuse("its replica identity has a generated column, so once it is published, its own updates and deletes would fail").
			Suggest("As its owner, run, with a unique index on other columns: ALTER TABLE %s REPLICA IDENTITY USING INDEX …;", t.SQLName)
	}
	if t.Membership == 0 && !t.Owned {
		return fault.New(fault.SourceDenied, "%s can be published only by its owner", t.Name).Suggest("Have a superuser run: GRANT %s TO %s;", t.Owner, t.user)
	}
	return nil
}

func (s storage) identifies(column string) bool { return s.Full || slices.Contains(s.Identity, column) }

func (s storage) identifiedByGenerated() bool {
	return slices.ContainsFunc(s.Columns, func(a attribute) bool { return a.Generated && s.identifies(a.Name) })
}

// mend returns an ALTER TABLE for each part that is lacking, or "".
func (t *capturedTable) mend(action string, lacking func(storage) bool) string {
	parts := slices.DeleteFunc(slices.Clone(t.parts), func(part storage) bool { return !lacking(part) })
	return sqltable.List(parts, " ", func(part storage) string { return "ALTER TABLE " + part.SQLName + " " + action + ";" })
}

// unmet says which need of the pipeline the log would not meet.
func (t *capturedTable) unmet(needs connector.Needs) *fault.Error {
	if t.loose(needs.Key) && t.uniqueBy(needs.Key, true) {
		return fault.New(fault.SourceUnprepared, "the constraint that makes %s unique in %s is deferrable, so two rows may share that key for a moment, and one would replace the other in the copy",
			sqltable.List(needs.Key, ", ", fault.Quote), t.Name).Suggest("Make the constraint NOT DEFERRABLE, or set key on the sink to other columns.")
	}
	for _, column := range needs.Key {
		if sql := t.mend("REPLICA IDENTITY FULL", func(part storage) bool { return !part.identifies(column) }); sql != "" {
			return fault.New(fault.SourceUnprepared, "the sink's key needs the column %s of %s, whose old value the log leaves out of updates and deletes", fault.Quote(column), t.Name).
				InField(column).Suggest("As its owner, run: %s", sql)
		}
	}
	for i, column := range t.logged() {
		if !slices.Contains(needs.Whole, column.Name) || !column.Varying || t.types[i].short() {
			continue
		}
		if sql := t.mend("REPLICA IDENTITY FULL", func(part storage) bool { return part.Toasted && !part.identifies(column.Name) }); sql != "" {
			return fault.New(fault.SourceUnprepared, "the pipeline needs the column %s of %s in every update, and the log would leave it out if it were long and unchanged", fault.Quote(column.Name), t.Name).
				InField(column.Name).Suggest("As its owner, run: %s", sql)
		}
	}
	return nil
}

// short reports whether no value is larger than the 24 bytes up to which the server never moves one out of its row.
func (t *columnType) short() bool {
	if t.modifier == noModifier {
		return false
	}
	precision, _ := t.digits()
	return (t.oid == pgtype.NumericOID && precision <= 28) || ((t.oid == pgtype.VarcharOID || t.oid == pgtype.BPCharOID) && t.modifier-modifierBase <= 5)
}

// leftOut warns of generated columns, if there are any.
func (t *capturedTable) leftOut() *fault.Error {
	var names []string
	for _, column := range t.Columns {
		if column.Generated {
			names = append(names, fault.Quote(column.Name))
		}
	}
	if len(names) == 0 {
		return nil
	}
	warning := fault.New(fault.DataSkipped, "the log lacks generated columns, so these are left out of %s: %s", t.Name, strings.Join(names, ", ")).
		Suggest("Compute them with a set transform, or as generated columns of the sink's table.")
	warning.Severity = fault.SeverityWarning
	return warning
}

const ownSlotsQuery = `
SELECT slot_name FROM pg_catalog.pg_replication_slots WHERE database = pg_catalog.current_database() AND slot_name ~ $1 ORDER BY 1`

// checkCapture makes a first run's checks. It knows neither the pipeline's slot nor what its transforms need.
func (s *source) checkCapture(ctx context.Context, c *conn) (checks []connector.Check, err error) {
	k := &capture{source: s, conn: c}
	if k.server, err = c.describeServer(ctx); err != nil {
		return nil, err
	}
	if checks = append(checks, k.server.checkLevel()); k.server.standby || k.server.version < oldestCapturable {
		return checks, nil
	}
	if err := k.choose(ctx); err != nil {
		return checks, err
	}
	slots, err := c.query(ctx, ownSlotsQuery, slotName.String())
	if err != nil {
		return checks, err
	}
	for _, r := range slots {
		// It may be this pipeline's, which then needs no other.
		k.slot.name = r[0]
		if err := k.slot.look(ctx, c); err != nil {
			return checks, err
		}
		checks = append(checks, k.slot.check())
	}
	checks = append(checks, k.checkServer(ctx)...)
	if problem := overlap(k.selected); problem != nil {
		checks = append(checks, connector.Check{Name: "changes", Problem: problem})
	}
	for _, t := range k.wanted {
		check := connector.Check{Name: "changes " + t.Name, Passed: "the log tells its changes", Problem: t.uncapturable(k.server)}
		if check.Problem == nil {
			check.Problem = t.unmet(connector.Needs{Key: t.schema.Key})
		}
		if check.Problem == nil {
			check.Problem = t.leftOut()
		}
		checks = append(checks, check)
	}
	return checks, nil
}

func (s *slot) check() connector.Check {
	check := connector.Check{Name: "slot " + s.name, Passed: "it retains " + s.retained + " of WAL"}
	if s.lost {
		check.Problem = fault.New(fault.SourceGap, "the server has invalidated the slot %s", s.name).Suggest("Resync the pipeline that it belongs to, or remove it: %s", s.removal())
		check.Problem.Severity = fault.SeverityWarning
	}
	return check
}

package postgres

import (
	"context"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

func (d sinkDatabase) Check(ctx context.Context, run sqltable.Run, tables []string) []connector.Check {
	c, checks := checkConnection(ctx, d.address, writing)
	if c == nil {
		return checks
	}
	defer c.close()
	named := map[string]bool{}
	// What several tables need of their schema or database is told once.
	add := func(found ...connector.Check) {
		for _, check := range found {
			if !named[check.Name] {
				named[check.Name], checks = true, append(checks, check)
			}
		}
	}
	r, err := d.newRehearsal(ctx, c, run)
	if err != nil {
		return append(checks, connector.Check{Name: "writable", Problem: fault.From(err, fault.SinkFailed)})
	}
	if add(r.rights.writable()); run.Keyed() {
		add(r.rights.temporary())
	}
	add(r.ledgerRights(ctx)...)
	add(run.CheckLedger(ctx, r)...)
	if len(tables) == 0 {
		add(r.checkSchema(ctx, parseTableName(d.TableFor(run.Table, "stream", false)).schema)...)
	}
	for _, name := range tables {
		if err := r.checkTable(ctx, name, add); err != nil {
			checks = append(checks, connector.Check{Name: "table " + name, Problem: fault.From(err, fault.SinkFailed)})
		}
	}
	return checks
}

// ledgerRights tests what it takes to make or to use the table of positions.
func (r *rehearsal) ledgerRights(ctx context.Context) (checks []connector.Check) {
	if !r.run.Read.Resumes() {
		return nil
	}
	err := r.look(ctx, "look for the table "+sqltable.LedgerName, func() error {
		name, exists, err := r.ledgerName(ctx)
		if err != nil || name.schema == "" {
			return err
		}
		if checks, err = r.rights.schema(ctx, name.schema, !exists); err != nil || !exists {
			return err
		}
		may, err := r.rights.on(ctx, &target{tableName: name, title: name.table})
		if err == nil {
			checks = append(checks, may.to("SELECT"), may.to("INSERT"), may.to("UPDATE"))
		}
		return err
	})
	if err != nil {
		return []connector.Check{{Name: "positions", Problem: fault.From(err, fault.SinkFailed)}}
	}
	return checks
}

// checkSchema is for a run whose tables are not known, and so may all exist.
func (r *rehearsal) checkSchema(ctx context.Context, schema string) (checks []connector.Check) {
	err := r.look(ctx, "look at the schema", func() error {
		found, err := r.row(ctx, `SELECT coalesce(nullif($1, ''), pg_catalog.current_schema())`, schema)
		if err == nil && found[0] != "" {
			checks, err = r.rights.schema(ctx, found[0], r.run.Write != connector.Delete)
		}
		return err
	})
	if err != nil {
		return []connector.Check{{Name: "schema", Problem: fault.From(err, fault.SinkFailed)}}
	}
	for i, check := range checks {
		if check.Problem != nil {
			checks[i] = sqltable.Advice(check.Name, check.Problem)
		}
	}
	return checks
}

func (r *rehearsal) checkTable(ctx context.Context, name string, add func(...connector.Check)) error {
	table, err := r.Find(ctx, name)
	if err != nil {
		return err
	}
	t := r.targetOf(table)
	return r.look(ctx, "look at the table "+name, func() error {
		ofSchema, err := r.rights.schema(ctx, t.schema, !table.Exists && r.run.Write != connector.Delete)
		if add(ofSchema...); err != nil {
			return err
		}
		if !table.Exists {
			add(r.run.CheckTable(r, table, false, nil)...)
			return nil
		}
		may, err := r.rights.on(ctx, t)
		if err != nil {
			return err
		}
		if firstProblem(ofSchema...) == nil {
			ofTable, err := r.checkContents(ctx, table, may)
			if add(ofTable...); err != nil {
				return err
			}
		}
		add(r.checkRights(table, may)...)
		return nil
	})
}

func (r *rehearsal) checkContents(ctx context.Context, table *sqltable.Table, may *tableRights) ([]connector.Check, error) {
	t, hasRows := may.target, false
	if err := r.describe(ctx, t); err != nil {
		return nil, err
	}
	rules, err := r.rulesOf(ctx, t)
	if err == nil && r.run.Write == "" && may.held["SELECT"] {
		hasRows, err = r.session.HasRows(ctx, table)
	}
	if err != nil {
		return nil, err
	}
	return r.run.CheckTable(r, t.fill(table), hasRows, func(key []string) bool {
		return slices.ContainsFunc(rules.unique, func(u uniqueRule) bool {
			return u.plain && len(u.columns) == len(key) &&
				!slices.ContainsFunc(t.columns, func(c tableColumn) bool { return slices.Contains(key, c.Name) != slices.Contains(u.columns, c.number) })
		})
	}), nil
}

func (r *rehearsal) checkRights(table *sqltable.Table, may *tableRights) (checks []connector.Check) {
	mode := r.run.Write
	switch mode {
	case "":
		checks = append(checks, may.to("SELECT"))
	case connector.Overwrite:
		checks = append(checks, may.to("SELECT"), may.to("DELETE"))
	default:
	}
	checks = append(checks, may.toLoad(mode, r.run.Keyed() || r.waits(may.target))...)
	if r.run.Read == connector.CDC && mode == connector.Upsert && r.run.Deletes != sqltable.Soft {
		checks = append(checks, may.to("DELETE"))
	}
	if mode == connector.Delete {
		return checks
	}
	for _, s := range may.serials {
		check := may.toFill(s)
		checks = append(checks, sqltable.Advice(check.Name, check.Problem))
	}
	switch alter := may.toAlter(); {
	case r.run.WillRename(r, table) || (r.run.OnDrift == sqltable.Evolve && may.owner):
		checks = append(checks, alter)
	case r.run.OnDrift == sqltable.Evolve:
		checks = append(checks, sqltable.Advice(alter.Name, alter.Problem))
	}
	return checks
}

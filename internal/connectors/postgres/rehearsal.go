package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// rehearsal is a session in a read-only transaction. It gets its DDL from the
// real session's code, and makes the changes only in its picture of each table.
type rehearsal struct {
	*session
	rights *rights
	drafts map[*target]*draft
}

func (d sinkDatabase) Rehearse(ctx context.Context, run sqltable.Run) (sqltable.Rehearsal, error) {
	c, err := writing.connect(ctx, d.address)
	if err != nil {
		return nil, err
	}
	r, err := d.newRehearsal(ctx, c, run)
	if err == nil {
		err = firstProblem(append([]connector.Check{r.rights.writable()}, r.ledgerRights(ctx)...)...)
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return r, nil
}

func (d sinkDatabase) newRehearsal(ctx context.Context, c *conn, run sqltable.Run) (*rehearsal, error) {
	r := &rehearsal{session: d.newSession(c, run), drafts: map[*target]*draft{}}
	err := c.begin(ctx, "READ ONLY, ISOLATION LEVEL READ COMMITTED")
	if err == nil {
		r.rights, err = c.rights(ctx)
	}
	return r, writing.explain(ctx, "look at the database", err)
}

// undoing returns to a savepoint after work, which frees the locks that it took and recovers from its error.
func (r *rehearsal) undoing(ctx context.Context, work func() error) error {
	if err := r.exec(ctx, "SAVEPOINT looking"); err != nil {
		return err
	}
	err := work()
	if undone := r.script(ctx, "ROLLBACK TO looking; RELEASE looking"); err == nil {
		return undone
	}
	return err
}

// look is undoing that explains its error. Doing completes "could not".
func (r *rehearsal) look(ctx context.Context, doing string, work func() error) error {
	return writing.explain(ctx, doing, r.undoing(ctx, work))
}

func (*rehearsal) Claim(context.Context, *sqltable.Table) error { return nil }

func (r *rehearsal) Describe(ctx context.Context, name string) (*sqltable.Table, error) {
	table, err := r.Find(ctx, name)
	if err != nil {
		return nil, err
	}
	t := r.targetOf(table)
	if r.drafts[t] == nil && table.Exists {
		err = r.look(ctx, "look at the table "+name, func() error { return r.study(ctx, t) })
	}
	table.Exists = r.drafts[t] != nil
	return t.fill(table), err
}

func (r *rehearsal) study(ctx context.Context, t *target) (err error) {
	d := &draft{}
	if err := r.needSchema(ctx, t.schema, false); err != nil {
		return err
	}
	if d.may, err = r.rights.on(ctx, t); err != nil {
		return err
	}
	if err := r.describe(ctx, t); err != nil {
		return err
	}
	if d.rules, err = r.rulesOf(ctx, t); err != nil {
		return err
	}
	if d.rules.triggered {
		r.run.Warn(sqltable.Untested("what the triggers or rules on %s would do", t.title))
	}
	d.stored, r.drafts[t] = slices.Clone(t.columns), d
	return nil
}

func (r *rehearsal) needSchema(ctx context.Context, schema string, creating bool) error {
	checks, err := r.rights.schema(ctx, schema, creating)
	if err != nil {
		return err
	}
	return firstProblem(checks...)
}

func (r *rehearsal) Apply(ctx context.Context, table *sqltable.Table, change sqltable.Change) (ddl []string, err error) {
	t := r.targetOf(table)
	err = r.look(ctx, change.Describe(r, table), func() error {
		if change.Kind == sqltable.Create {
			if err := r.needSchema(ctx, t.schema, true); err != nil {
				return err
			}
		} else if may := r.drafts[t].may; may != nil && !may.owner {
			return may.toAlter().Problem
		}
		if ddl, err = r.ddl(ctx, table, change); err != nil {
			return err
		}
		return r.imagine(ctx, t, change)
	})
	return ddl, err
}

func (r *rehearsal) HasRows(ctx context.Context, table *sqltable.Table) (has bool, err error) {
	if err := firstProblem(r.drafts[r.targetOf(table)].may.to("SELECT")); err != nil {
		return false, err
	}
	err = r.look(ctx, "see whether "+table.Name+" has rows", func() error {
		has, err = r.session.HasRows(ctx, table)
		return err
	})
	return has, err
}

func (r *rehearsal) Clear(_ context.Context, table *sqltable.Table) error {
	t := r.targetOf(table)
	d := r.drafts[t]
	if t.clearing, d.samples = true, nil; d.may == nil {
		return nil
	}
	return firstProblem(d.may.to("DELETE"))
}

func (*rehearsal) MarkAll(context.Context, *sqltable.Table, int, *record.Column) error { return nil }

func (r *rehearsal) QueryLedger(ctx context.Context, sql string, arguments ...string) (rows [][]string, err error) {
	err = r.look(ctx, "read the positions", func() error {
		rows, err = r.session.QueryLedger(ctx, sql, arguments...)
		return err
	})
	return rows, err
}

func (r *rehearsal) Load(ctx context.Context, load *sqltable.Load) error {
	t := r.targetOf(load.Table)
	d := r.drafts[t]
	if err := firstProblem(r.toLoad(t, load)...); err != nil {
		return err
	}
	if slices.ContainsFunc(load.Steps, func(step sqltable.Step) bool { return step != sqltable.Put }) {
		d.tangled = true
		r.run.Warn(sqltable.Untested("whether %s would take changes that delete, move or partly update rows", t.title))
	}
	if d.tangled {
		return nil
	}
	if len(d.samples) == 0 || !d.samples[len(d.samples)-1].takes(load) {
		d.samples = append(d.samples, &sample{stage: newStage(tableName{}, load), longest: map[int]int{}})
	}
	s := d.samples[len(d.samples)-1]
	if s.keep(t, load); !r.run.Tolerant {
		return nil
	}
	return writing.explain(ctx, "test the rows for "+t.title, r.trial(t, s).reject(ctx, load))
}

func (r *rehearsal) toLoad(t *target, load *sqltable.Load) []connector.Check {
	may, staged := r.drafts[t].may, r.needsStage(t, load)
	switch {
	case may == nil && staged:
		return []connector.Check{r.rights.temporary()}
	case may == nil:
		return nil
	}
	checks := may.toLoad(load.Mode, staged)
	for _, s := range may.serials {
		// An upsert needs the sequence only for the rows that turn out to be new.
		i := slices.IndexFunc(load.Places, func(place int) bool { return t.columns[place].number == s.column })
		if load.Mode == connector.Append && (i < 0 || len(load.Rows.Columns[i].Absent) > 0) {
			checks = append(checks, may.toFill(s))
		}
	}
	return checks
}

// estimateQuery adds up the planner's estimates for a table and its partitions.
const estimateQuery = `
SELECT sum(greatest(reltuples, 0))::bigint FROM pg_catalog.pg_class
WHERE relkind <> 'p' AND (oid = $1::regclass OR oid IN (SELECT relid FROM pg_catalog.pg_partition_tree($1::regclass)))`

// mostCounted bounds the rows that are read only to be counted. Tests lower it.
var mostCounted int64 = 1_000_000

func (r *rehearsal) Stored(ctx context.Context, table *sqltable.Table) (rows int64, estimated bool, err error) {
	err = r.look(ctx, "count the rows of "+table.Name, func() error {
		found, err := r.row(ctx, fmt.Sprintf("SELECT count(*) FROM (SELECT FROM %s LIMIT %d) counted", table.SQL, mostCounted+1))
		if err != nil {
			return err
		}
		if rows = int64(found.int(0)); rows > mostCounted {
			if found, err = r.row(ctx, estimateQuery, table.SQL); err == nil {
				rows, estimated = max(rows, int64(found.int(0))), true
			}
		}
		return err
	})
	return rows, estimated, err
}

func (r *rehearsal) Matched(ctx context.Context, table *sqltable.Table) (rows int64, err error) {
	t := r.targetOf(table)
	if r.drafts[t].tangled {
		return connector.UnknownRows, nil
	}
	for _, s := range r.drafts[t].samples {
		matched, err := r.trial(t, s).countMatches(ctx)
		if err != nil || matched == connector.UnknownRows {
			return connector.UnknownRows, writing.explain(ctx, "match the keys of "+table.Name, err)
		}
		rows += matched
	}
	return rows, nil
}

func (r *rehearsal) Commit(ctx context.Context) error {
	for _, t := range r.clearing() {
		if err := r.foreseeClear(ctx, t); err != nil {
			return writing.explain(ctx, "overwrite "+t.title, err)
		}
	}
	for _, t := range r.targets {
		if d := r.drafts[t]; d != nil {
			for _, s := range d.samples {
				if err := r.trial(t, s).judge(ctx); err != nil {
					return writing.explain(ctx, "test the rows for "+t.title, err)
				}
			}
		}
	}
	return nil
}

func (r *rehearsal) foreseeClear(ctx context.Context, t *target) error {
	if err := r.checkClear(t); err != nil {
		return err
	}
	for _, l := range t.links {
		if !l.incoming || r.farEnd(l) != nil {
			continue
		}
		question := "whether rows of " + l.other + " would still refer to " + t.title
		if l.deferred || r.run.Blind {
			r.run.Warn(sqltable.Untested("%s", question))
			continue
		}
		rows, err := r.probe(ctx, question, "SELECT FROM "+l.child.sql()+" WHERE ROW("+l.from+") IS NOT NULL LIMIT 1")
		if err != nil {
			return err
		}
		if len(rows) > 0 {
			return t.stillReferredTo(l)
		}
	}
	return nil
}

// probe runs a query whose answer a rehearsal can do without. If it is not allowed or
// takes long, there are no rows, and a warning says that the question is still open.
func (r *rehearsal) probe(ctx context.Context, question, sql string, arguments ...string) (rows []row, err error) {
	err = r.undoing(ctx, func() error {
		if err := r.exec(ctx, "SET LOCAL statement_timeout = '5s'"); err != nil {
			return err
		}
		rows, err = r.query(ctx, sql, arguments...)
		return err
	})
	switch refusal := serverError(err, statePrivilege, stateReadOnly, stateCancelled, stateLockTimeout); {
	case refusal == nil || ctx.Err() != nil:
		return rows, err
	case refusal.Code == statePrivilege:
		r.run.Warn(sqltable.Untested("%s, because the user may not read all that it takes", question))
	default:
		r.run.Warn(sqltable.Untested("%s: %s", question, refusal.Message))
	}
	return nil, nil
}

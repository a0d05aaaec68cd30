package mysql

import (
	"context"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// takeStatement handles what the log has as SQL. The server has run it, so it need not be checked, only understood.
// Temporary says that it may have used a temporary table.
func (f *follower) takeStatement(ctx context.Context, e *replication.QueryEvent, temporary bool) error {
	if string(e.Query) == "BEGIN" {
		f.open, f.grouped = true, true
		return nil
	}
	p, err := f.phraseIn(ctx, e)
	if err != nil {
		return err
	}
	if err := f.understand(string(e.Schema), p, temporary); err != nil {
		return err
	}
	// MySQL's CREATE TABLE … SELECT opens a transaction for its rows.
	if f.grouped = f.grouped || p.starts("xa", "start") || (p.starts("create") && p.has("start", "transaction")); !f.grouped {
		f.commit()
	}
	return nil
}

func (f *follower) understand(database string, p phrase, temporary bool) error {
	const undone = "a transaction that also wrote to a table without transactions has rolled some of them back"
	switch {
	case p.starts("commit"), p.starts("xa", "commit"), p.starts("xa", "rollback"):
		f.grouped = false
	case p.take("savepoint"):
		if f.savepoints == nil {
			f.savepoints = map[string]int{}
		}
		f.savepoints[strings.ToLower(p.next())] = f.rows
	case p.take("rollback", "to"):
		if p.take("savepoint"); f.rows > f.savepoints[strings.ToLower(p.next())] {
			return f.missing(f.touched, undone)
		}
	case p.starts("rollback"):
		if f.grouped = false; f.touched != nil {
			return f.missing(f.touched, undone)
		}
	case p.take("truncate"):
		p.take("table")
		t := f.feedFor(p.table(database))
		if t != nil && temporary {
			return f.missing(t, "a session whose binlog_format is not ROW has truncated it, or a temporary table of its name")
		}
		return f.truncate(t)
	case p.take("create"):
		f.create(database, p)
	case p.take("drop"):
		f.drop(database, p)
	case p.take("rename"):
		f.rename(database, p)
	case p.take("alter"):
		return f.alter(database, p)
	case len(p) > 0 && p[0].Is("insert", "replace", "update", "delete", "with", "select", "do", "call", "load"):
		return f.changedByStatement(database, p)
	}
	return nil
}

func (f *follower) truncate(t *feed) error {
	if t == nil {
		return nil
	}
	schema := t.schema
	if t.rows != nil {
		schema = t.rows.schema
	}
	if err := f.Ready(t.Feed, schema); err != nil {
		return err
	}
	t.at.Stale = "" // no row is left to be out of date
	return f.Truncate(t.Feed, f.change)
}

// changedByStatement deals with a session that has set its own binlog_format.
func (f *follower) changedByStatement(database string, p phrase) error {
	if p[0].Is("insert", "replace") {
		p.skip("insert", "replace", "low_priority", "delayed", "high_priority", "ignore", "into")
		p = p[:min(len(p), pick(len(p) > 1 && p[1].Is("."), 3, 1))] // the other tables are only read
	} else if rest, found := p.after("where"); found {
		p = p[:len(p)-len(rest)]
	}
	for i, token := range p {
		if rest := p[i:]; token.Kind != sqltable.Symbol && (i == 0 || !p[i-1].Is(".")) {
			if t := f.feedFor(rest.table(database)); t != nil {
				return f.missing(t, asStatement)
			}
		}
	}
	if !f.warnedOfStatements {
		f.warnedOfStatements = true
		f.out.Warn(fault.New(fault.SourceUnprepared, "the log has a statement instead of its rows at %s, so what its triggers, views or functions have changed is not known", f.reached).
			Suggest("Find the session that sets binlog_format, and have it use ROW. verify finds the rows that were missed."))
	}
	return nil
}

const asStatement = "it has a statement instead of rows, from a session whose binlog_format is not ROW"

// takeLoad is changedByStatement for the event of a LOAD DATA, of whose database it is not sure.
func (f *follower) takeLoad(event string) error {
	_, sql, _ := strings.Cut(event, "\x00LOAD DATA")
	into, _ := phraseOf(sql).after("into", "table")
	name := into.table("")
	if i := slices.IndexFunc(f.feeds, func(t *feed) bool {
		return f.feedFor(tableName{pick(name.schema == "", t.table.name.schema, name.schema), name.table}) == t
	}); i >= 0 {
		return f.missing(f.feeds[i], asStatement)
	}
	return f.changedByStatement("", phraseOf("load"))
}

func (f *follower) create(database string, p phrase) {
	switch replaces := p.take("or", "replace"); {
	case p.take("table"):
		if f.altered = true; replaces {
			f.dropped(f.feedFor(p.table(database)))
		}
	case replaces && (p.take("database") || p.take("schema")):
		f.dropDatabase(p.next())
	case p.starts("unique"):
		f.altered = true
	}
}

func (f *follower) drop(database string, p phrase) {
	kind := p.next()
	p.take("if", "exists")
	switch strings.ToLower(kind) {
	case "table", "tables":
		names, _ := p.split()
		for _, name := range names {
			f.dropped(f.feedFor(name.table(database)))
		}
	case "database", "schema":
		f.dropDatabase(p.next())
	case "index":
		f.altered = true
	}
}

func (f *follower) dropDatabase(name string) {
	for _, t := range f.feeds {
		if f.conn.fold(t.table.name.schema) == f.conn.fold(name) {
			f.dropped(f.feedFor(t.table.name))
		}
	}
}

func (f *follower) dropped(t *feed) {
	if t != nil {
		t.at.Dropped, f.altered = true, true
	}
}

// renamed is as likely to be an online change of the schema as a swap with other rows, so the stream goes on.
const renamed = "another table has taken its name"

func (f *follower) rename(database string, p phrase) {
	if !p.take("table") && !p.take("tables") {
		return
	}
	f.altered = true
	p.take("if", "exists")
	pairs, _ := p.split()
	for _, pair := range pairs {
		to, _ := pair.after("to")
		f.outdate(f.feedFor(pair.table(database)), renamed)
		f.outdate(f.feedFor(to.table(database)), renamed)
	}
}

func (f *follower) alter(database string, p phrase) error {
	ignores := p.starts("ignore") || p.starts("online", "ignore")
	if p.skip("online", "ignore"); !p.take("table") {
		return nil
	}
	f.altered = true
	p.take("if", "exists")
	t := f.feedFor(p.table(database))
	if ignores {
		f.outdate(t, "ALTER IGNORE may have removed or cut rows")
	}
	if p.take("wait") {
		p.next()
	}
	p.take("nowait")
	clauses, _ := p.split()
	for _, clause := range clauses {
		// These name a second table, which may be the one that is read.
		if other, found := clause.after("table"); found {
			f.outdate(f.feedFor(other.table(database)), "it was exchanged with a partition")
		} else if other := clause; other.take("rename") && !other.starts("column") && !other.starts("index") && !other.starts("key") {
			other.skip("to", "as")
			f.outdate(f.feedFor(other.table(database)), renamed)
			f.outdate(t, renamed)
		}
		if t == nil {
			continue
		}
		cause, renamedColumn := t.at.alteredBy(clause)
		if f.outdate(t, cause); renamedColumn != "" && f.conn.env.AdmitCursor(t.Object, renamedColumn) != nil {
			// Another column may take its name, so that the mask would not miss it.
			return sqltable.OfStream(t.Name, fault.New(fault.TrustMask, "in %s, %s, and it is masked", t.Name, cause).
				Suggest("The operator gives the new name a mask. Then run with resync."))
		}
	}
	return nil
}

// outdate notes that rows have changed without a word in the log, if there is a table and a cause.
func (f *follower) outdate(t *feed, cause string) {
	if t == nil || cause == "" || t.at.Stale != "" {
		return
	}
	if t.at.Stale = cause; f.level {
		f.warn(t.capturedTable, sqltable.Stale(t.Name, cause))
	}
}

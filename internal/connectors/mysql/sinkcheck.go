package mysql

import (
	"context"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

func (d database) Check(ctx context.Context, run sqltable.Run, tables []string) []connector.Check {
	s, err := d.newSession(ctx, run)
	if err != nil {
		return d.address.writing().checkConnection(ctx, nil, err)
	}
	defer s.main.close()
	checks := append(s.checkConnection(ctx, s.main, nil), s.checkWritable(ctx))
	if !s.main.takesFiles {
		checks = append(checks, sqltable.Advice("local_infile", fault.New(fault.SinkFailed, "local_infile is OFF, so new rows go in by INSERT, which is slower than LOAD DATA").
			Suggest("Nothing, if that is fast enough. Otherwise, as an administrator, run: SET %s local_infile = ON;", pick(s.main.maria, "GLOBAL", "PERSIST"))))
	}
	if checks = append(checks, run.CheckLedger(ctx, s)...); run.Read.Resumes() {
		checks = append(checks, s.checkLedgerRights(ctx)...)
	}
	for _, name := range tables {
		ofTable, err := s.checkTable(ctx, run, name)
		if checks = append(checks, ofTable...); err != nil {
			checks = append(checks, connector.Check{Name: "table " + name, Problem: fault.From(s.explain(ctx, "look at the table "+name, err), fault.SinkFailed)})
		}
	}
	return checks
}

func (s *session) checkWritable(ctx context.Context) connector.Check {
	check := connector.Check{Name: "writable"}
	switch values, err := s.side.variables(ctx, "read_only", "log_bin", "binlog_format"); {
	case err != nil:
		check.Problem = fault.From(s.explain(ctx, "look at the server", err), fault.SinkFailed)
	case values["read_only"] != "OFF":
		check.Problem = fault.New(fault.SinkDenied, "the server is read-only, as a replica is").At("url").Suggest("Write to the primary. If this is it, run: SET GLOBAL read_only = OFF;")
	case values["log_bin"] == "ON" && values["binlog_format"] == "STATEMENT":
		check.Problem = fault.New(fault.SinkFailed, "binlog_format is STATEMENT, under which the server refuses to write at READ COMMITTED").
			Suggest("As an administrator, run: SET GLOBAL binlog_format = 'ROW';")
	case s.side.before(pick(s.side.maria, 10, 8), pick(s.side.maria, 5, 0)):
		check.Problem = fault.New(fault.SinkFailed, "%s is too old to be written to", s.side.product()).Suggest("Use MySQL 8.0.19 or MariaDB 10.5.2 or later.")
	default:
		check.Passed = "the server takes writes"
	}
	return check
}

func (s *session) checkTable(ctx context.Context, run sqltable.Run, name string) ([]connector.Check, error) {
	table, err := s.describe(ctx, name)
	if err != nil {
		return nil, err
	}
	rights := s.checkRights(ctx, table)
	if !table.Exists || rights.Failed() {
		return append(run.CheckTable(s, table, false, nil), rights), nil
	}
	hasRows := false
	if run.Write == "" {
		hasRows, err = s.HasRows(ctx, table)
	}
	return append(run.CheckTable(s, table, hasRows, s.targets[table.SQL].definition.uniqueOn), rights), err
}

// checkRights has the server prepare the statements that the run needs, for which it checks the rights.
func (s *session) checkRights(ctx context.Context, table *sqltable.Table) connector.Check {
	rights := []string{"SELECT", "INSERT"}
	switch {
	case !table.Exists:
		rights = []string{"CREATE", "SELECT", "INSERT", "UPDATE", "DELETE"}
	case s.run.Write == connector.Append:
		rights = rights[1:]
	case s.run.Write == connector.Delete:
		rights[1] = "DELETE"
	case s.run.Write == connector.Overwrite:
		rights = append(rights, "DELETE")
	case s.run.Write == connector.Upsert:
		rights = append(append(rights, "UPDATE"), pick(s.run.Read == connector.CDC, []string{"DELETE"}, nil)...)
	}
	column := "a"
	if table.Exists {
		column = table.Quoted(0)
	}
	return s.probeRights(ctx, s.targets[table.SQL].name, table.Exists, column, rights...)
}

func (s *session) checkLedgerRights(ctx context.Context) []connector.Check {
	table, err := s.FindLedger(ctx)
	if err != nil {
		return nil // CheckLedger has told
	}
	name, _ := s.ledgerName() // it has just been looked for
	return []connector.Check{s.probeRights(ctx, name, table != "", "epoch", append(pick(table == "", []string{"CREATE"}, nil), "SELECT", "INSERT", "UPDATE", "DELETE")...)}
}

func (s *session) probeRights(ctx context.Context, name tableName, exists bool, column string, rights ...string) connector.Check {
	shown := s.side.local(name)
	statements := map[string]string{
		"CREATE": "CREATE TABLE " + name.sql() + " (a int)", "SELECT": "SELECT * FROM " + name.sql(), "INSERT": "INSERT INTO " + name.sql() + " VALUES ()",
		"UPDATE": "UPDATE " + name.sql() + " SET " + column + " = DEFAULT", "DELETE": "DELETE FROM " + name.sql(),
	}
	var lacking []string
	for _, right := range rights {
		if _, err := s.side.probe(ctx, statements[right]); denied(err) {
			lacking = append(lacking, right)
		}
	}
	check := connector.Check{Name: "rights " + shown.String()}
	if list := strings.Join(lacking, ", "); list != "" {
		check.Problem = s.side.lacks(list+" "+shown.String(), list, pick(exists, s.side.granted(name), s.side.whole(name)))
		check.Problem.Code = fault.SinkDenied
	} else {
		check.Passed = "the user may " + strings.Join(rights, ", ")
	}
	return check
}

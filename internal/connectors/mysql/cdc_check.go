package mysql

import (
	"context"
	"slices"
	"strconv"
	"time"

	my "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// checkSettings has a check for each setting of the server that a read of changes depends on.
func (c *conn) checkSettings(ctx context.Context) ([]connector.Check, error) {
	values, err := c.variables(ctx, "log_bin", "binlog_format", "binlog_row_image", "binlog_row_metadata", "binlog_row_value_options",
		"binlog_expire_logs_seconds", "gtid_mode", "log_slave_updates", "log_replica_updates")
	if err != nil {
		return nil, err
	}
	if _, has := values["binlog_row_metadata"]; !has {
		return []connector.Check{{Name: "version", Problem: fault.New(fault.SourceUnprepared, "the binary log of %s does not name its columns", c.product()).
			Suggest("Use MySQL 8.0 or MariaDB 10.5 or later, or set read to incremental.")}}, nil
	}
	set := func(name, value string) string {
		if c.maria {
			return "Put " + name + " = " + value + " in the server's option file and, as an administrator, run: SET GLOBAL " + name + " = " + value + ";"
		}
		return "As an administrator, run: SET PERSIST " + name + " = " + value + ";"
	}
	restart := func(lines string) string {
		return "Put " + lines + " in the server's option file, under [mysqld], and restart it."
	}
	var checks []connector.Check
	check := func(name string, right bool, consequence, remedy string) {
		found := connector.Check{Name: name, Passed: "is " + pick(values[name] == "", "empty", values[name])}
		if !right {
			found.Passed, found.Problem = "", fault.New(fault.SourceUnprepared, "%s %s, so %s", name, found.Passed, consequence).Suggest("%s", remedy)
		}
		checks = append(checks, found)
	}
	advise := func(name string, right bool, consequence, remedy string) {
		if check(name, right, consequence, remedy); !right {
			checks[len(checks)-1].Problem.Severity = fault.SeverityWarning
		}
	}
	check("log_bin", values["log_bin"] == "ON", "the server keeps no log of changes", restart("log_bin = binlog and server_id = 1"))
	check("binlog_format", values["binlog_format"] == "ROW", "the log has statements instead of rows",
		"Sessions that are open keep the old value until they reconnect. "+set("binlog_format", "'ROW'"))
	check("binlog_row_image", values["binlog_row_image"] == "FULL", "the log leaves out columns", set("binlog_row_image", "'FULL'"))
	check("binlog_row_metadata", values["binlog_row_metadata"] == "FULL", "the log lacks the names, signs, labels and character sets of columns", set("binlog_row_metadata", "'FULL'"))
	if updates := pick(values["log_replica_updates"] == "", "log_slave_updates", "log_replica_updates"); values[updates] != "ON" {
		if replica, sure := c.replicates(ctx); replica {
			pick(sure, check, advise)(updates, false, "the log lacks whatever this server replicates from another", restart(updates+" = ON"))
		}
	}
	if expiry, known := values["binlog_expire_logs_seconds"]; known {
		seconds, _ := strconv.Atoi(expiry) // the server's own integer
		advise("binlog_expire_logs_seconds", seconds == 0 || time.Duration(seconds)*time.Second >= 24*time.Hour,
			"a pipeline that pauses for longer needs a resync", set("binlog_expire_logs_seconds", "604800"))
	}
	if !c.maria {
		check("binlog_row_value_options", values["binlog_row_value_options"] == "", "the log has only the edits of a JSON value", set("binlog_row_value_options", "''"))
		advise("gtid_mode", values["gtid_mode"] == "ON", "a position does not outlast a failover",
			"On a server without replicas, run: SET PERSIST enforce_gtid_consistency = ON; SET PERSIST gtid_mode = OFF_PERMISSIVE; SET PERSIST gtid_mode = ON_PERMISSIVE; SET PERSIST gtid_mode = ON;")
	}
	return checks, nil
}

// replicates reports whether the server is set up to follow another. A user who may not see that can tell only that
// it does so now, or has at some time.
func (c *conn) replicates(ctx context.Context) (replica, sure bool) {
	status, err := c.row(ctx, pick(c.maria, "SHOW ALL SLAVES STATUS", pick(c.before(8, 1), "SHOW SLAVE STATUS", "SHOW REPLICA STATUS")))
	if err == nil || !c.maria {
		return status != nil, true
	}
	facts, _ := c.row(ctx, "SELECT variable_value, @@gtid_slave_pos FROM information_schema.global_status WHERE variable_name = 'SLAVES_RUNNING'") // a broken connection shows at the next statement
	return facts != nil && (facts.int(0) > 0 || facts[1] != ""), facts != nil && facts.int(0) > 0
}

// uncapturable says why a table's changes cannot be followed, or is nil.
func (c *conn) uncapturable(t *stream) *fault.Error {
	refuse := func(cause string) *fault.Error {
		return fault.New(fault.SourceUnprepared, "the changes of %s cannot be read: %s", t.Name, cause).Suggest("Set read to incremental or full for it.")
	}
	switch d := t.definition; {
	case d == nil:
		return refuse("it is a view")
	case d.versioned:
		return refuse("it is system-versioned, so the log has its history too")
	case !d.transactional():
		return refuse("its engine, "+d.engine+", has no snapshots").Suggest("As its owner, run: ALTER TABLE %s ENGINE = InnoDB;", c.local(t.table.name).sql())
	}
	for _, column := range t.definition.columns {
		if column.unloggable != "" {
			return refuse("its column " + fault.Quote(column.name) + " " + column.unloggable).
				Suggest("Define the column anew with ALTER TABLE, or set read to incremental or full.")
		}
	}
	return nil
}

// unlogged refuses a table whose database the server's filters keep out of the log.
func (l *binaryLog) unlogged(t *stream) *fault.Error {
	listed := func(names []string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return l.conn.fold(name) == l.conn.fold(t.table.name.schema) })
	}
	if pick(l.only[0] != "", listed(l.only), !listed(l.ignored)) {
		return nil
	}
	return fault.New(fault.SourceUnprepared, "the binary log leaves out the database of %s", t.Name).
		Suggest("Take binlog_do_db and binlog_ignore_db out of the server's option file, and restart it.")
}

// cascades warns of a table whose rows a foreign key changes. InnoDB does that beneath the log.
func (c *conn) cascades(ctx context.Context, t *stream) *fault.Error {
	acting := slices.DeleteFunc(slices.Clone(t.definition.foreign), func(l link) bool { return !l.acts })
	if len(acting) == 0 {
		return nil
	}
	// From 9.6, MySQL acts on foreign keys above the engine, and logs the rows.
	if values, _ := c.variables(ctx, "innodb_native_foreign_keys"); values["innodb_native_foreign_keys"] == "OFF" {
		return nil
	}
	warning := fault.New(fault.SourceUnprepared, "the log lacks the rows of %s that a foreign key deletes or updates along with those of %s, so the copy keeps them as they were",
		t.Name, sqltable.List(acting, ", ", func(l link) string { return c.shown(l.parent) })).
		Suggest("Have the application change these rows itself. verify finds those that were missed, and a resync mends them.")
	warning.Severity, warning.Stream = fault.SeverityWarning, t.Name
	return warning
}

// shown names a table, if the config may know of it.
func (c *conn) shown(name tableName) string {
	r := c.relation(name, false)
	return pick(c.env.Admit(r.Object) == nil, r.Name, sqltable.Unnamed)
}

// checkCapture tests the server, and tables that have been described.
func (c *conn) checkCapture(ctx context.Context, tables []*stream) []connector.Check {
	outcome := func(name, passed string, err error) connector.Check {
		if err != nil {
			return connector.Check{Name: name, Problem: problemIn(c.reading().explain(ctx, "read the binary log", err))}
		}
		return connector.Check{Name: name, Passed: passed}
	}
	checks, err := c.checkSettings(ctx)
	if err != nil {
		return []connector.Check{outcome("binary log", "", err)}
	}
	var log *binaryLog
	if !checks[0].Failed() {
		if log, err = c.describeLog(ctx); err == nil {
			_, err = log.born(ctx, log.end.File)
		}
		checks = append(checks, outcome("binary log", "the user may read it", err))
	}
	var locked []string
	for _, t := range tables {
		problem := c.uncapturable(t)
		if problem == nil && log != nil {
			problem = log.unlogged(t)
		}
		if problem == nil {
			problem = c.cascades(ctx, t)
		}
		if problem != nil {
			checks = append(checks, connector.Check{Name: "changes " + t.Name, Problem: problem})
		}
		// The right is tested before the table is looked for, so this locks nothing.
		if none := (tableName{t.table.name.schema, sqltable.OwnPrefix + "none"}); !c.maria && !slices.Contains(locked, none.schema) {
			locked = append(locked, none.schema)
			if err := c.exec(ctx, "LOCK TABLES "+none.sql()+" READ"); serverError(err, my.ER_DBACCESS_DENIED_ERROR) != nil {
				checks = append(checks, outcome("snapshot", "", c.cannotLock(none)))
			}
		}
	}
	return checks
}

func (c *conn) cannotLock(table tableName) error {
	return c.lacks("lock the tables for the moment in which a snapshot begins", "LOCK TABLES", c.whole(table))
}

package postgres

import (
	"context"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// rights is what the user may do in the database. Checks and rehearsals ask it what a run would find out by failing.
type rights struct {
	*conn
	// user and database are quoted.
	user, database               string
	standby, readOnly            bool
	mayCreateSchemas, mayUseTemp bool
}

const rightsQuery = `
SELECT pg_catalog.quote_ident(current_user), pg_catalog.quote_ident(name), pg_catalog.pg_is_in_recovery(), pg_catalog.current_setting('default_transaction_read_only')::bool,
	pg_catalog.has_database_privilege(name, 'CREATE'), pg_catalog.has_database_privilege(name, 'TEMPORARY')
FROM pg_catalog.current_database() name`

func (c *conn) rights(ctx context.Context) (*rights, error) {
	r, err := c.row(ctx, rightsQuery)
	if err != nil {
		return nil, err
	}
	return &rights{c, r[0], r[1], r.bool(2), r.bool(3), r.bool(4), r.bool(5)}, nil
}

func (r *rights) writable() connector.Check {
	check := connector.Check{Name: "writable"}
	switch {
	case r.standby:
		check.Problem = fault.New(fault.SinkDenied, "the server is a standby, which takes no writes").At("url").
			Suggest("Connect to the primary, or promote this server with SELECT pg_promote();")
	case r.readOnly:
		check.Problem = fault.New(fault.SinkDenied, "this user's transactions are read-only").At("url").
			Suggest("Take default_transaction_read_only out of the url if it is there, or run ALTER ROLE %s IN DATABASE %s SET default_transaction_read_only = off;", r.user, r.database)
	default:
		check.Passed = "the server takes writes"
	}
	return check
}

// privilege tests one privilege on an object, which is given as GRANT names it. Purpose completes "needs it to".
func (r *rights) privilege(held bool, privilege, object, title, purpose string) connector.Check {
	check := connector.Check{Name: strings.ToLower(privilege) + " " + strings.TrimPrefix(title, "the ")}
	if held {
		check.Passed = "is granted"
		return check
	}
	check.Problem = fault.New(fault.SinkDenied, "the user lacks the privilege %s on %s, and needs it to %s", privilege, title, purpose).
		Suggest("Have its owner run GRANT %s ON %s TO %s;", privilege, object, r.user)
	return check
}

func (r *rights) temporary() connector.Check {
	return r.privilege(r.mayUseTemp, "TEMPORARY", "DATABASE "+r.database, "the database", "stage rows")
}

const schemaRightsQuery = `
SELECT pg_catalog.has_schema_privilege(oid, 'USAGE'), pg_catalog.has_schema_privilege(oid, 'CREATE') FROM pg_catalog.pg_namespace WHERE nspname = $1`

// schema tests the right to use a schema and, if creating, to make something in it. A missing one will be made.
func (r *rights) schema(ctx context.Context, schema string, creating bool) ([]connector.Check, error) {
	found, err := r.row(ctx, schemaRightsQuery, schema)
	switch {
	case err != nil || (found == nil && !creating):
		return nil, err
	case found == nil:
		return []connector.Check{r.privilege(r.mayCreateSchemas, "CREATE", "DATABASE "+r.database, "the database", "create the schema "+schema)}, nil
	}
	object, title := "SCHEMA "+sqltable.Quote(schema), "the schema "+schema
	checks := []connector.Check{r.privilege(found.bool(0), "USAGE", object, title, "reach its tables")}
	if creating {
		checks = append(checks, r.privilege(found.bool(1), "CREATE", object, title, "create a table or type"))
	}
	return checks, nil
}

// tableRights is what the user may do to a table that exists.
type tableRights struct {
	*rights
	target *target
	held   map[string]bool
	owner  bool
	// filtered says that row-level security applies.
	filtered bool
	// serials are those that the user may not use.
	serials []serial
}

// tableRightsQuery asks for INSERT and DELETE on the whole table, because the run's lock on it needs that.
const tableRightsQuery = `
SELECT c.oid, pg_catalog.has_any_column_privilege(c.oid, 'SELECT'), pg_catalog.has_table_privilege(c.oid, 'INSERT'), pg_catalog.has_any_column_privilege(c.oid, 'UPDATE'),
	pg_catalog.has_table_privilege(c.oid, 'DELETE'), pg_catalog.pg_has_role(c.relowner, 'USAGE'), pg_catalog.row_security_active(c.oid)
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname = $1 AND c.relname = $2`

const serialsQuery = `
SELECT a.adnum, s.seqrelid::regclass FROM pg_catalog.pg_attrdef a
	JOIN pg_catalog.pg_depend d ON d.classid = a.tableoid AND d.objid = a.oid AND d.refclassid = 'pg_catalog.pg_class'::regclass
	JOIN pg_catalog.pg_sequence s ON s.seqrelid = d.refobjid
WHERE a.adrelid = $1 AND NOT pg_catalog.has_sequence_privilege(s.seqrelid, 'USAGE, UPDATE') ORDER BY 1`

// on needs no right to the table or its schema.
func (r *rights) on(ctx context.Context, t *target) (*tableRights, error) {
	found, err := r.row(ctx, tableRightsQuery, t.schema, t.table)
	if err != nil {
		return nil, err
	}
	if found == nil {
		return nil, fault.New(fault.SinkFailed, "the table %s was dropped just now", t.title).Suggest("Try again.")
	}
	held := map[string]bool{"SELECT": found.bool(1), "INSERT": found.bool(2), "UPDATE": found.bool(3), "DELETE": found.bool(4)}
	on := &tableRights{rights: r, target: t, held: held, owner: found.bool(5), filtered: found.bool(6)}
	rows, err := r.query(ctx, serialsQuery, found[0])
	for _, row := range rows {
		on.serials = append(on.serials, serial{row.int(0), row[1]})
	}
	return on, err
}

// serial is a sequence, by its quoted name, and the attnum of the column that it fills.
type serial struct {
	column   int
	sequence string
}

func (r *tableRights) to(privilege string) connector.Check {
	purpose := map[string]string{"SELECT": "see which rows it has", "INSERT": "add rows", "UPDATE": "update rows", "DELETE": "delete rows"}[privilege]
	return r.privilege(r.held[privilege], privilege, r.target.sql(), r.target.title, purpose)
}

// toLoad tests what putting rows in needs: Append, Upsert or Delete, by way of a stage or straight by COPY.
func (r *tableRights) toLoad(mode connector.WriteMode, staged bool) []connector.Check {
	checks := []connector.Check{r.to("INSERT")}
	switch mode {
	case connector.Upsert:
		checks = append(checks, r.to("SELECT"), r.to("UPDATE"))
	case connector.Delete:
		checks = []connector.Check{r.to("SELECT"), r.to("DELETE")}
	default:
	}
	switch {
	case staged:
		checks = append(checks, r.temporary())
	case r.filtered:
		checks = append(checks, connector.Check{Name: "copy " + r.target.title,
			Problem: fault.New(fault.SinkFailed, "row-level security applies to %s, and PostgreSQL allows no COPY into such a table", r.target.title).
				Suggest("Set write to upsert, connect as the table's owner, or run ALTER ROLE %s BYPASSRLS;", r.user)})
	}
	return checks
}

func (r *tableRights) toFill(s serial) connector.Check {
	return r.privilege(false, "USAGE", "SEQUENCE "+s.sequence, "the sequence "+s.sequence, "fill its column where the rows give no value")
}

func (r *tableRights) toAlter() connector.Check {
	check := connector.Check{Name: "alter " + r.target.title}
	if r.owner {
		check.Passed = "the user owns it"
		return check
	}
	check.Problem = fault.New(fault.SinkDenied, "the user does not own %s, so cannot add, widen or rename a column", r.target.title).
		Suggest("Make such changes yourself and set on_drift to fail or ignore, or have an administrator run ALTER TABLE %s OWNER TO %s;", r.target.sql(), r.user)
	return check
}

// firstProblem is the error that a run would meet.
func firstProblem(checks ...connector.Check) error {
	for _, check := range checks {
		if check.Problem != nil {
			return check.Problem
		}
	}
	return nil
}

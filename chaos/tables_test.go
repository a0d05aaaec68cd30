//go:build linux

package chaos

import (
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	_ "github.com/jackc/pgx/v5/stdlib" // the drivers by which tables are filled and read back
	_ "modernc.org/sqlite"
)

// table is the table t, in a database of its own.
type table struct {
	db *sql.DB
	// exists counts the tables of that name.
	exists, decimal string
}

func (tr *trial) newTable(s system, role string) end {
	var e end
	var driver, address string
	tb := &table{decimal: "decimal(12,2)"}
	switch s {
	case sqlite:
		journal := pick(tr.dice, "delete", "wal")
		driver, address = "sqlite", "file:"+filepath.Join(tr.dir, role+".db")+"?_pragma=busy_timeout(30000)&_pragma=journal_mode("+journal+")"
		e.settings, tb.exists, tb.decimal = "type: sqlite, path: "+role+".db", "select count(*) from sqlite_schema where name = 't'", "decimal_text"
	case postgres:
		server, err := tr.lab.postgres()
		must(tr.T, err)
		address, err = server.CreateDatabase(tr.Context())
		must(tr.T, err)
		driver, tb.exists = "pgx", "select count(to_regclass('t'))"
		e.settings = "type: postgres, url: '" + tr.relayed(&e, address) + "'"
	default:
		server, err := tr.lab.mysql[s]()
		must(tr.T, err)
		name, err := server.CreateDatabase(tr.Context())
		must(tr.T, err)
		driver, address = "mysql", fmt.Sprintf("root@tcp(127.0.0.1:%d)/%s?sql_mode='NO_BACKSLASH_ESCAPES'", server.Port, name)
		tb.exists = "select count(*) from information_schema.tables where table_schema = database() and table_name = 't'"
		e.settings = "type: mysql, url: '" + tr.relayed(&e, server.URL(name)) + "'"
	}
	var err error
	tb.db, err = sql.Open(driver, address)
	must(tr.T, err)
	tb.db.SetMaxIdleConns(0) // an open one would keep SQLite's log, and outlive a restart
	tr.Cleanup(func() { must(tr.T, tb.db.Close()) })
	e.settings, e.place = e.settings+", table: t", tb
	return e
}

// relayed returns the address by which Penstock reaches a server through the end's relay.
func (tr *trial) relayed(e *end, direct string) string {
	address, err := url.Parse(direct)
	must(tr.T, err)
	e.relay = newRelay(tr.T, address.Host)
	address.Host = e.relay.address
	return address.String()
}

func (tb *table) apply(change transaction) error {
	if change.version == 1 {
		if _, err := tb.db.Exec("create table if not exists t (id integer primary key, version integer not null, amount " + tb.decimal + ", note text)"); err != nil {
			return err
		}
	}
	tx, err := tb.db.Begin()
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // unless it has committed
	var done int
	if err := tx.QueryRow(fmt.Sprint("select count(*) from t where id = ", change.inserted[0].id)).Scan(&done); err != nil || done > 0 {
		return err
	}
	var values []string
	for _, r := range change.inserted {
		c := r.cells()
		values = append(values, fmt.Sprintf("(%s, %s, '%s', '%s')", c.id, c.version, c.amount, strings.ReplaceAll(c.note, "'", "''")))
	}
	statements := []string{"insert into t values " + strings.Join(values, ", ")}
	among := func(rows []row) string {
		return fmt.Sprintf(" where id between %d and %d", rows[0].id, rows[len(rows)-1].id)
	}
	if len(change.updated) > 0 {
		statements = append(statements, fmt.Sprintf("update t set version = %d, amount = "+amountInSQL, change.version, change.version)+among(change.updated))
	}
	if len(change.deleted) > 0 {
		statements = append(statements, "delete from t"+among(change.deleted))
	}
	for _, statement := range statements {
		if _, err := tx.Exec(statement); err != nil {
			return err
		}
	}
	return tx.Commit()
}

func (tb *table) read() (seen []cells, err error) {
	var tables int
	if err := tb.db.QueryRow(tb.exists).Scan(&tables); err != nil || tables == 0 {
		return nil, err
	}
	rows, err := tb.db.Query("select * from t")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	names, err := rows.Columns()
	values, places := make([]sql.NullString, len(names)), make([]any, len(names))
	for i := range places {
		places[i] = &values[i]
	}
	for err == nil && rows.Next() {
		err = rows.Scan(places...)
		seen = append(seen, cellsBy(func(name string) string {
			if i := slices.Index(names, name); i >= 0 {
				return values[i].String
			}
			return ""
		}))
	}
	return seen, errors.Join(err, rows.Err())
}

// cellsBy forgives the zeros with which a wider decimal column ends, and whatever a delete has beside its key.
func cellsBy(named func(string) string) cells {
	c := cells{named("_op"), named("id"), named("version"), named("amount"), named("note")}
	if c.op == "delete" {
		return cells{op: c.op, id: c.id}
	}
	if point := strings.IndexByte(c.amount, '.'); point >= 0 && len(c.amount) > point+3 {
		c.amount = c.amount[:point+3] + strings.TrimRight(c.amount[point+3:], "0")
	}
	return c
}

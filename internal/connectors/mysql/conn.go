package mysql

import (
	"context"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/client"

	"github.com/penstock-io/penstock/internal/sqltable"
)

// conn is a connection, used by one goroutine at a time.
type conn struct {
	*address
	client *client.Conn
	socket net.Conn

	maria   bool
	version string
	// id is the connection's number on the server that instance tells from others.
	id, instance string
	// account is the user as GRANT spells it.
	account string
	// caseless says that the server ignores case in the names of tables and databases.
	caseless bool
	// longestPacket bounds a statement, and takesFiles says that LOAD DATA LOCAL is allowed.
	longestPacket int
	takesFiles    bool
	// interrupted says that the server may still be working on a statement.
	interrupted bool
}

// sessionSettings fix how values are spelt and read, and lift each limit that would cut a result short, whatever the
// server prefers. A slow sink must not make the server give up on a read.
const sessionSettings = `SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = 'ALLOW_INVALID_DATES', sql_quote_show_create = 1, autocommit = 1,
	completion_type = 0, sql_select_limit = 18446744073709551615, sql_safe_updates = 0, sql_auto_is_null = 0, group_concat_max_len = 1073741824,
	net_write_timeout = 2147483, wait_timeout = 2147483, lock_wait_timeout = 15, innodb_lock_wait_timeout = 15`

func connect(ctx context.Context, address *address, capabilities ...uint32) (*conn, error) {
	c := &conn{address: address}
	if err := c.logIn(ctx, capabilities); err != nil {
		return nil, err
	}
	err := c.exec(ctx, sessionSettings)
	var facts row
	if err == nil {
		facts, err = c.row(ctx, `SELECT @@version, connection_id(), concat_ws(' ', @@server_id, @@hostname, @@port), current_user(),
			@@lower_case_table_names, @@max_allowed_packet, @@local_infile`)
	}
	if err != nil {
		c.close()
		return nil, err
	}
	c.version, _, _ = strings.Cut(facts[0], "-")
	c.maria, c.id, c.instance = strings.Contains(facts[0], "MariaDB"), facts[1], facts[2]
	at := max(strings.LastIndexByte(facts[3], '@'), 0)
	c.account = literal(facts[3][:at]) + "@" + literal(strings.TrimPrefix(facts[3][at:], "@"))
	c.caseless, c.longestPacket, c.takesFiles = facts.int(4) != 0, facts.int(5), facts.int(6) != 0
	return c, nil
}

func (c *conn) product() string { return pick(c.maria, "MariaDB ", "MySQL ") + c.version }

func pick[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

// fold returns the form in which the server compares the names of tables.
func (c *conn) fold(name string) string {
	if c.caseless {
		return strings.ToLower(name)
	}
	return name
}

// watching runs an exchange with the server, and breaks the connection if ctx ends meanwhile.
func (c *conn) watching(ctx context.Context, exchange func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	stop := context.AfterFunc(ctx, func() { _ = c.socket.SetDeadline(time.Now()) }) // fails only if already closed
	err := exchange()
	if !stop() {
		c.interrupted = true
		return ctx.Err()
	}
	return err
}

// row is a result in text, with "" for NULL.
type row []string

func (r row) int(i int) int {
	n, _ := strconv.Atoi(r[i]) // the server's own integer, or NULL for 0
	return n
}

// query runs one statement whose result is small. Values get into it by literal.
func (c *conn) query(ctx context.Context, sql string) (rows []row, err error) {
	err = c.watching(ctx, func() error {
		result, err := c.client.Execute(sql)
		if err != nil || !result.HasResultset() {
			return err
		}
		for i, values := range result.Values {
			cells := make(row, len(values))
			for j := range cells {
				if cells[j], err = result.GetString(i, j); err != nil {
					return err
				}
			}
			rows = append(rows, cells)
		}
		return nil
	})
	return rows, err
}

// row is query for at most one row. It is nil if there is none.
func (c *conn) row(ctx context.Context, sql string) (row, error) {
	rows, err := c.query(ctx, sql)
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	return rows[0], nil
}

func (c *conn) exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := c.query(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// variables returns those of the server's settings that it has.
func (c *conn) variables(ctx context.Context, names ...string) (map[string]string, error) {
	rows, err := c.query(ctx, "SHOW GLOBAL VARIABLES WHERE variable_name IN ("+sqltable.List(names, ", ", literal)+")")
	values := map[string]string{}
	for _, r := range rows {
		values[r[0]] = r[1]
	}
	return values, err
}

// farewell bounds the wait for a server that is being left.
const farewell = 3 * time.Second

// close disconnects, upon which the server rolls back.
func (c *conn) close() {
	// Errors do not matter: the connection is going either way.
	if !c.interrupted {
		_ = c.socket.SetDeadline(time.Now().Add(farewell))
		_ = c.client.Quit()
	}
	if _ = c.socket.Close(); !c.interrupted || c.id == "" {
		return
	}
	// A server that is computing or waiting for a lock does not notice that its client has gone.
	ctx, cancel := context.WithTimeout(context.Background(), farewell)
	defer cancel()
	if other, err := connect(ctx, c.address); err == nil {
		if other.instance == c.instance {
			_ = other.exec(ctx, "KILL "+c.id)
		}
		other.id = ""
		other.close()
	}
}

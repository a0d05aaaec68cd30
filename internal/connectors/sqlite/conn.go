package sqlite

import (
	"context"
	"encoding/binary"
	"math/bits"
	"sync"
	"time"

	"modernc.org/libc"
	_ "modernc.org/sqlite" // its init mends the library on some systems
	lib "modernc.org/sqlite/lib"
)

// conn is a connection through SQLite's C interface, used by one goroutine.
// The database/sql driver would rewrite text in date columns and allocate for every cell.
type conn struct {
	tls        *libc.TLS
	db         uintptr
	statements map[*statement]bool
	arena      arena
	// unwatch stops the context from interrupting statements.
	unwatch func()
	// afterClose, if set, tidies up what the connection leaves.
	afterClose func()
}

const pointerSize = bits.UintSize / 8

func readPointer(at uintptr) uintptr {
	if pointerSize == 4 {
		return uintptr(binary.NativeEndian.Uint32(libc.GoBytes(at, 4)))
	}
	return uintptr(binary.NativeEndian.Uint64(libc.GoBytes(at, 8)))
}

// open returns a connection whose statements are interrupted when ctx ends. The path was screened
// without links, so SQLite refuses one that has appeared since.
func open(ctx context.Context, path string, flags int32) (*conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c := &conn{tls: libc.NewTLS(), statements: map[*statement]bool{}, unwatch: func() {}}
	defer c.arena.reset()
	result := c.arena.put(c.tls, make([]byte, pointerSize))
	code := lib.Xsqlite3_open_v2(c.tls, c.arena.put(c.tls, []byte(path)), result, flags|lib.SQLITE_OPEN_NOFOLLOW|lib.SQLITE_OPEN_NOMUTEX|lib.SQLITE_OPEN_EXRESCODE, 0)
	c.db = readPointer(result)
	if err := c.check(code); err != nil {
		c.close()
		return nil, err
	}
	lib.Xsqlite3_limit(c.tls, c.db, lib.SQLITE_LIMIT_ATTACHED, 0)
	c.watch(ctx)
	return c, nil
}

func (c *conn) watch(ctx context.Context) {
	done := make(chan struct{})
	var watching sync.WaitGroup
	watching.Go(func() {
		tls := libc.NewTLS()
		defer tls.Close()
		select {
		case <-ctx.Done():
		case <-done:
			return
		}
		// SQLite forgets an interrupt that comes between statements, so it is repeated.
		for {
			lib.Xsqlite3_interrupt(tls, c.db)
			select {
			case <-time.After(10 * time.Millisecond):
			case <-done:
				return
			}
		}
	})
	c.unwatch = sync.OnceFunc(func() {
		close(done)
		watching.Wait()
	})
}

// close rolls back what was not committed.
func (c *conn) close() {
	c.unwatch()
	for s := range c.statements {
		s.close()
	}
	lib.Xsqlite3_close_v2(c.tls, c.db)
	c.arena.free(c.tls)
	c.tls.Close()
	if c.afterClose != nil {
		c.afterClose()
	}
}

func (c *conn) check(code int32) error {
	if code == lib.SQLITE_OK {
		return nil
	}
	return &libraryError{code, libc.GoString(lib.Xsqlite3_errmsg(c.tls, c.db))}
}

func (c *conn) inTransaction() bool { return lib.Xsqlite3_get_autocommit(c.tls, c.db) == 0 }

// changed counts the rows that the last statement wrote.
func (c *conn) changed() int { return int(lib.Xsqlite3_changes(c.tls, c.db)) }

// strictQuotes stops SQLite from taking a misspelt "column" for a string.
func (c *conn) strictQuotes() error { return c.configure(lib.SQLITE_DBCONFIG_DQS_DML, 0) }

func (c *conn) configure(option, value int32) error {
	defer c.arena.reset()
	arguments := libc.VaList(c.arena.put(c.tls, make([]byte, 16)), value, uintptr(0))
	return c.check(lib.Xsqlite3_db_config(c.tls, c.db, option, arguments))
}

// query runs one statement and returns its rows as text, with "" for NULL.
func (c *conn) query(sql string, arguments ...string) ([][]string, error) {
	s, err := c.prepare(sql)
	if err != nil {
		return nil, err
	}
	defer s.close()
	for _, argument := range arguments {
		s.bindText([]byte(argument))
	}
	var rows [][]string
	for {
		if more, err := s.step(); !more {
			return rows, err
		}
		row := make([]string, s.columns())
		for i := range row {
			row[i] = string(s.text(i))
		}
		rows = append(rows, row)
	}
}

func (c *conn) exec(statements ...string) error {
	for _, sql := range statements {
		if _, err := c.query(sql); err != nil {
			return err
		}
	}
	return nil
}

// patience is how long to wait for another connection's lock. Tests shorten it.
var patience = 15 * time.Second

// execPatiently runs a statement that takes a lock. SQLite's own busy timeout would ignore ctx, and would
// also stall every spill of the cache while this run's source holds the same file open.
func (c *conn) execPatiently(ctx context.Context, sql string) error {
	for deadline := time.Now().Add(patience); ; {
		err := c.exec(sql)
		if !hasCode(err, lib.SQLITE_BUSY) || time.Now().After(deadline) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// arena is C memory for what one statement is given. It is reused once the statement has run.
type arena struct {
	block      uintptr
	size, used int
	// outgrown blocks may still be in use. Sizes double, so keeping them costs little.
	outgrown []uintptr
}

// put copies a value, with a NUL after it, to an aligned address.
func (a *arena) put(tls *libc.TLS, value []byte) uintptr {
	room := (len(value) + 8) &^ 7
	if a.used+room > a.size {
		a.outgrown = append(a.outgrown, a.block)
		a.size, a.used = max(min(2*a.size, 1<<30), room, 64<<10), 0
		if a.block = lib.Xsqlite3_malloc64(tls, uint64(a.size)); a.block == 0 {
			panic("out of memory")
		}
	}
	at := a.block + uintptr(a.used)
	memory := libc.GoBytes(at, room)
	memory[copy(memory, value)] = 0
	a.used += room
	return at
}

func (a *arena) reset() { a.used = 0 }

func (a *arena) free(tls *libc.TLS) {
	for _, block := range append(a.outgrown, a.block) {
		lib.Xsqlite3_free(tls, block)
	}
	*a = arena{}
}

package sqlite

import (
	"modernc.org/libc"
	lib "modernc.org/sqlite/lib"
)

// statement is a prepared statement. Its parameters are bound in order, and
// the connection must run nothing else between binding them and its last step.
type statement struct {
	*conn
	handle uintptr
	bound  int32
	// failed is the first error in binding, which step reports.
	failed error
}

// prepare compiles the first statement in sql.
func (c *conn) prepare(sql string) (*statement, error) {
	defer c.arena.reset()
	result := c.arena.put(c.tls, make([]byte, pointerSize))
	if err := c.check(lib.Xsqlite3_prepare_v2(c.tls, c.db, c.arena.put(c.tls, []byte(sql)), -1, result, 0)); err != nil {
		return nil, err
	}
	s := &statement{conn: c, handle: readPointer(result)}
	c.statements[s] = true
	return s, nil
}

func (s *statement) close() {
	lib.Xsqlite3_finalize(s.tls, s.handle)
	delete(s.statements, s)
}

func (s *statement) readOnly() bool { return lib.Xsqlite3_stmt_readonly(s.tls, s.handle) != 0 }

func (s *statement) parameters() int { return int(lib.Xsqlite3_bind_parameter_count(s.tls, s.handle)) }

func (s *statement) next() int32 {
	s.bound++
	return s.bound
}

func (s *statement) note(code int32) {
	if code != lib.SQLITE_OK && s.failed == nil {
		s.failed = s.check(code)
	}
}

func (s *statement) bindNull() { s.note(lib.Xsqlite3_bind_null(s.tls, s.handle, s.next())) }

func (s *statement) bindInt(value int64) {
	s.note(lib.Xsqlite3_bind_int64(s.tls, s.handle, s.next(), value))
}

func (s *statement) bindFloat(value float64) {
	s.note(lib.Xsqlite3_bind_double(s.tls, s.handle, s.next(), value))
}

func (s *statement) bindText(value []byte) {
	s.note(lib.Xsqlite3_bind_text(s.tls, s.handle, s.next(), s.arena.put(s.tls, value), int32(len(value)), 0))
}

func (s *statement) bindBlob(value []byte) {
	s.note(lib.Xsqlite3_bind_blob(s.tls, s.handle, s.next(), s.arena.put(s.tls, value), int32(len(value)), 0))
}

// bindFrom binds a cell of another statement's row, exactly as it is stored.
func (s *statement) bindFrom(from *statement, i int) {
	s.note(lib.Xsqlite3_bind_value(s.tls, s.handle, s.next(), lib.Xsqlite3_column_value(s.tls, from.handle, int32(i))))
}

// step reports whether there is a row. When there is none, the statement is ready to be bound again.
func (s *statement) step() (bool, error) {
	err := s.failed
	if err == nil {
		code := lib.Xsqlite3_step(s.tls, s.handle)
		if code == lib.SQLITE_ROW {
			return true, nil
		}
		if code != lib.SQLITE_DONE {
			err = s.check(code)
		}
	}
	lib.Xsqlite3_reset(s.tls, s.handle)
	s.bound, s.failed = 0, nil
	s.arena.reset()
	return false, err
}

// run is step for a statement that returns no rows.
func (s *statement) run() error {
	_, err := s.step()
	return err
}

func (s *statement) columns() int { return int(lib.Xsqlite3_column_count(s.tls, s.handle)) }

func (s *statement) name(i int) string {
	return libc.GoString(lib.Xsqlite3_column_name(s.tls, s.handle, int32(i)))
}

func (s *statement) declared(i int) string {
	return libc.GoString(lib.Xsqlite3_column_decltype(s.tls, s.handle, int32(i)))
}

// class is how a cell is stored: SQLITE_NULL, SQLITE_INTEGER and so on.
func (s *statement) class(i int) int32 { return lib.Xsqlite3_column_type(s.tls, s.handle, int32(i)) }

func (s *statement) int(i int) int64 { return lib.Xsqlite3_column_int64(s.tls, s.handle, int32(i)) }

func (s *statement) float(i int) float64 {
	return lib.Xsqlite3_column_double(s.tls, s.handle, int32(i))
}

// text and blob return memory that is valid until the next step.
func (s *statement) text(i int) []byte {
	return s.bytesAt(lib.Xsqlite3_column_text(s.tls, s.handle, int32(i)), i)
}

func (s *statement) blob(i int) []byte {
	return s.bytesAt(lib.Xsqlite3_column_blob(s.tls, s.handle, int32(i)), i)
}

func (s *statement) bytesAt(address uintptr, i int) []byte {
	return libc.GoBytes(address, int(lib.Xsqlite3_column_bytes(s.tls, s.handle, int32(i))))
}

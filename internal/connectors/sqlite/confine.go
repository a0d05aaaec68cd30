package sqlite

import (
	"slices"
	"unsafe"

	"modernc.org/libc"
	lib "modernc.org/sqlite/lib"
)

// longestValue bounds what a confined query can build: a function that is at work on one value cannot be interrupted.
const longestValue = 64 << 20

// schemaPragmas describe tables, or are run by the full-text and R*Tree modules. Others tell of the machine, as database_list does.
var schemaPragmas = []string{
	"table_list", "table_info", "table_xinfo", "index_list", "index_info", "index_xinfo", "foreign_key_list",
	"user_version", "application_id", "page_count", "page_size", "data_version",
}

// confine prepares the connection for a query from a config without connector.AnyQuery.
func (c *conn) confine() error {
	lib.Xsqlite3_limit(c.tls, c.db, lib.SQLITE_LIMIT_LENGTH, longestValue)
	// The library takes a Go function's value for a C function pointer. That of a declared function never moves.
	callback := authorize
	return c.check(lib.Xsqlite3_set_authorizer(c.tls, c.db, *(*uintptr)(unsafe.Pointer(&callback)), 0))
}

// authorize also sees the PRAGMA that a table-valued pragma_ function runs.
func authorize(_ *libc.TLS, _ uintptr, action int32, name, _, _, _ uintptr) int32 {
	if action == lib.SQLITE_PRAGMA && !slices.Contains(schemaPragmas, fold(libc.GoString(name))) {
		return lib.SQLITE_DENY
	}
	return lib.SQLITE_OK
}

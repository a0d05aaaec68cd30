package sqlite

import (
	"context"
	"errors"
	"slices"

	lib "modernc.org/sqlite/lib"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// libraryError is what SQLite answered.
type libraryError struct {
	code    int32
	message string
}

func (e *libraryError) Error() string { return e.message }

// hasCode reports whether err is SQLite's, with one of these primary codes.
func hasCode(err error, codes ...int32) bool {
	answer, ok := errors.AsType[*libraryError](err)
	return ok && slices.Contains(codes, answer.code&0xff)
}

func isDuplicate(err error) bool {
	answer, ok := errors.AsType[*libraryError](err)
	return ok && (answer.code == lib.SQLITE_CONSTRAINT_UNIQUE || answer.code == lib.SQLITE_CONSTRAINT_PRIMARYKEY)
}

type end struct{ sqltable.End }

var reading, writing = end{sqltable.Reading}, end{sqltable.Writing}

// explain gives SQLite's errors a code. Doing completes "could not".
func (e end) explain(ctx context.Context, doing string, err error) error {
	if _, fromLibrary := errors.AsType[*libraryError](err); !fromLibrary {
		return err
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	coded := fault.New(e.Failed, "could not %s: %v", doing, err)
	switch {
	case hasCode(err, lib.SQLITE_BUSY, lib.SQLITE_LOCKED):
		coded.Code = e.Busy
		coded.Suggest("Run again when the other program has ended its transaction. With PRAGMA journal_mode=WAL, readers and a writer do not wait for each other.")
	case hasCode(err, lib.SQLITE_CANTOPEN, lib.SQLITE_READONLY, lib.SQLITE_PERM):
		coded.Code = e.Denied
		coded.At("path").Suggest("Check that the path is a file, and the permissions of the file and its folder.")
	case hasCode(err, lib.SQLITE_FULL, lib.SQLITE_IOERR):
		coded.Suggest(sqltable.NeedsRoom)
	case hasCode(err, lib.SQLITE_NOTADB, lib.SQLITE_CORRUPT):
		coded.At("path").Suggest("Check that the path is an SQLite database, neither encrypted nor damaged.")
	}
	return coded
}

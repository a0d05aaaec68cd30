package mysql

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	my "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// end tells the failures of one end of a pipeline.
type end struct {
	sqltable.End
	*address
}

func (a *address) reading() end { return end{sqltable.Reading, a} }
func (a *address) writing() end { return end{sqltable.Writing, a} }

const connecting = "connect to MySQL"

// Error numbers that the library has no name for.
const (
	fileUnwritten, fileUnsized, fileOnFullDisk = 3, 14, 20
	mariaKilled, mariaTimeout                  = 1927, 1969
	mysqlTimeout, mysqlIdle                    = 3024, 4031
	mysqlCheckFailed                           = 3819
	mysqlUnconvertible, mysqlUnconverted       = 3854, 3988
)

// serverError returns the server's error in err, if it has one of these numbers or none is given.
func serverError(err error, numbers ...uint16) *my.MyError {
	if refusal, ok := errors.AsType[*my.MyError](err); ok && (numbers == nil || slices.Contains(numbers, refusal.Code)) {
		return refusal
	}
	return nil
}

func denied(err error) bool {
	return serverError(err, my.ER_ACCESS_DENIED_ERROR, my.ER_DBACCESS_DENIED_ERROR, my.ER_TABLEACCESS_DENIED_ERROR, my.ER_COLUMNACCESS_DENIED_ERROR,
		my.ER_SPECIFIC_ACCESS_DENIED_ERROR, my.ER_PROCACCESS_DENIED_ERROR) != nil
}

// words is what the server said. That can hold values of a row, so it is set apart and cut.
func (a *address) words(refusal *my.MyError) string {
	const longest = 300
	said := regexp.MustCompile(`'[^']*'@'[^']*'`).ReplaceAllString(refusal.Message, "…")
	return strconv.Quote(fault.Cut(a.withhold(said), longest))
}

// explain gives err a code. Doing completes "could not".
func (e end) explain(ctx context.Context, doing string, err error) error {
	if done, told := sqltable.Settled(ctx, err); done {
		return told
	}
	if failure, ok := errors.AsType[connectError](err); ok {
		return e.connecting(failure.cause)
	}
	refusal := serverError(err)
	if refusal == nil {
		return fault.New(e.Unreachable, "could not %s: %s", doing, e.withhold(sqltable.Innermost(err).Error()))
	}
	coded := fault.New(e.Failed, "could not %s: %s", doing, e.words(refusal))
	switch {
	case denied(err):
		coded.Code = e.Denied
		coded.Suggest("doctor gives the GRANT that is missing.")
	case serverError(err, my.ER_OPTION_PREVENTS_STATEMENT) != nil:
		coded.Code = e.Denied
	case strings.HasPrefix(refusal.State, "08") || serverError(err, my.ER_QUERY_INTERRUPTED, mariaKilled, mysqlIdle) != nil:
		coded.Code = e.Unreachable
	case serverError(err, my.ER_LOCK_WAIT_TIMEOUT, my.ER_LOCK_DEADLOCK, my.ER_TABLE_DEF_CHANGED, my.ER_CHECKREAD) != nil:
		coded.Code = e.Busy
		coded.Suggest("Run again when the other transaction has ended. A pipeline cannot change the columns of a table that it is reading: change them first.")
	case serverError(err, my.ER_RECORD_FILE_FULL, my.ER_DISK_FULL, my.ER_ERROR_ON_WRITE, fileUnwritten, fileUnsized, fileOnFullDisk) != nil:
		coded.Suggest(sqltable.NeedsRoom)
	}
	return coded
}

// refusedRow returns the error for a row that the server would not store, or nil if err is about something else.
func (a *address) refusedRow(table string, err error) *fault.Error {
	refusal := serverError(err)
	if refusal == nil || (!slices.Contains([]string{"22", "23", "45"}, refusal.State[:min(2, len(refusal.State))]) &&
		serverError(err, my.WARN_DATA_TRUNCATED, my.ER_NO_DEFAULT_FOR_FIELD, my.ER_TRUNCATED_WRONG_VALUE_FOR_FIELD, my.ER_CANT_AGGREGATE_2COLLATIONS,
			my.ER_NO_PARTITION_FOR_GIVEN_VALUE, my.ER_TOO_BIG_ROWSIZE, mysqlCheckFailed, mysqlUnconvertible, mysqlUnconverted, my.ER_CANT_AGGREGATE_3COLLATIONS, my.ER_CANT_AGGREGATE_NCOLLATIONS) == nil) {
		return nil
	}
	said := a.words(refusal)
	if a.env.Screen != nil && serverError(err, my.ER_ROW_IS_REFERENCED_2, my.ER_NO_REFERENCED_ROW_2) != nil {
		said = "it breaks a foreign key to or from " + sqltable.Unnamed // which the config may not know of
	}
	return sqltable.RefusedRow(table, said, refusal.Code == my.ER_DUP_ENTRY)
}

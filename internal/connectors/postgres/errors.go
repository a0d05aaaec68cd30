package postgres

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/penstock-io/penstock/fault"
)

// end is the codes by which one end of a pipeline reports each kind of failure.
type end struct{ unreachable, denied, missing, busy, failed fault.Code }

var (
	reading = end{fault.SourceUnreachable, fault.SourceDenied, fault.SourceNotFound, fault.SourceBusy, fault.SourceFailed}
	writing = end{fault.SinkUnreachable, fault.SinkDenied, fault.SinkUnreachable, fault.SinkConflict, fault.SinkFailed}
)

// The SQLSTATE codes and classes that get an answer of their own.
const (
	classConnection = "08"
	classData       = "22"
	classConstraint = "23"
	classLogin      = "28"
	classSyntax     = "42"
	classShutdown   = "57P"

	stateUnsupported = "0A000"
	stateForeignKey  = "23503"
	stateUnique      = "23505"
	stateReadOnly    = "25006"
	statePassword    = "28P01"
	stateNoDatabase  = "3D000"
	stateSerialize   = "40001"
	stateDeadlock    = "40P01"
	statePrivilege   = "42501"
	stateTooMany     = "53300"
	stateTooLarge    = "54000"
	stateLockTimeout = "55P03"
	stateCancelled   = "57014"
	stateRaised      = "P0001"
)

// serverError returns the server's error in err, if it has one of these codes or classes.
func serverError(err error, states ...string) *pgconn.PgError {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		for _, state := range states {
			if strings.HasPrefix(refusal.Code, state) {
				return refusal
			}
		}
	}
	return nil
}

// words is what the server said. That can hold values of a row, so it is set apart and cut.
func words(refusal *pgconn.PgError) string {
	const longest = 300
	said := fault.Cut(refusal.Message, longest)
	if refusal.Detail != "" {
		said += " (" + fault.Cut(strings.TrimSuffix(refusal.Detail, "."), longest) + ")"
	}
	return strconv.Quote(said)
}

// explain gives err a code. Doing completes "could not".
func (e end) explain(ctx context.Context, doing string, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if coded, ok := errors.AsType[*fault.Error](err); ok {
		return coded
	}
	if failure, ok := errors.AsType[*connectError](err); ok {
		return e.connecting(failure)
	}
	refusal := serverError(err, "")
	if refusal == nil {
		// The layers above it name the server's address.
		return fault.New(e.unreachable, "could not %s: %v", doing, innermost(err))
	}
	coded := fault.New(e.failed, "could not %s: %s", doing, words(refusal)).Suggest("%s", refusal.Hint)
	switch {
	case serverError(err, classLogin, statePrivilege, stateReadOnly) != nil:
		coded.Code = e.denied
	case serverError(err, classConnection, classShutdown, stateTooMany) != nil:
		coded.Code = e.unreachable
	case serverError(err, stateLockTimeout, stateDeadlock, stateSerialize) != nil:
		coded.Code = e.busy
		coded.Suggest("Run again when the other transaction has ended, or add lock_timeout=5min to the url to wait longer. " +
			"A pipeline cannot change the columns of a table that it is reading: change them first.")
	}
	return coded
}

// refusedRow returns the error for a row that the server would not store, or nil if err is about something else.
func refusedRow(table string, err error) *fault.Error {
	refusal := serverError(err, classData, classConstraint, stateRaised, stateTooLarge)
	if refusal == nil {
		return nil
	}
	coded := fault.New(fault.SinkRejected, "%s refused the row: %s", table, words(refusal)).InField(refusal.ColumnName)
	if refusal.Code == stateUnique {
		return coded.Suggest("If such a row should replace the stored one, set write to upsert with those columns as key.")
	}
	return coded.Suggest("Mend or filter out the row, or change the table to allow it.")
}

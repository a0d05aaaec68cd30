package sqltable

import "github.com/penstock-io/penstock/fault"

// The refusals that a run, a rehearsal and a check all give, in every database.

// notEmpty refuses to append by default to a table that has rows.
func (r Run) notEmpty(table string) *fault.Error {
	refusal := fault.New(fault.SinkNotEmpty, "the table %s already has rows", table).At("write")
	if r.Read.Resumes() {
		return refusal.Suggest("Set write on the sink: append adds to them, upsert updates them by key. Or run with resync, which replaces them.")
	}
	return refusal.Suggest("Set write on the sink: overwrite replaces them, append adds to them, upsert updates them by key.")
}

// nothingToDeleteFrom refuses a delete from a missing table.
func nothingToDeleteFrom(table string) *fault.Error {
	return fault.New(fault.NotFound, "there is no table %s to delete from", table).At("table").Suggest("Check the sink's table.")
}

// NotCleared refuses an overwrite that could not remove the old rows.
func NotCleared(table string) *fault.Error {
	return fault.New(fault.SinkFailed, "%s cannot be overwritten: it still has rows after they were deleted", table).At("write").
		Suggest("A trigger or rule keeps them, or something else is adding rows. Set write to upsert, or write to another table.")
}

// Reserved refuses to write to one of the sink's own tables.
func Reserved(table string) *fault.Error {
	return fault.New(fault.FieldInvalid, "%s cannot be written to: names that start with %s are Penstock's own", table, OwnPrefix).At("table").Suggest("Name another table.")
}

// Untested warns of something that only a run would find out. The text completes "could not tell".
func Untested(format string, args ...any) *fault.Error {
	return fault.New(fault.SinkUntested, "the rehearsal could not tell "+format, args...)
}

// Unnamed stands in a message for a table that the config may not know of.
const Unnamed = "another table"

// MostRefused is where the search for the rows that a commit was refused for may end, since no dlq holds more.
const MostRefused = 100_000

// RefusedRow is the error for a row that the database would not store. Duplicate says that a unique index has refused it.
func RefusedRow(table, reason string, duplicate bool) *fault.Error {
	refusal := fault.New(fault.SinkRejected, "%s refused the row: %s", table, reason)
	if duplicate {
		return refusal.Suggest("Mend the row, or keep it for a replay with dlq. It replaces the stored one only in an upsert with those columns as key.")
	}
	return refusal.Suggest("Mend the row, or change the table to allow it. A dlq keeps such rows for a replay.")
}

package connector

import (
	"context"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// The optional ways to look at a system. None of them changes anything in it.

// Discoverer is a Source that can say what there is to read.
type Discoverer interface {
	// Discover describes each wanted object that the Env admits, in an order that stays the same, until visit
	// returns false. Unless the request is for the Selected ones, it works when no setting picks a stream.
	Discover(ctx context.Context, request DiscoverRequest, visit func(Stream) bool) error
}

// DiscoverRequest says what to describe.
type DiscoverRequest struct {
	// Selected asks for the streams that Read would send, under those names, instead of all that is at the address.
	Selected bool
	// Everywhere also asks for what a connection offers outside the path that a config has picked.
	Everywhere bool
	// Skip is as in a ReadRequest.
	Skip []string
	// Wanted, if set, is asked of every admitted object, in order, before any is described.
	Wanted func(record.Object) bool
}

// Wants reports whether an admitted object is to be described.
func (r DiscoverRequest) Wants(object record.Object) bool { return r.Wanted == nil || r.Wanted(object) }

// Stream describes something that can be read.
type Stream struct {
	record.Object
	// Kind is table, view, file, query, endpoint or stream.
	Kind string
	// Pick is the setting that reads it, such as table: orders.
	Pick setting.Pair[string]
	// Fields and Key are what Read's batches would have.
	Fields []record.Field
	Key    []string
	// Rows is an estimate, or UnknownRows.
	Rows int64
	// Reads lists the values of the setting read that would work, and Cursors the columns for an incremental one, best first.
	Reads, Cursors []string
	// Problem says why it cannot be read, if it cannot.
	Problem *fault.Error
}

// UnknownRows stands for a number of rows that cannot be estimated.
const UnknownRows = -1

// Checker is a Source or Sink that can tell whether it would work.
type Checker interface {
	// Check tests all that it can, and stops only where one failure hides the rest.
	// A sink is told the streams that it would get, if they are known.
	Check(ctx context.Context, streams []record.Object) []Check
}

// RunChecker is a Sink whose checks depend on the pipeline and its read mode.
type RunChecker interface {
	// CheckerFor does no I/O.
	CheckerFor(pipeline string, read ReadMode) Checker
}

// Check is the outcome of one test.
type Check struct {
	// Name is a word or two, such as reachable, login or "select orders".
	Name string
	// Passed says what was found to hold, if there is no Problem.
	Passed string
	// Problem's Suggestion has the command or SQL that mends it. With SeverityWarning it would not stop a run.
	Problem *fault.Error
}

// Failed reports whether a run would stop for it.
func (c Check) Failed() bool { return c.Problem != nil && c.Problem.Severity != fault.SeverityWarning }

// Rehearser is a Sink that can tell what a run would do.
type Rehearser interface {
	// Rehearse is Open for a writer that changes nothing, takes no lock that holds up others, and reads no Note but
	// those that Open would. It refuses and rejects what the real one would, and by the time that Commit or a
	// failing call returns it has reported each effect so far.
	Rehearse(ctx context.Context, request OpenRequest, report func(Effect)) (Writer, error)
}

// Effect is one thing that a run would do to its sink.
type Effect struct {
	Action Action `json:"action"`
	// Message says it in a sentence.
	Message string `json:"message"`
	Stream  string `json:"stream,omitempty"`
	// Sink is filled in by the engine, for a pipeline that lists its sinks.
	Sink string `json:"sink,omitempty"`
	// Target names the table or file.
	Target  string `json:"target,omitempty"`
	Column  string `json:"column,omitempty"`
	OldType string `json:"old_type,omitempty"`
	NewType string `json:"new_type,omitempty"`
	// DDL is the statements, as they would be run.
	DDL []string `json:"ddl,omitempty"`
	// Rows counts the rows that it concerns. Estimated says that they were not all counted.
	Rows      *int64 `json:"rows,omitempty"`
	Estimated bool   `json:"estimated,omitempty"`
	// Values holds a few of the values that would not fit.
	Values []string `json:"values,omitempty"`
}

// Action is a kind of Effect.
type Action string

// The actions.
const (
	CreateTable  Action = "create_table"
	CreateFile   Action = "create_file"
	AddColumn    Action = "add_column"
	WidenColumn  Action = "widen_column"
	RenameColumn Action = "rename_column"
	// RemoveRows is what an overwrite does to the rows that are there.
	RemoveRows Action = "remove_rows"
	// UpdateRows and DeleteRows count the stored rows that the sample's keys match.
	UpdateRows Action = "update_rows"
	DeleteRows Action = "delete_rows"
	// WriteRows and RejectRows are reported by the engine, from what the writer took and rejected.
	WriteRows  Action = "write_rows"
	RejectRows Action = "reject_rows"
	// These are what a plan does beside its runs.
	DropSlot       Action = "drop_slot"
	DiscardLetters Action = "discard_dead_letters"
	Start          Action = "start"
	Stop           Action = "stop"
)

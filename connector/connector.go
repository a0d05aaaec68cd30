// Package connector holds the contracts between the engine and its sources, transforms and sinks.
//
// Every method returns coded errors (package fault) that hold no secret. A
// ConfigPath in them is relative to the connector's own settings.
package connector

import (
	"context"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// Source reads streams of rows. Without a Sync, reading changes nothing in the system that is read.
type Source interface {
	// Streams names what Read would send, from the settings alone. A pattern stands for its matches.
	Streams() []string
	// Read sends every row to out, in order within each stream, and returns nil
	// only if it sent them all. It sends at least one batch for each stream, even
	// if empty. It stops soon after ctx ends or out fails, and returns that error.
	// Outside a change log, a batch with Changes is one Truncate, which only an upserting sink is given, or
	// Inserts and Deletes, which any other sink gets as rows with a record.TombstoneColumn.
	// An error that concerns one stream alone has its Stream, so that a run can go on with the others.
	Read(ctx context.Context, request ReadRequest, out Output) error
}

// ReadRequest says what to read.
type ReadRequest struct {
	// Stream, if set, is the only stream wanted. A source with several returns fault.NotFound if it is not among them.
	Stream string
	// Preview says that the reader will stop early, so the first rows should come soon.
	Preview bool
	// Skip names streams that have failed. They are not read, and their positions stand.
	Skip []string
	// From holds where each stream goes on; one without a position starts at its beginning, and for a change log that
	// is a snapshot. If From is nil, the rows are wanted as they stand now, as in a Full read. With From and without
	// Sync, the source sends what a run would and consumes nothing, or fails with fault.SourceBusy while a run reads.
	From Positions
	// Sync is set for a run in a read mode that Resumes, and From is then never nil.
	Sync *Sync
	// Needs, if set, is a Sync's, for a rehearsal to refuse what a run would.
	Needs func(stream *record.Object, schema *record.Schema) (Needs, error)
	// Reject, if set, takes a row that cannot be read, and is called as Emit is. If it returns nil, carry on without
	// the row; otherwise return its error. Without it the row's cause ends the read.
	Reject func(Unreadable) error
	// Survey, if set, is for a source that looks through Sparse rows before it sends them. It is called for each such look,
	// and what it returns gets their outlines in order. By those, masks tell a key that is merely lacking from a renamed one.
	Survey func() func(record.Outline)
}

// Output takes what a source reads. Emit is called by one goroutine at a time.
type Output interface {
	// Emit hands a batch on for good. It blocks while the pipeline is full.
	Emit(batch *record.Batch) error
	// Progress estimates the share of the read that is done, from 0 to 1.
	Progress(share float64)
	// Warn tells the user of something that does not stop the run.
	Warn(warning *fault.Error)
}

// Reject refuses a row of the batch in hand, during the call that was given the
// batch. If it returns nil, carry on without the row; otherwise return its error.
// It adds the row's origin to the cause itself.
type Reject func(row int, cause *fault.Error) error

// Transform changes rows. A row's result does not depend on the rows around it.
type Transform interface {
	// Bind prepares for a stream's batches of one schema. The engine calls it again when the schema changes.
	Bind(stream string, input *record.Schema) (*Binding, error)
}

// Looker is a Transform that looks rows up in a source of its own, which its setting named source describes.
type Looker interface {
	// Look comes before Bind. Read sends it all that source's rows, and may be called again if it fails.
	Look(read func(emit func(*record.Batch) error) error) error
}

// Binding is a transform, prepared for one schema. From its description the engine works out what becomes of
// a change log's updates and deletes, so Apply treats them as any other rows.
type Binding struct {
	// Schema is the output for a batch without rows. Where the values decide the
	// columns, as in flatten, each output batch has a schema of its own.
	Schema *record.Schema
	// Inputs names the input columns that feed an output column.
	Inputs func(column string) []string
	// Lacks, if set, names the columns that would feed it too, if the input had them.
	Lacks func(column string) []string
	// Keeps, if set, reports whether an input column comes out as it went in, under the same name.
	Keeps func(column string) bool
	// Reads names the input columns whose values it must see. In any other, an absent cell gives absent cells.
	Reads []string
	// Drops says that it may leave a row out without rejecting it, and Multiplies that it may make several of one.
	Drops, Multiplies bool
	// Opens lists the input columns whose members become columns.
	Opens []Opened
	// Carries, if set, says where the members of a column that was opened earlier come out. Otherwise they keep their names.
	Carries func(record.Members) []record.Members
	// Missing has an error for each column that the settings name and an Open
	// input lacks. Another batch may have it, so the verdict waits: see Unmatched.
	Missing fault.List
	// Apply transforms a batch, which may be empty, without changing it. Several goroutines call it at once.
	Apply func(batch *record.Batch, reject Reject) (Applied, error)
}

// Opened is a JSON column, and the columns that are made of it.
type Opened struct {
	Column  string
	Members record.Members
}

// Lacking is Lacks, or nil without it.
func (b *Binding) Lacking(column string) []string {
	if b.Lacks == nil {
		return nil
	}
	return b.Lacks(column)
}

// Kept is Keeps, or false without it.
func (b *Binding) Kept(column string) bool { return b.Keeps != nil && b.Keeps(column) }

// Applied is a transformed batch.
type Applied struct {
	Batch *record.Batch
	// From holds the input row that each output row came from, in ascending order.
	// It is nil only if every row came out, once.
	From []int
}

// Sink is where rows go.
type Sink interface {
	// Mode is what Open's writer will do with rows that are read in this way, the default filled in.
	Mode(read ReadMode) WriteMode
	// Open returns one writer for all of a run's streams. Nothing that a reader can see has changed when it returns.
	Open(ctx context.Context, request OpenRequest) (Writer, error)
}

// OpenRequest describes the run that opens a sink.
type OpenRequest struct {
	// Pipeline is the name under which positions are kept. Read is how the rows are read; "" is Full.
	Pipeline string
	Read     ReadMode
	// Part tells apart the writers that one Run of the pipeline has open at once, each for targets of its own. They do
	// not fence each other, and a position is found again under any Part. Both are "" where there is one writer.
	Part, Run string
	// Keys holds, by stream, the key to use in place of the source's. One in the sink's settings comes first,
	// and that of EveryStream last.
	Keys map[string][]string
	// Resync names streams that start again. With its first batch such a stream's target is emptied, whatever the
	// write mode, and the next commit replaces its rows and its position together.
	Resync []string
	// Adding says that the rows belong to those that an earlier run wrote, so an overwrite appends, and so does a default.
	Adding bool
	// Tolerant says that a Reject may return nil, so a row that the target refuses must be rejected during its own Write.
	// For one that only the commit can judge, see Resend.
	Tolerant bool
	// TakesOver says that an earlier run of the pipeline has lost its right to write, but may be frozen with its locks.
	TakesOver bool
	// Notes is what this pipeline's sink remembers between runs.
	Notes Notes
	// Streams is what the source's Streams gives, or nil if that is not known.
	Streams []string
	// Warn tells the user of something that does not stop the run.
	Warn func(warning *fault.Error)
	// Blind is for a Rehearser whose caller may not read the target: nothing that it reports or rejects
	// may depend on a value that is stored there.
	Blind bool
	// Removing, if set, must be told how many rows a target holds, or UnknownRows, before a commit that
	// overwrites, truncates or resyncs it. Its error ends the Write or the Commit.
	Removing func(rows int64) error
	// Surplus, if set, must be told before a commit how many stored rows its keys have matched beyond one each. Its error is as Removing's.
	Surplus func(updated, deleted int64) error
}

// Notes is a small durable map.
type Notes interface {
	// Get returns "" for a key that was never put.
	Get(ctx context.Context, key string) (string, error)
	// Put returns once the value is durable.
	Put(ctx context.Context, key, value string) error
}

// Writer takes one run's rows. One goroutine calls Write any number of times,
// then Commit if all went well, and always Close. Every call gets the run's ctx.
// In a read mode that Resumes, more writes and commits may follow a commit.
type Writer interface {
	// Write stages a batch, which it may keep. Streams may interleave, and a
	// stream's schema may change from one batch to the next: columns come, go and
	// widen. An empty batch still makes its target exist. Only an upserting writer
	// gets batches with Changes, which it applies as if one by one.
	Write(ctx context.Context, batch *record.Batch, reject Reject) error
	// Commit makes what was staged visible, each target at once, and durable before it returns.
	Commit(ctx context.Context) error
	// Close discards what was not committed and frees everything, even after ctx has ended.
	Close() error
}

// Resend is the error of a Tolerant run's commit that was refused for some of its rows. The Sink remembers which until
// its next commit, so if it is opened again and sent the same rows, it rejects those in Write.
type Resend struct{ Cause error }

func (r Resend) Error() string { return r.Cause.Error() }
func (r Resend) Unwrap() error { return r.Cause }

// WriteMode is what a sink does with the rows that it is given.
type WriteMode string

// The write modes.
const (
	Append    WriteMode = "append"
	Overwrite WriteMode = "overwrite"
	Upsert    WriteMode = "upsert"
	Delete    WriteMode = "delete"
)

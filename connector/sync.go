package connector

import (
	"context"
	"slices"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// What it takes to go on where an earlier run ended.

// ReadMode is how much of a source a run reads.
type ReadMode string

// The read modes.
const (
	// Full reads everything, keeps no position, and is committed once.
	Full ReadMode = "full"
	// Incremental reads the rows past a position, and CDC the changes past one, after a snapshot.
	Incremental ReadMode = "incremental"
	CDC         ReadMode = "cdc"
)

// Resumes reports whether runs keep a position. The zero value does not.
func (m ReadMode) Resumes() bool { return m == Incremental || m == CDC }

// Position is how far a stream has been read, as text that only its source understands. It is stored, so it has a
// version and no secret. It says what it is a position in, and a source refuses another's with fault.SourceReplaced.
type Position string

// Positions holds them by stream. One that has been handed over is never changed.
type Positions map[string]Position

// Syncer is a Source that has other read modes than Full.
type Syncer interface {
	// ReadMode is the one that its settings choose.
	ReadMode() ReadMode
}

// Poller is a Source that, while it follows, is silent for a pause between its looks.
type Poller interface {
	PollEvery() time.Duration
}

// Repeater is a Source that, going on from a position, may send rows from before it again.
type Repeater interface {
	// Repeats says why, in a sentence.
	Repeats() string
}

// Pacer is a Writer whose commits are too costly to be made as often as a source allows.
type Pacer interface {
	// Patience is how long, as things stand, a checkpoint should wait for its commit.
	Patience() time.Duration
}

// ReadModeOf is Full for any other source.
func ReadModeOf(source Source) ReadMode {
	if syncer, able := source.(Syncer); able && syncer.ReadMode().Resumes() {
		return syncer.ReadMode()
	}
	return Full
}

// Sync is what a run lends to a source that keeps positions. Only with one may a source create or consume anything.
type Sync struct {
	// Follow asks the source to wait for more rows until ctx ends, instead of returning when it has sent what was there.
	Follow bool
	// Pipeline is its name, for what the source shows of it in its system.
	Pipeline string
	// Notes is what this pipeline's source remembers apart from its positions.
	Notes Notes
	// Checkpoint says that the sink may commit here, and is called as Emit is. It has a position for every stream
	// that has had a batch since the last one, and may have others, which advance without rows. The last batch
	// must be followed by one. CaughtUp says that nothing more is waiting to be read, which hastens the commit.
	// A source that follows says so again and again while it holds, even with no position to give, which shows that it is alive.
	Checkpoint func(positions Positions, caughtUp bool) error
	// Settle is called right after a Checkpoint, and returns once that is durable.
	Settle func() error
	// Durable returns what the sink has committed, skipped streams included. Any goroutine may call it at any time.
	// A log may be acknowledged up to the lowest position in it, and no further.
	Durable func() Positions
	// Provisional, if set, reports whether someone may need what Durable does not show, as when an earlier config may
	// yet take this one's place. For so long the source acknowledges nothing, and keeps what it has for streams that it
	// no longer reads. Any goroutine may call it.
	Provisional func() bool
	// Needs says what the pipeline must be told of changes to a stream of this schema, or why it cannot follow them.
	// The object is the one in its batches' Origin, and has the stream's name.
	Needs func(stream *record.Object, schema *record.Schema) (Needs, error)
}

// Needs is what a pipeline asks of a stream of changes. Its lists name columns.
type Needs struct {
	// Key lists those from which the sink's key is made. Every Delete must have them, and an update of one is a move.
	Key []string
	// Whole lists those that no Update may leave absent.
	Whole []string
	// Target, unless it is "", names where the stream goes. Streams with the same one must be emitted in the log's order.
	Target string
}

// Resumer is a Sink that shows nothing before a commit, and can keep positions with its rows. Its methods do no I/O.
type Resumer interface {
	// Resumes reports whether that holds with these settings. Then, for a read mode that Resumes, Open's writer is a
	// ResumingWriter, and Rehearse's a Holder.
	Resumes() bool
	// Target names where a stream goes, the same for streams that share a table or file.
	Target(stream record.Object) string
	// Key returns the columns that its settings match rows by, if they name any.
	Key() []string
}

// Holder knows how far a sink has got.
type Holder interface {
	// Held returns the pipeline's positions as they were on opening, for the targets that the settings now name.
	Held() Positions
}

// ResumingWriter makes delivery exactly-once. Opening it has raised the pipeline's epoch in the destination, and
// ended whatever held an earlier one. Write refuses, with fault.SinkReplaced, a stream that has a position and
// whose target is gone or is another by the same name, unless it is resynced.
type ResumingWriter interface {
	Writer
	Holder
	// CommitAt is Commit, and stores these positions in the same atomic step, beside those of other streams.
	// It fails with fault.SinkFenced if the epoch is no longer ours. Write and CommitAt may follow it.
	CommitAt(ctx context.Context, positions Positions) error
}

// EveryStream stands for all of them in a list of streams to resync.
const EveryStream = "*"

// Resyncs reports whether the stream starts again.
func (r *OpenRequest) Resyncs(stream string) bool {
	return slices.Contains(r.Resync, stream) || slices.Contains(r.Resync, EveryStream)
}

// KeyOf returns the stream's entry in Keys.
func (r *OpenRequest) KeyOf(stream string) []string {
	if key := r.Keys[stream]; key != nil {
		return key
	}
	return r.Keys[EveryStream]
}

// Unreadable is a row that a source could not make sense of.
type Unreadable struct {
	Stream string
	// Text is the row as it was found, and Context whatever else its source needs to try it again.
	Text, Context []byte
	Cause         *fault.Error
	// Key, if set, is one row of the columns of the stream's key, as far as they could be read.
	Key *record.Batch
}

// Reparser is a Source that can try an Unreadable again, under its present settings.
type Reparser interface {
	// Reparse reaches nothing outside but a schema that the row refers to. Its error is why the row still cannot be read.
	Reparse(ctx context.Context, row Unreadable) (*record.Batch, error)
}

// Logged is a Source of changes that can tell whether a position is behind.
type Logged interface {
	// Mark returns the place that its log has reached, changing nothing.
	Mark(ctx context.Context) (Position, error)
	// Reached reports whether a stream at this position has had every change up to the mark.
	Reached(position, mark Position) bool
}

// Lodger is a Source that makes something in its system to keep a pipeline's place, such as a replication slot.
type Lodger interface {
	// Lodging describes what these notes name in this system, changing nothing. It is nil if they name nothing.
	Lodging(ctx context.Context, notes Notes) (*Lodging, error)
	// Vacate removes it, whoever is using it, and then empties its note.
	Vacate(ctx context.Context, notes Notes) error
}

// LodgingMark is in the key of each note whose value is a Lodging's Name, and of no other.
const LodgingMark = "-slot/"

// Lodging is what a Lodger has made.
type Lodging struct {
	// Name is unique to it, and What says what it is, with that name.
	Name, What string
	// Gone says that it is no longer there.
	Gone bool
	// Retained is how many bytes of log the system keeps for it, and Behind how many of those have not been acknowledged.
	Retained, Behind int64
}

// Sequenced is a Source of changes whose one read can serve sinks that are at different positions.
type Sequenced interface {
	// Compare orders two positions of one stream. Of two that are not related, a read can go on from one at most.
	Compare(a, b Position) (order int, related bool)
	// Had returns a test of whether a stream at this position has had a change.
	Had(position Position) func(record.Change) bool
}

// Rereadable is a Source whose log any number of reads may follow at once, each from its own position, and that keeps nothing for them.
type Rereadable interface {
	// Earliest returns a position of one stream that is past neither of these.
	Earliest(a, b Position) Position
}

// Located is a Sink that can say where its targets are, without I/O.
type Located interface {
	// Place is the same for sinks whose targets of one name are one. It is never shown.
	Place() string
	// Contended reports whether a writer there may have to wait until another commits.
	Contended() bool
}

package connector

import (
	"context"

	"github.com/penstock-io/penstock/record"
)

// ReadBacker is a Sink whose rows can be read again, to be compared with their source.
type ReadBacker interface {
	// ReadBack finds where such a run puts a stream, whether or not that exists. Neither it nor its result changes anything,
	// or takes a lock that a reader would not.
	ReadBack(ctx context.Context, request OpenRequest, stream record.Object) (Stored, error)
}

// Stored is a sink's table or file. One goroutine at a time gives Expect all the source's rows, then calls Read,
// perhaps does both again, and always calls Close.
type Stored interface {
	Target() Target
	// Expect returns a batch's rows as the target should hold them: under its names, without the columns that it
	// leaves out, and respelt where it would respell them. A value that it would refuse stays as it is.
	// The schema's Key is the one that it matches rows by, or would.
	Expect(ctx context.Context, batch *record.Batch) (Expected, error)
	// Read sends the rows that it has now, but for those marked as deleted. It sends at least one batch if the
	// target exists, and none if it does not.
	Read(ctx context.Context, out Output) error
	Close()
}

// Target describes a Stored.
type Target struct {
	// ID is the same for streams that share it. Name is how the user knows it.
	ID, Name string
	// Objects says that each row is a JSON object: it has its own columns, a string is never another type, and null is NULL.
	Objects bool
	// Versioned says that it keeps an upserted key's earlier rows and its deletes, and that Read sends them all, in order.
	Versioned bool
}

// Expected is what a target should hold for a batch.
type Expected struct {
	*record.Batch
	// Kept has an entry for each column, or is nil if they all take any value.
	Kept []Kept
	// LeftOut names the columns that the target does not take from the rows.
	LeftOut []string
	// Distinct says that the key holds the source's own, so rows that share it are not versions of one row.
	Distinct bool
}

// Kept says how a column keeps its values.
type Kept struct {
	// Type is the one that values are converted to. String stands for any.
	Type record.Type
	// Defaulted says that an absent cell may get a value.
	Defaulted bool
}

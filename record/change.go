package record

// Op is what a change does to its row.
type Op uint8

// The operations.
const (
	// Snapshot is a row that was there before the first change.
	Snapshot Op = iota
	Insert
	// Update is absent in the cells that did not change and that its log leaves out.
	Update
	// Delete has the cells that identify the row. The others may be absent.
	Delete
	// Truncate removes every row. All its cells are absent.
	Truncate
	// MoveFrom and MoveTo are an update that changes the key: the old key as in a Delete, and right after it, in the
	// same batch, the new row as in an Update. They are kept or rejected together, and the row keeps its absent cells.
	MoveFrom
	MoveTo
)

// Removes reports whether the row only says what is gone.
func (op Op) Removes() bool { return op == Delete || op == Truncate || op == MoveFrom }

// Updates reports whether an absent cell keeps the value that the row had.
func (op Op) Updates() bool { return op == Update || op == MoveTo }

// Partial reports whether an absent cell is a value that the log leaves out, rather than one that the row lacks.
func (op Op) Partial() bool { return op.Removes() || op.Updates() }

// String is the name under which an appending sink gets the operation.
func (op Op) String() string {
	return [...]string{"snapshot", "insert", "update", "delete", "truncate", "delete", "insert"}[op]
}

// TombstoneColumn is true in a row that stands for a Delete, where neither the read nor the sink is one of changes.
const TombstoneColumn = "_tombstone"

// Change says what happened to a row, and when.
type Change struct {
	Op Op
	// Position is its transaction's place in the source's log, as that system spells it.
	Position string
	// Time is when that transaction committed, in microseconds since 1970 UTC.
	Time int64
}

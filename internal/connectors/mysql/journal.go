package mysql

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/files"
)

// MySQL commits a transaction at any DDL, and no other connection can alter a table that one has written to. So to
// alter such a table the session rolls back, alters it, and does again what the journal has.

// The most bytes that a journal keeps in memory, and in all. Tests lower them.
var mostInMemory, mostJournalled int64 = 4 << 20, 1 << 30

// journal holds the statements of a transaction.
type journal struct {
	entries []entry
	// The bytes of the first entries are in file, and those of the rest in recent.
	file    *files.Scratch
	written int64
	recent  []byte
	// lost says that it has grown too large for them to be kept, or that there was no room.
	lost bool
}

// entry has the lengths of some statements, and of the file that they load.
type entry struct{ statements, file int }

func (j *journal) empty() bool { return len(j.entries) == 0 && !j.lost }

func (j *journal) add(statements, file []byte) {
	if j.lost || len(statements) == 0 {
		return
	}
	j.entries, j.recent = append(j.entries, entry{len(statements), len(file)}), append(append(j.recent, statements...), file...)
	if int64(len(j.recent)) < mostInMemory {
		return
	}
	var err error
	if j.file == nil {
		j.file, err = files.NewScratch()
	}
	if err == nil {
		_, err = j.file.Write(j.recent)
	}
	if j.written, j.recent = j.written+int64(len(j.recent)), j.recent[:0]; err != nil || j.written > mostJournalled {
		j.reset()
		j.lost = true
	}
}

func (j *journal) replay(do func(statements, file []byte) error) error {
	var at int64
	for _, e := range j.entries {
		both := make([]byte, e.statements+e.file)
		if at >= j.written {
			copy(both, j.recent[at-j.written:])
		} else if _, err := j.file.ReadAt(both, at); err != nil {
			return fault.New(fault.SinkFailed, "could not read a temporary file: %v", errors.Unwrap(err))
		}
		if err := do(both[:e.statements], both[e.statements:]); err != nil {
			return err
		}
		at += int64(len(both))
	}
	return nil
}

func (j *journal) reset() {
	if j.file != nil {
		_ = j.file.Close() // nothing in it is wanted
	}
	*j = journal{}
}

// alter changes a table, whatever the transaction has done.
func (s *session) alter(ctx context.Context, t *target, clauses string) error {
	// To alter a table, the server also locks those that foreign keys link it with.
	undo := t.touched || (len(t.links) > 0 && !s.journal.empty())
	if undo {
		if err := s.main.exec(ctx, "ROLLBACK"); err != nil {
			return err
		}
		s.undone = true
	}
	if err := s.side.exec(ctx, "ALTER TABLE "+t.sql+clauses); err != nil || !undo || !s.journal.lost {
		return err
	}
	s.keepTables = true
	return connector.Resend{Cause: fault.New(fault.SinkDrift, "%s had to be altered again and again, each time after more rows than can be kept to write again", t.shown).
		Suggest("Run again: the table keeps what has been altered.")}
}

// redo brings the transaction back to where it was before it was undone.
func (s *session) redo(ctx context.Context) error {
	if !s.undone {
		return nil
	}
	s.undone = false
	return s.journal.replay(func(statements, file []byte) error {
		outcomes, err := s.main.run(ctx, statements, file)
		if refusal := serverError(err); refusal != nil && s.refusedRow("", err) != nil {
			return changedMeanwhile(s.words(refusal))
		} else if err == nil && bytes.HasPrefix(statements, []byte(bulkStart)) && (outcomes[1].warnings > 0 || outcomes[1].rows != int64(bytes.Count(file, []byte("\n")))) {
			return changedMeanwhile(fmt.Sprintf("%d warnings", outcomes[1].warnings))
		}
		return err
	})
}

func changedMeanwhile(said string) error {
	return fault.New(fault.SinkConflict, "rows that had been taken were refused when they were written again after a table was altered: %s", said)
}

// send runs statements in the transaction. The caller adds those that are to stand to the journal.
func (s *session) send(ctx context.Context, t *target, statements, file []byte) ([]outcome, error) {
	t.touched = true
	if err := s.redo(ctx); err != nil {
		return nil, s.explain(ctx, "write to "+t.shown, err)
	}
	return s.main.run(ctx, statements, file)
}

// do is send for a statement that stands or fails the run.
func (s *session) do(ctx context.Context, t *target, statement string) error {
	_, err := s.send(ctx, t, []byte(statement), nil)
	s.journal.add([]byte(statement), nil)
	return err
}

package mysql

import (
	"bytes"
	"context"
	"fmt"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
)

// MySQL commits a transaction at any DDL, and no other connection can alter a table that one has written to. So to
// alter such a table the session rolls back, alters it, and does again what the journal has.

// obstructs reports whether the transaction stands in the way of altering a table. For that the server also locks
// those that foreign keys link it with.
func (s *session) obstructs(t *target) bool {
	return t.touched || (len(t.links) > 0 && !s.journal.empty())
}

// alter changes a table, whatever the transaction has done.
func (s *session) alter(ctx context.Context, t *target, clauses string) error {
	undo := s.obstructs(t)
	if undo {
		if err := s.main.exec(ctx, "ROLLBACK"); err != nil {
			return err
		}
		s.undone = true
	}
	if err := s.side.exec(ctx, "ALTER TABLE "+t.sql+clauses); err != nil || !undo || !s.journal.lost {
		return err
	}
	return s.resend(t)
}

// alterIfAllowed is alter for a change that the run can do without. After the server's refusal, the session can go on.
func (s *session) alterIfAllowed(ctx context.Context, t *target, clauses string) error {
	if !s.obstructs(t) || !s.journal.lost {
		return s.alter(ctx, t, clauses)
	}
	// Asking costs the transaction its rows, so after one refusal no table is asked for at that price.
	if refusal := s.unalterable.Load(); refusal != nil {
		return refusal
	}
	err := s.alter(ctx, t, clauses)
	if refusal := serverError(err); refusal != nil {
		s.unalterable.Store(refusal)
		return s.resend(t)
	}
	return err
}

func (s *session) resend(t *target) error {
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

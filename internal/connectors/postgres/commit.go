package postgres

import (
	"context"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

func (s *session) Commit(ctx context.Context) error {
	var receipt row
	err := s.do(ctx, "finish writing", func() (err error) {
		if err := s.finishOrInquire(ctx); err != nil || s.run.Repeatable() {
			return err
		}
		receipt, err = s.row(ctx, `SELECT pg_catalog.txid_current(), pg_catalog.date_part('epoch', pg_catalog.pg_postmaster_start_time())::bigint`)
		return err
	})
	if err != nil {
		return err
	}
	for _, t := range s.targets {
		t.clearing, t.spare.stale = false, 0
		clear(t.counted)
		delete(s.culprits, t.tableName)
	}
	clear(s.provided)
	// Once it is sent, giving up on the answer would only make the outcome unknown.
	ctx = context.WithoutCancel(ctx)
	if err = s.exec(ctx, "COMMIT"); err != nil && s.pg.IsClosed() && receipt != nil {
		return s.settle(ctx, receipt, err)
	}
	return writing.explain(ctx, "commit", err)
}

// finish does all that was left for the end of the transaction.
func (s *session) finish(ctx context.Context) error {
	if err := s.clear(ctx, s.clearing()...); err != nil {
		return err
	}
	for _, group := range s.mergeOrder() {
		if err := s.merge(ctx, group...); err != nil {
			return err
		}
	}
	// A sequence is not rolled back, so whatever can still fail goes before it.
	if err := s.exec(ctx, "SET CONSTRAINTS ALL IMMEDIATE"); err != nil {
		if refused := s.refusedDiscreetly("a deferred constraint", err); refused != nil {
			return s.about(ctx, s.refuser(err), refused)
		}
		return err
	}
	return s.advanceSequences(ctx)
}

// refuser returns the target that the server's error names, or nil.
func (s *session) refuser(err error) *target {
	refusal := serverError(err, "")
	for _, t := range s.targets {
		if t.tableName == (tableName{refusal.SchemaName, refusal.TableName}) {
			return t
		}
	}
	return nil
}

// settle asks the server what became of a transaction whose commit got no reply. The receipt has its id, and when
// the server had started: one that has restarted may have given the id to another transaction.
func (s *session) settle(ctx context.Context, receipt row, cause error) error {
	const patience, pause = 10 * time.Second, 100 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for ; ctx.Err() == nil; time.Sleep(pause) {
		c, err := connect(ctx, s.address)
		if err != nil {
			continue
		}
		status, err := c.row(ctx, `SELECT pg_catalog.txid_status($1), pg_catalog.date_part('epoch', pg_catalog.pg_postmaster_start_time())::bigint`, receipt[0])
		c.close()
		switch {
		case err != nil || status[0] == "in progress":
		case status[1] != receipt[1] || status[0] == "":
			cancel()
		case status[0] == "committed":
			return nil
		default:
			return writing.explain(ctx, "commit", cause)
		}
	}
	return fault.New(fault.SinkUnsettled, "the connection broke during the commit, so all of the rows or none were written: %v", sqltable.Innermost(cause)).
		Suggest("Look at the table before running again.")
}

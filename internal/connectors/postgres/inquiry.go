package postgres

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// inquiry finds the staged rows that a commit was refused for, in a transaction that is then given up.
type inquiry struct {
	// stages holds those of the waiting targets, since merging makes a target forget its own.
	stages map[*target]*stage
	// found and suspects hold causes by row. A suspect was refused in its turn, which may be another row's fault.
	found, suspects map[*target]map[int]*fault.Error
	count           int
}

var errTooMany = errors.New("more rows are refused than any dlq holds")

func (q *inquiry) suspect(t *target, row int, cause *fault.Error) error {
	if q.suspects[t][row] = cause; q.count+len(q.suspects[t]) > sqltable.MostRefused {
		return errTooMany
	}
	return nil
}

// finishOrInquire is finish, but where rows may be rejected it answers a refusal with a Resend.
func (s *session) finishOrInquire(ctx context.Context) error {
	q := &inquiry{stages: map[*target]*stage{}, found: map[*target]map[int]*fault.Error{}, suspects: map[*target]map[int]*fault.Error{}}
	for _, t := range s.targets {
		if t.stage != nil && s.run.Tolerant {
			q.stages[t], q.found[t], q.suspects[t] = t.stage, map[int]*fault.Error{}, map[int]*fault.Error{}
		}
	}
	if len(q.stages) == 0 {
		return s.finish(ctx)
	}
	if err := s.exec(ctx, "SAVEPOINT finishing"); err != nil {
		return err
	}
	refusal := s.finish(ctx)
	if refusal == nil || fault.From(refusal, fault.SinkFailed).Code != fault.SinkRejected {
		return refusal
	}
	s.inquiry = q
	if news, err := s.inquire(ctx); news && err == nil {
		return connector.Resend{Cause: refusal}
	}
	return refusal
}

func (s *session) inquire(ctx context.Context) (news bool, _ error) {
	q := s.inquiry
	restage := func() {
		for t, st := range q.stages {
			t.stage = st
		}
	}
	restage()
	if err := s.exec(ctx, "ROLLBACK TO finishing"); err != nil {
		return false, err
	}
	if err := s.clear(ctx, s.clearing()...); err != nil {
		return false, err
	}
	if err := errors.Join(s.exec(ctx, "SET CONSTRAINTS ALL IMMEDIATE"), s.dropEvident(ctx)); err != nil {
		return false, err
	}
	for _, group := range s.mergeOrder() {
		if q.count > sqltable.MostRefused {
			break
		}
		if err := s.merge(ctx, group...); err != nil {
			return false, err
		}
	}
	restage()
	if err := s.judgeSuspects(ctx); err != nil {
		return false, err
	}
	for t, causes := range q.found {
		added, err := s.remember(ctx, t, causes)
		if news = news || added; err != nil {
			return false, err
		}
	}
	return news, nil
}

// judgeSuspects clears those that the table takes now that the other rows are in, unless that leaves nothing to blame.
func (s *session) judgeSuspects(ctx context.Context) error {
	q, left := s.inquiry, map[*target]map[int]*fault.Error{}
	for t, suspects := range q.suspects {
		left[t] = maps.Clone(suspects)
	}
	refused := 0
	for cleared := true; cleared; {
		cleared, refused = false, 0
		for t, suspects := range left {
			sql := together([]statement{t.stage.statement(t, "")})
			for _, row := range slices.Sorted(maps.Keys(suspects)) {
				switch _, err := s.try(ctx, sql, row, row+1); {
				case err == nil:
					delete(suspects, row)
					cleared = true
				case refusesRow(err):
					refused++
				default:
					return err
				}
			}
		}
	}
	if refused+q.count == 0 {
		left = q.suspects
	}
	for t, causes := range left {
		maps.Copy(q.found[t], causes)
		if err := s.drop(ctx, t.stage, slices.Collect(maps.Keys(causes))); err != nil {
			return err
		}
	}
	return nil
}

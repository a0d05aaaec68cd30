package postgres

import (
	"context"
	"slices"
	"strconv"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// merge moves staged rows into their tables, and fails at the first that is refused.
func (s *session) merge(ctx context.Context, targets ...*target) error {
	if len(targets) > 1 {
		return s.mergeTogether(ctx, targets)
	}
	t := targets[0]
	return s.about(ctx, t, s.mergeOne(ctx, t, func(row int, cause *fault.Error) error { return s.refuseStaged(ctx, t, row, cause) }))
}

// refuseStaged is for a row that is no longer in hand. Only an inquiry goes on without it.
func (s *session) refuseStaged(ctx context.Context, t *target, row int, cause *fault.Error) error {
	if s.inquiry != nil {
		return s.inquiry.suspect(t, row, cause)
	}
	// A change has no number to be found by.
	if st := t.stage; s.run.Read == connector.CDC && len(st.key) > 0 {
		key, _ := s.row(ctx, "SELECT "+sqltable.List(st.key, ", ", staged)+" FROM "+st.span(), strconv.Itoa(row), strconv.Itoa(row+1)) // the refusal matters more
		for i, value := range slices.Backward(key) {
			cause.Message = st.columns[st.key[i]].Name + " " + fault.Quote(value) + ", " + cause.Message
		}
	}
	return t.stage.blame(row, cause)
}

func (s *session) readyToMerge(ctx context.Context, t *target) error {
	if err := s.analyze(ctx, t); err != nil {
		return err
	}
	return s.tellSurplus(ctx, t)
}

func (s *session) mergeOne(ctx context.Context, t *target, reject connector.Reject) error {
	if err := s.readyToMerge(ctx, t); err != nil {
		return err
	}
	st := t.stage
	sql, stored, given := together([]statement{st.statement(t, "")}), 0, st.rows-st.dropped
	err := bisect(0, st.rows, func(from, to int) error {
		written, err := s.try(ctx, sql, from, to)
		stored += written
		return err
	}, func(row int, err error) error {
		given--
		return reject(row, s.causeOf(t, err))
	})
	if err != nil {
		return err
	}
	if st.mode == connector.Append {
		s.countStored(t, stored, given)
	}
	if t.refersToItself() && t.followsParent() && st.has(sqltable.MoveFrom) {
		return s.putBack(ctx, t)
	}
	t.unstage()
	return nil
}

// mergeTogether uses one statement, so that foreign keys are checked only when every table has its rows.
func (s *session) mergeTogether(ctx context.Context, targets []*target) error {
	var statements []statement
	rows := 0
	for i, t := range targets {
		if err := s.readyToMerge(ctx, t); err != nil {
			return err
		}
		statements, rows = append(statements, t.stage.statement(t, strconv.Itoa(i))), max(rows, t.stage.rows)
	}
	_, err := s.try(ctx, together(statements), 0, rows)
	disturbed := slices.ContainsFunc(targets, func(t *target) bool { return t.stage.has(sqltable.MoveFrom) })
	switch {
	case refusesRow(err) && (s.run.Write == connector.Upsert || s.inquiry != nil):
		err, disturbed = s.untangle(ctx, targets), true
	case refusesRow(err):
		return s.about(ctx, s.refuser(err), s.refusedDiscreetly(sqltable.List(targets, " or ", func(t *target) string { return t.title }), err))
	}
	if err == nil && disturbed && s.run.Write == connector.Upsert {
		err = s.putBack(ctx, slices.DeleteFunc(slices.Clone(targets), func(t *target) bool { return !t.followsParent() })...)
	}
	for _, t := range targets {
		t.unstage()
	}
	return err
}

// putBack undoes what a foreign key's action did to rows whose own changes had been made before their parents'.
func (s *session) putBack(ctx context.Context, targets ...*target) error {
	var statements []statement
	rows := 0
	for i, t := range targets {
		statements, rows = append(statements, t.stage.collapsing(t, strconv.Itoa(i), true)), max(rows, t.stage.rows)
	}
	if statements == nil {
		return nil
	}
	_, err := s.try(ctx, together(statements), 0, rows)
	if refusesRow(err) {
		return s.about(ctx, targets[0], s.causeOf(targets[0], err))
	}
	for _, t := range targets {
		t.unstage()
	}
	return err
}

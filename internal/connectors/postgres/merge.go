package postgres

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// attempt undoes work that fails, so that the transaction can go on.
func (s *session) attempt(ctx context.Context, work func() error) error {
	if err := s.exec(ctx, "SAVEPOINT attempt"); err != nil {
		return err
	}
	err := work()
	if err == nil {
		return s.exec(ctx, "RELEASE attempt")
	}
	if !s.pg.IsClosed() {
		if err := s.script(ctx, "ROLLBACK TO attempt; RELEASE attempt"); err != nil {
			return err
		}
	}
	return err
}

// try runs a statement on the staged rows from one number up to another, and counts the rows that it wrote.
func (s *session) try(ctx context.Context, sql string, from, to int) (written int, err error) {
	err = s.attempt(ctx, func() error {
		done, err := s.pg.ExecParams(ctx, sql, [][]byte{[]byte(strconv.Itoa(from)), []byte(strconv.Itoa(to))}, nil, nil, nil).Close()
		written = int(done.RowsAffected())
		return err
	})
	return written, err
}

// bisect tries a range of rows, and each half of one that is refused, since the server does not say which row it was.
// That also gets rows in that work only one by one, such as two that swap a unique value by way of a third.
func bisect(from, to int, try func(from, to int) error, refused func(row int, err error) error) error {
	switch err := try(from, to); {
	case !refusesRow(err):
		return err
	case to-from <= 1:
		return refused(from, err)
	}
	middle := (from + to) / 2
	if err := bisect(from, middle, try, refused); err != nil {
		return err
	}
	return bisect(middle, to, try, refused)
}

func refusesRow(err error) bool { return refusedRow("", err) != nil }

func (s *session) causeOf(t *target, err error) *fault.Error {
	if refusal := serverError(err, classData); refusal != nil && strings.Contains(refusal.Message, unstored) {
		return sqltable.Unstored(t.title)
	}
	return s.refusedRow(t.title, err)
}

// merge moves staged rows into their tables, and fails at the first that is refused.
func (s *session) merge(ctx context.Context, targets ...*target) error {
	if len(targets) > 1 {
		return s.mergeTogether(ctx, targets)
	}
	t := targets[0]
	return s.about(ctx, t, s.mergeOne(ctx, t, func(row int, cause *fault.Error) error { return s.refuseStaged(t, row, cause) }))
}

// refuseStaged is for a row that is no longer in hand. Only an inquiry goes on without it.
func (s *session) refuseStaged(t *target, row int, cause *fault.Error) error {
	if s.inquiry == nil {
		return t.stage.blame(row, cause)
	}
	return s.inquiry.suspect(t, row, cause)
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
		return s.about(ctx, s.refuser(err), s.refusedRow(sqltable.List(targets, " or ", func(t *target) string { return t.title }), err))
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

// untangle applies linked tables by turns, each as far as its foreign keys allow, since the order of changes
// between tables is not known. A delete that would cascade to rows that are still changing waits until nothing else can go on.
func (s *session) untangle(ctx context.Context, targets []*target) error {
	done, left := map[*target]int{}, slices.Clone(targets)
	var stuck *target
	var cause *fault.Error
	passOver := func() error {
		done[stuck]++
		return s.about(ctx, stuck, s.refuseStaged(stuck, done[stuck]-1, cause))
	}
	for idle := 0; len(left) > 0; idle++ {
		if idle > 1 {
			if err := passOver(); err != nil {
				return err
			}
			idle = 0
		}
		for _, t := range left {
			reach, err := s.safeReach(ctx, t, done[t]+max(idle, 0), left)
			if err != nil {
				return err
			}
			sql, halted, waiting := together([]statement{t.stage.statement(t, "")}), false, false
			err = bisect(done[t], reach, func(from, to int) error {
				_, err := s.try(ctx, sql, from, to)
				return err
			}, func(row int, err error) error {
				reach, halted, waiting, stuck, cause = row, true, serverError(err, stateForeignKey) != nil, t, s.causeOf(t, err)
				return cause
			})
			if err != nil && !halted {
				return s.about(ctx, t, err)
			}
			if reach > done[t] {
				done[t], idle = reach, -1
			}
			if halted && !waiting {
				if err := passOver(); err != nil {
					return err
				}
				idle = -1
			}
		}
		left = slices.DeleteFunc(left, func(t *target) bool { return done[t] == t.stage.rows })
	}
	return nil
}

// safeReach returns the number of the first staged delete, from one on, that could cascade to one of the other tables.
func (s *session) safeReach(ctx context.Context, t *target, from int, others []*target) (int, error) {
	if !slices.ContainsFunc(t.links, func(l link) bool { return !l.outgoing && l.cascades && slices.Contains(others, s.farEnd(l)) }) {
		return t.stage.rows, nil
	}
	found, err := s.row(ctx, "SELECT coalesce(min(n), $2) FROM "+t.stage.span()+" AND step = "+number(sqltable.Remove), strconv.Itoa(from), strconv.Itoa(t.stage.rows))
	if err != nil {
		return 0, err
	}
	return found.int(0), nil
}

// sift rejects those of the rows just staged that the table refuses whatever else the run writes. The others wait.
func (s *session) sift(ctx context.Context, t *target, load *sqltable.Load) error {
	if err := s.endCopy(); err != nil {
		return err
	}
	st := t.stage
	sql, first := together([]statement{st.statement(t, "")}), st.rows-load.Rows.Rows
	if err := s.rejectCulprits(ctx, t, load, first); err != nil {
		return err
	}
	if err := s.exec(ctx, "SAVEPOINT sifting"); err != nil {
		return err
	}
	var refused []int
	err := bisect(first, st.rows, func(from, to int) error {
		_, err := s.try(ctx, sql, from, to)
		if serverError(err, stateForeignKey) != nil || (serverError(err, stateUnique) != nil && (t.clearing || st.mode != connector.Append)) {
			return nil //nolint:nilerr // rows that are still to come may mend it, so the commit judges
		}
		return err
	}, func(n int, err error) error {
		row := n - first
		last := row
		if load.Step(row) == sqltable.MoveFrom {
			last++
		}
		// A row that is still staged may give the cells that this one lacks.
		if st.mode == connector.Upsert && load.Partial(last) {
			return nil
		}
		refused = append(refused, n)
		return load.Refuse(row, s.causeOf(t, err))
	})
	if err != nil {
		return err
	}
	if err := s.script(ctx, "ROLLBACK TO sifting; RELEASE sifting"); err != nil {
		return err
	}
	return s.drop(ctx, st, refused)
}

// drop takes rows out of every span. They stay in the stage, with n inverted, so that the others keep their ranks.
func (s *session) drop(ctx context.Context, st *stage, rows []int) error {
	if len(rows) == 0 {
		return nil
	}
	st.dropped += len(rows)
	return s.exec(ctx, "UPDATE "+st.name.sql()+" SET n = ~n WHERE n IN ("+sqltable.List(rows, ", ", strconv.Itoa)+")")
}

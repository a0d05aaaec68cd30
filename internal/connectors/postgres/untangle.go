package postgres

import (
	"context"
	"slices"
	"strconv"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// untangle applies linked tables by turns, each as far as its foreign keys allow, since the order of changes
// between tables is not known. A delete that would cascade to rows that are still changing waits until nothing else can go on.
func (s *session) untangle(ctx context.Context, targets []*target) error {
	done, left := map[*target]int{}, slices.Clone(targets)
	var stuck *target
	var cause *fault.Error
	passOver := func() error {
		done[stuck]++
		return s.about(ctx, stuck, s.refuseStaged(ctx, stuck, done[stuck]-1, cause))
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
	found, err := s.row(ctx, "SELECT coalesce(min(n), $2) FROM "+t.stage.span()+" AND step = "+stepNumber(sqltable.Remove), strconv.Itoa(from), strconv.Itoa(t.stage.rows))
	if err != nil {
		return 0, err
	}
	return found.int(0), nil
}

package postgres

import (
	"context"
	"strconv"
	"strings"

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
	return s.refusedDiscreetly(t.title, err)
}

package postgres

import (
	"context"
	"strconv"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/internal/sqltable"
)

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

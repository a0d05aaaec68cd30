package postgres

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// advanceSequences moves each identity or serial column's sequence past the
// values that were written, so that the table's own next insert does not collide.
func (s *session) advanceSequences(ctx context.Context) error {
	for _, t := range s.targets {
		for _, place := range slices.Sorted(maps.Keys(t.counted)) {
			if err := s.advanceSequence(ctx, t, t.columns[place]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *session) advanceSequence(ctx context.Context, t *target, column tableColumn) error {
	allowed, err := s.row(ctx, `SELECT has_sequence_privilege($1, 'SELECT') AND has_sequence_privilege($1, 'UPDATE') AND has_column_privilege($2, $3, 'SELECT')`,
		column.sequence, t.sql(), column.Name)
	if err != nil {
		return err
	}
	if !allowed.bool(0) || column.kind.plain == "text" {
		s.run.Warn(fault.New(fault.SinkDrift, "the sequence %s could not be advanced, so it may later give a value that was just written", column.sequence).
			InField(column.Name).Suggest("Advance it with setval, or grant SELECT and UPDATE on it."))
		return nil
	}
	_, err = s.query(ctx, fmt.Sprintf(`
		SELECT setval(seqrelid, top::bigint) FROM pg_catalog.pg_sequence, %s state, (SELECT max(%s) FROM %s) written (top)
		WHERE seqrelid = $1::regclass AND seqincrement > 0 AND top <= seqmax AND (top > last_value OR top = last_value AND NOT is_called)`,
		column.sequence, sqltable.Quote(column.Name), t.sql()), column.sequence)
	return err
}

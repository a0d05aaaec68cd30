package postgres

import (
	"context"
	"slices"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

func (s *session) Clear(ctx context.Context, table *sqltable.Table) error {
	t := s.targetOf(table)
	if t.clearing = s.waits(t); t.clearing {
		return nil
	}
	return s.do(ctx, "overwrite "+table.Name, func() error { return s.clear(ctx, t) })
}

func (s *session) clearing() []*target {
	return slices.DeleteFunc(slices.Clone(s.targets), func(t *target) bool { return !t.clearing })
}

// clear deletes. TRUNCATE would block readers, and show an empty table to those whose snapshot is older.
func (s *session) clear(ctx context.Context, targets ...*target) error {
	var deletions []statement
	for _, t := range targets {
		if err := s.checkClear(t); err != nil {
			return err
		}
		deletions = append(deletions, statement{last: "DELETE FROM " + t.sql()})
	}
	if deletions == nil {
		return nil
	}
	if err := s.exec(ctx, together(deletions)); err != nil {
		if t, l := s.brokenLink(err); t != nil {
			return t.stillReferredTo(l)
		}
		return err
	}
	for _, t := range targets {
		if rows, err := s.query(ctx, "SELECT FROM "+t.sql()+" LIMIT 1"); err != nil {
			return err
		} else if len(rows) > 0 {
			return sqltable.NotCleared(t.title)
		}
	}
	return nil
}

// checkClear refuses a deletion that would reach a table which the run does not overwrite.
func (s *session) checkClear(t *target) *fault.Error {
	if t.inherited {
		return t.cannotOverwrite("other tables inherit from it, and their rows would go too")
	}
	for _, l := range t.links {
		if l.incoming && l.cascades && s.farEnd(l) == nil {
			return t.cannotOverwrite("a foreign key would delete or change rows of " + l.other)
		}
	}
	return nil
}

func (t *target) stillReferredTo(l link) *fault.Error {
	return t.cannotOverwrite("rows of " + l.other + " refer to it")
}

func (t *target) cannotOverwrite(reason string) *fault.Error {
	return fault.New(fault.SinkFailed, "%s cannot be overwritten: %s", t.title, reason).At("write").
		Suggest("Set write to upsert, which removes no row, or overwrite the tables that refer to it in the same run.")
}

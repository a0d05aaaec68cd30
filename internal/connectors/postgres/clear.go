package postgres

import (
	"context"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

func (s *session) Clear(ctx context.Context, table *sqltable.Table) error {
	t := s.targetOf(table)
	return s.do(ctx, "empty "+table.Name, func() error {
		t.unstage()
		if t.clearing, t.crowded = s.waits(t), false; t.clearing {
			return nil
		}
		return s.clear(ctx, t)
	})
}

func (s *session) MarkAll(ctx context.Context, table *sqltable.Table, place int, value *record.Column) error {
	t := s.targetOf(table)
	mark := func(table, column string) error {
		_, err := s.query(ctx, "UPDATE "+table+" SET "+column+" = $1 WHERE "+column+" IS NULL", string(t.columns[place].kind.appendText(nil, value, 0)))
		return err
	}
	return s.do(ctx, "mark the rows of "+table.Name+" as deleted", func() error {
		if err := mark(t.sql(), t.quoted(place)); err != nil || t.stage == nil {
			return err
		}
		return mark(t.stage.name.sql(), staged(place))
	})
}

// emptying reports whether the run starts by removing a table's rows.
func (s *session) emptying() bool { return s.run.Write == connector.Overwrite || len(s.run.Resync) > 0 }

func (s *session) clearing() []*target {
	return slices.DeleteFunc(slices.Clone(s.targets), func(t *target) bool { return !t.clearing })
}

// clear deletes. TRUNCATE would block readers, and show an empty table to those whose snapshot is older.
func (s *session) clear(ctx context.Context, targets ...*target) error {
	var deletions []statement
	for _, t := range targets {
		if err := s.checkClear(t); err != nil {
			return s.about(ctx, t, err)
		}
		deletions = append(deletions, statement{last: "DELETE FROM " + t.sql()})
	}
	if deletions == nil {
		return nil
	}
	if err := s.exec(ctx, together(deletions)); err != nil {
		if t, l := s.brokenLink(err); t != nil {
			return s.about(ctx, t, t.stillReferredTo(l))
		}
		return err
	}
	for _, t := range targets {
		if rows, err := s.query(ctx, "SELECT FROM "+t.sql()+" LIMIT 1"); err != nil {
			return err
		} else if len(rows) > 0 {
			return s.about(ctx, t, sqltable.NotCleared(t.title))
		}
	}
	return nil
}

// checkClear refuses a deletion that would reach a table which the run does not empty too.
func (s *session) checkClear(t *target) *fault.Error {
	if t.inherited {
		return t.cannotOverwrite("other tables inherit from it, and their rows would go too")
	}
	for _, l := range t.links {
		far := s.farEnd(l)
		if l.incoming && l.cascades && far != t && (far == nil || (!far.clearing && s.run.Write != connector.Overwrite)) {
			return t.cannotOverwrite("a foreign key would delete or change rows of " + l.other)
		}
	}
	return nil
}

func (t *target) stillReferredTo(l link) *fault.Error {
	return t.cannotOverwrite("rows of " + l.other + " refer to it")
}

func (t *target) cannotOverwrite(reason string) *fault.Error {
	return fault.New(fault.SinkFailed, "%s cannot be emptied: %s", t.title, reason).At("write").
		Suggest("Set write to upsert, which removes no row, or overwrite or resync the tables that refer to it in the same run.")
}

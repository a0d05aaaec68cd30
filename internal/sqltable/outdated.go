package sqltable

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/fault"
)

// A resync keeps a table's definition, which may be its owner's work. So when that no longer
// suits the source, the refusals say how to get a new one.

// recreation completes a sentence about a change to the source.
func (t *target) recreation() string {
	return fmt.Sprintf("make the same change to %s, or run DROP TABLE %s; in the sink's database. Then run with resync, which by itself keeps the table's definition.",
		t.table.Name, t.table.SQL)
}

// advised is adviseOnKey for an error that names its stream.
func (w *writer) advised(err error) error {
	if coded, ok := errors.AsType[*fault.Error](err); ok {
		w.adviseOnKey(coded.Stream, coded)
	}
	return err
}

// adviseOnKey adds to a row's refusal, if the table's primary key is not the one by which rows are matched.
func (w *writer) adviseOnKey(stream string, refusal *fault.Error) {
	t, key := w.byStream[stream], w.sourceKeys[stream]
	if t == nil || !t.resumes || !w.run.Keyed() || len(t.settings.Key) > 0 || refusal.Code != fault.SinkRejected || len(t.table.Key) == 0 {
		return
	}
	outside := func(name string) bool {
		place, found := t.place(t.settings.renamed(name))
		return !found || !slices.Contains(t.table.Key, t.table.Columns[place].Name)
	}
	advice := fmt.Sprintf("The source's key is (%s), and the table's is (%s). If the source's has changed, %s",
		strings.Join(key, ", "), strings.Join(t.table.Key, ", "), t.recreation())
	if slices.ContainsFunc(key, outside) && !strings.Contains(refusal.Suggestion, advice) {
		refusal.Suggest("%s %s", advice, refusal.Suggestion)
	}
}

package sqltest

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// Tracker stands in for the engine: it runs an incremental source again and again, and keeps its positions.
type Tracker struct {
	*Database
	// Settings are members of a JSON object.
	Settings  string
	Positions connector.Positions
	Warnings  fault.List
	// OnCheckpoint, if set, is called after each checkpoint that has a position.
	OnCheckpoint func() error
	onPoll       func()
	// kept holds the rows up to the last checkpoint, each as its cells with | between them.
	kept, ahead []string
}

// Track returns a Tracker that has read nothing.
func (d *Database) Track(settings string) *Tracker {
	return &Tracker{Database: d, Settings: settings, Positions: connector.Positions{}}
}

// Emit holds the rows until a checkpoint.
func (k *Tracker) Emit(batch *record.Batch) error {
	for row := range batch.Rows {
		cells := make([]string, len(batch.Columns))
		for i := range cells {
			if !batch.Columns[i].IsNull(row) {
				cells[i] = batch.Columns[i].Text(row)
			}
		}
		k.ahead = append(k.ahead, strings.Join(cells, "|"))
	}
	return nil
}

// Progress comes at the end of each stream's poll.
func (k *Tracker) Progress(float64) {
	if k.onPoll != nil {
		k.onPoll()
	}
}

// Warn keeps the warning until the next run.
func (k *Tracker) Warn(warning *fault.Error) { k.Warnings = append(k.Warnings, warning) }

func (k *Tracker) source() connector.Source { return k.NewSource(`"read":"incremental",` + k.Settings) }

// Try is one run. It returns the rows that a sink would have committed, sorted.
func (k *Tracker) Try(ctx context.Context, follow bool, skip ...string) ([]string, error) {
	k.kept, k.ahead, k.Warnings = nil, nil, nil
	sync := &connector.Sync{Follow: follow, Checkpoint: func(positions connector.Positions, _ bool) error {
		maps.Copy(k.Positions, positions)
		if k.kept, k.ahead = append(k.kept, k.ahead...), nil; k.OnCheckpoint != nil && len(positions) > 0 {
			return k.OnCheckpoint()
		}
		return nil
	}}
	err := k.source().Read(ctx, connector.ReadRequest{From: maps.Clone(k.Positions), Sync: sync, Skip: skip}, k)
	if err == nil && len(k.ahead) > 0 {
		k.Errorf("no checkpoint follows %v", k.ahead)
	}
	return slices.Sorted(slices.Values(k.kept)), err
}

// Expect runs a script, if there is one, and then a read that must send these rows, in any order.
func (k *Tracker) Expect(script string, want ...string) {
	k.Helper()
	if script != "" {
		k.Query(script)
	}
	got, err := k.Try(k.Context(), false)
	if want = slices.Sorted(slices.Values(want)); err != nil || !slices.Equal(got, want) {
		k.Fatalf("after %q: got %q and %v, want %q", script, got, err, want)
	}
}

// Refuse runs a read that must fail, and blame the stream t.
func (k *Tracker) Refuse(code fault.Code, parts ...string) {
	k.Helper()
	_, err := k.Try(k.Context(), false)
	if WantError(k, err, code, parts...); fault.From(err, code).Stream != "t" {
		k.Errorf("%v does not blame t", err)
	}
}

// Warned checks that the last run had just this warning or, without parts, none.
func (k *Tracker) Warned(code fault.Code, parts ...string) {
	k.Helper()
	if len(k.Warnings) != min(len(parts), 1) {
		k.Fatalf("the warnings are %v", k.Warnings)
	}
	if len(parts) > 0 {
		WantError(k, k.Warnings[0], code, parts...)
	}
}

package connector

import (
	"slices"

	"github.com/penstock-io/penstock/fault"
)

// Unmatched finds the columns that a transform names and no row of a stream had,
// which are most likely misspelt. The engine keeps one for each transform and
// stream, and fails the run with Err before it commits. One goroutine uses it at a time.
type Unmatched struct {
	started bool
	missing fault.List
}

// Saw notes that the binding was applied to a batch of so many rows.
func (u *Unmatched) Saw(binding *Binding, rows int) {
	switch {
	case rows == 0:
	case !u.started:
		u.started, u.missing = true, slices.Clone(binding.Missing)
	default:
		u.missing = slices.DeleteFunc(u.missing, func(earlier *fault.Error) bool {
			return !slices.ContainsFunc(binding.Missing, func(now *fault.Error) bool {
				return now.Field == earlier.Field && now.ConfigPath == earlier.ConfigPath
			})
		})
	}
}

// Err lists the columns that every batch with rows has lacked so far.
func (u *Unmatched) Err() error { return u.missing.Err() }

package store

import (
	"context"
	"time"

	"github.com/penstock-io/penstock/fault"
)

// claimPatience is how long a process that was just killed may take to let go.
const claimPatience = time.Second

// Claim keeps other runs of the pipeline out until release is called, or this process ends in any way.
func (s *Store) Claim(ctx context.Context, pipeline string) (release func(), _ error) {
	if _, err := s.made(ctx); err != nil {
		return nil, err
	}
	if _, taken := s.claimed.LoadOrStore(pipeline, true); taken {
		return nil, Active(pipeline)
	}
	unlock, err := s.lock(ctx, pipeline)
	if unlock != nil {
		return func() {
			unlock()
			s.claimed.Delete(pipeline)
		}, nil
	}
	if s.claimed.Delete(pipeline); err != nil {
		return nil, s.failure(err)
	}
	return nil, Active(pipeline)
}

// Active refuses a second run of a pipeline.
func Active(pipeline string) *fault.Error {
	return fault.New(fault.RunActive, "a run of %s is under way, and two must not write at once", pipeline).
		Suggest("Wait for it to end, or find it with list_runs and stop it with cancel_run.")
}

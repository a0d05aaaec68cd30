package store

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/penstock-io/penstock/fault"
)

// Claim keeps other runs of the pipeline out until release is called, or this process ends in any way.
func (s *Store) Claim(ctx context.Context, pipeline string) (release func(), _ error) {
	active := fault.New(fault.RunActive, "a run of %s is under way, and two must not write at once", pipeline).
		Suggest("Wait for it to end, or find it with list_runs and stop it with cancel_run.")
	if _, taken := s.claimed.LoadOrStore(pipeline, true); taken {
		return nil, active
	}
	if s.path == "" {
		return func() { s.claimed.Delete(pipeline) }, nil
	}
	lock := flock.New(filepath.Join(s.path+claimsSuffix, fmt.Sprintf("%x", sha256.Sum256([]byte(pipeline)))))
	release = func() {
		_ = lock.Unlock() // it ends with the process in any case
		s.claimed.Delete(pipeline)
	}
	// A process that was just killed takes a moment to let go.
	waiting, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	err := os.MkdirAll(s.path+claimsSuffix, 0o700)
	if err == nil {
		_, err = lock.TryLockContext(waiting, 10*time.Millisecond)
	}
	if err == nil {
		return release, nil
	}
	if release(); errors.Is(err, context.DeadlineExceeded) {
		return nil, active
	}
	return nil, s.failure(err)
}

const claimsSuffix = ".running"

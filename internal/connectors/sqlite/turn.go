package sqlite

import (
	"context"
	"sync"
)

// turn is the right to a file's write lock, among the writers of one run. They wait for each other in order and for
// any time, where SQLite's own lock would starve some and time others out.
type turn struct {
	taken chan struct{}
	users int
}

var turns = struct {
	sync.Mutex
	byName map[[2]string]*turn
}{byName: map[[2]string]*turn{}}

// awaitTurn does nothing for a writer that is its run's only one, or that has the turn.
func (s *session) awaitTurn(ctx context.Context) error {
	if s.run.Run == "" || s.endTurn != nil {
		return nil
	}
	name := [2]string{s.run.Run, s.location}
	turns.Lock()
	t := turns.byName[name]
	if t == nil {
		t = &turn{taken: make(chan struct{}, 1)}
		turns.byName[name] = t
	}
	t.users++
	turns.Unlock()
	leave := func() {
		turns.Lock()
		defer turns.Unlock()
		if t.users--; t.users == 0 {
			delete(turns.byName, name)
		}
	}
	select {
	case t.taken <- struct{}{}:
		s.endTurn = func() {
			<-t.taken
			leave()
		}
		return nil
	case <-ctx.Done():
		leave()
		return ctx.Err()
	}
}

func (s *session) passTurn() {
	if s.endTurn != nil {
		s.endTurn()
		s.endTurn = nil
	}
}

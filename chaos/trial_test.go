//go:build linux

package chaos

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/penstock-io/penstock/fault"
)

// place holds rows, and is reached without Penstock.
type place interface {
	// apply commits a transaction, unless it has been committed.
	apply(transaction) error
	read() ([]cells, error)
}

// end is a source or a sink. Only one on a server has a relay.
type end struct {
	place
	settings string
	relay    *relay
}

const sourceRole, sinkRole = "from", "to"

type route struct {
	from, to system
	mode     mode
}

func (r route) String() string { return fmt.Sprintf("%s,%s,%s", r.from, r.mode, r.to) }

// routes are all that are exactly-once.
func routes() (all []route) {
	for _, from := range systems {
		for _, to := range systems {
			all = append(all, route{from, to, overwrite}, route{from, to, incremental})
			if from.hasLog() {
				all = append(all, route{from, to, changeLog})
			}
			if from.hasLog() && to.hasTables() {
				all = append(all, route{from, to, mirror})
			}
		}
	}
	return all
}

// trial is one pipeline, with its history and a workspace.
type trial struct {
	*testing.T
	route
	lab          *lab
	dir          string
	dice         *rand.Rand
	history      *history
	source, sink end
	// reached is how far the copy was when it was last read.
	reached progress
	// took is how long the last whole run did.
	took time.Duration
}

func (l *lab) newTrial(t *testing.T, r route) *trial {
	name := fnv.New64()
	fmt.Fprint(name, t.Name(), r)
	tr := &trial{T: t, route: r, lab: l, dir: t.TempDir(), dice: rand.New(rand.NewPCG(*seed, name.Sum64())), took: 500 * time.Millisecond}
	tr.history = &history{dice: rand.New(rand.NewPCG(tr.dice.Uint64(), 0)), changing: r.mode.readsChanges()}
	tr.source, tr.sink = tr.newEnd(r.from, sourceRole), tr.newEnd(r.to, sinkRole)
	read, write := "", "overwrite"
	switch {
	case r.mode == incremental && r.from.hasTables():
		read, write = ", read: incremental, poll: 50ms, cursor: id", "append"
	case r.mode == incremental:
		read, write = ", read: incremental, poll: 50ms", "append"
	case r.mode == changeLog:
		read, write = ", read: cdc", "append"
	case r.mode == mirror:
		read, write = ", read: cdc", "upsert"
	}
	if r.from == postgres && r.mode != incremental {
		read += pick(tr.dice, "", ", readers: 3")
	}
	config := fmt.Sprintf("name: %s-%s-%s\nsource: {%s%s}\nsink: {%s, write: %s}\n", r.from, r.mode, r.to, tr.source.settings, read, tr.sink.settings, write)
	must(t, os.WriteFile(filepath.Join(tr.dir, "p.yaml"), []byte(config), 0o600))
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("with -seed %d:\n%s", *seed, config)
		}
	})
	tr.grow(large)
	return tr
}

func (tr *trial) newEnd(s system, role string) end {
	switch s {
	case file:
		return tr.newFolder(role)
	case s3:
		return tr.newBucket(role)
	}
	return tr.newTable(s, role)
}

// large is more rows than lie between two checkpoints.
const large = 12_000

// patiently outlasts a server's restart.
func patiently(try func() error) error {
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(50 * time.Millisecond) {
		if err := try(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

func (tr *trial) grow(inserts int) {
	tx := tr.history.next(inserts)
	if err := patiently(func() error { return tr.source.apply(tx) }); err != nil {
		tr.Error(err)
	}
}

// keepWriting has the source take small transactions until stop is called.
func (tr *trial) keepWriting(pause time.Duration) (stop func()) {
	ctx, cancel := context.WithCancel(tr.Context())
	var writer sync.WaitGroup
	dice := rand.New(rand.NewPCG(tr.dice.Uint64(), 0))
	writer.Go(func() {
		for ctx.Err() == nil && !tr.Failed() {
			tr.grow(1 + dice.IntN(100))
			time.Sleep(time.Duration(dice.Int64N(int64(2 * pause))))
		}
	})
	stop = func() {
		cancel()
		writer.Wait()
	}
	tr.Cleanup(stop)
	return stop
}

// process is a started command.
type process struct {
	*exec.Cmd
	stdout bytes.Buffer
	stderr transcript
	ended  chan struct{}
}

// transcript can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text []byte
}

func (t *transcript) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, data...)
	return len(data), nil
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.text)
}

func (tr *trial) start(args ...string) *process {
	p := &process{Cmd: exec.CommandContext(tr.Context(), binary, args...), ended: make(chan struct{})}
	p.Dir, p.Stdout, p.Stderr, p.Env = tr.dir, &p.stdout, &p.stderr, append(os.Environ(), "PENSTOCK_STORE_KEY=chaos")
	must(tr.T, p.Start())
	go func() {
		_ = p.Wait() // its status tells
		close(p.ended)
	}()
	tr.Cleanup(func() { <-p.ended })
	return p
}

func (tr *trial) run(flags ...string) *process {
	return tr.start(append([]string{"run", "p.yaml", "--json"}, flags...)...)
}

// endsWithin waits for the process, at most that long.
func (p *process) endsWithin(limit time.Duration) bool {
	select {
	case <-p.ended:
		return true
	case <-time.After(limit):
		return false
	}
}

// outcome waits for the end of a run, and returns its error. A run that hangs, panics or blames itself fails the trial.
func (tr *trial) outcome(p *process) *fault.Error {
	tr.Helper()
	if !p.endsWithin(3 * time.Minute) {
		tr.Fatalf("the run does not end:\n%s", &p.stderr)
	}
	var answer struct{ Error *fault.Error }
	if err := json.Unmarshal(p.stdout.Bytes(), &answer); err != nil || p.ProcessState.Success() != (answer.Error == nil) || (answer.Error != nil && answer.Error.Code == fault.Internal) {
		tr.Fatalf("%s\n%s%s", p.ProcessState, &p.stdout, &p.stderr)
	}
	return answer.Error
}

// catchUp is one undisturbed run, after which the copy must be complete.
func (tr *trial) catchUp() {
	tr.Helper()
	began := time.Now()
	if err := tr.outcome(tr.run()); err != nil {
		tr.Fatalf("the next run fails with %s: %s", err.Code, err.Message)
	}
	tr.took = time.Since(began)
	tr.compare(true)
}

// end is the progress of a complete copy. Nothing may be writing.
func (tr *trial) end() progress { return progress{tr.history.version(), tr.history.lastID} }

// compare holds the copy against the truth: all of it, or else as much as the copy has ever been seen to have reached.
func (tr *trial) compare(complete bool) {
	tr.Helper()
	var seen []cells
	must(tr.T, patiently(func() (err error) {
		if seen, err = tr.sink.read(); errors.Is(err, errTorn) && !complete && tr.to == file {
			return nil
		}
		return err
	}))
	least := tr.reached
	if complete {
		least = tr.end()
	}
	v := judge(seen, tr.history.due(tr.mode, seen, least))
	// Until the next run a file may have a part of its last commit, and of a part of a snapshot the version cannot be told.
	if !complete && tr.to == file && tr.mode == changeLog {
		v.lost, v.wrong = 0, 0
	}
	if totals.compared(len(seen), v); v.lost+v.doubled+v.wrong > 0 {
		tr.Fatalf("of %d rows, with the source at %+v: %+v", len(seen), tr.end(), v)
	}
	tr.reached, _ = progressOf(seen)
}

// awaitVersion waits until a pipeline that follows has brought the copy that far.
func (tr *trial) awaitVersion(version int, logs ...*process) {
	tr.Helper()
	if err := patiently(func() error {
		seen, err := tr.sink.read()
		if reached, _ := progressOf(seen); err == nil && reached.version < version {
			time.Sleep(200 * time.Millisecond)
			return fmt.Errorf("the copy stays at version %d of %d", reached.version, version)
		}
		return err
	}); err != nil {
		for _, p := range logs {
			tr.Log(p.stderr.String())
		}
		tr.Fatal(err)
	}
}

func (tr *trial) within(limit time.Duration) time.Duration {
	return time.Duration(tr.dice.Int64N(int64(limit)))
}

//go:build unix

package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

func (l *lab) psql(url, sql string) string {
	return fmt.Sprintf("%s -XqAt -v ON_ERROR_STOP=1 %s -c %s", quote(filepath.Join(l.server.Bin, "psql")), quote(url), quote(sql))
}

type outcome struct {
	output  string
	seconds float64
	process *os.ProcessState
}

func (l *lab) shell(script string) (outcome, error) {
	var stdout, stderr bytes.Buffer
	command := exec.Command("sh", "-c", script)
	command.Dir, command.Stdout, command.Stderr = l.dir, &stdout, &stderr
	began := time.Now()
	if err := command.Run(); err != nil {
		return outcome{}, fmt.Errorf("%s: %w\n%s", script, err, &stderr)
	}
	return outcome{stdout.String(), time.Since(began).Seconds(), command.ProcessState}, nil
}

// side runs one side of a race and, if asked, digests its output.
func (l *lab) side(reset, script, digest string, digesting bool) (outcome, error) {
	if _, err := l.shell(reset); err != nil {
		return outcome{}, err
	}
	timed, err := l.shell(script)
	if timed.output = ""; err != nil || !digesting {
		return timed, err
	}
	digested, err := l.shell(digest)
	timed.output = digested.output
	return timed, err
}

type result struct {
	ours, theirs, share float64
	peakBytes           int64
}

// round runs both sides of a race, and in the first round compares their outputs.
func (l *lab) round(r race, round int) (own, peer outcome, err error) {
	if peer, err = l.side(r.reset, r.peer, r.peerDigest, round == 0); err != nil {
		return own, peer, err
	}
	if own, err = l.side(r.reset, r.ours, r.ourDigest, round == 0); err == nil && own.output != peer.output {
		err = fmt.Errorf("the outputs differ: ours gives %q, the peer's %q", own.output, peer.output)
	}
	return own, peer, err
}

func (r race) makeReady() error {
	// What was written before must not reach the disk during a round.
	defer syscall.Sync()
	if r.prepare == nil {
		return nil
	}
	return r.prepare()
}

func (l *lab) measure(r race, rounds int) (result, error) {
	var ours, theirs, shares []float64
	var peak int64
	if err := r.makeReady(); err != nil {
		return result{}, err
	}
	if r.round == nil {
		r.round = func(round int) (own, peer outcome, err error) { return l.round(r, round) }
	}
	for round := range rounds {
		own, peer, err := r.round(round)
		if err != nil {
			return result{}, err
		}
		ours, theirs, shares = append(ours, own.seconds), append(theirs, peer.seconds), append(shares, own.seconds/peer.seconds)
		peak = max(peak, peakBytes(own.process))
	}
	return result{median(ours), median(theirs), median(shares), peak}, nil
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

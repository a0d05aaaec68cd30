//go:build linux

package chaos

import (
	"errors"
	"slices"
	"strings"
	"syscall"
	"time"
)

// deploy stores the pipeline for a server to run.
func (tr *trial) deploy(flags ...string) {
	if err := tr.outcome(tr.start(append([]string{"pipelines", "deploy", "p.yaml", "--apply", "--json"}, flags...)...)); err != nil {
		tr.Fatal(err)
	}
}

// awaitLog returns the first of the servers to have logged the words.
func (tr *trial) awaitLog(words string, servers ...*process) (found int) {
	tr.Helper()
	must(tr.T, patiently(func() error {
		if found = slices.IndexFunc(servers, func(p *process) bool { return strings.Contains(p.stderr.String(), words) }); found < 0 {
			return errors.New("no server has logged " + words + ":\n" + servers[0].stderr.String())
		}
		return nil
	}))
	return found
}

// freeze stops the one of two servers that has the pipeline, and wakes it once the other has taken over.
func (tr *trial) freeze() {
	server, err := tr.lab.postgres()
	must(tr.T, err)
	store, err := server.CreateDatabase(tr.Context())
	must(tr.T, err)
	tr.deploy("--store", store)
	serve := []string{"serve", "--listen", "127.0.0.1:0", "--auth-token", "chaos", "--store", store}
	servers := []*process{tr.start(serve...), tr.start(serve...)}
	stopWriting := tr.keepWriting(15 * time.Millisecond)
	owner := tr.awaitLog("started on", servers...)
	frozen, other := servers[owner], servers[1-owner]
	time.Sleep(tr.within(2 * time.Second))
	must(tr.T, frozen.Process.Signal(syscall.SIGSTOP))
	totals.struck("frozen servers")
	// Its lease has to lapse first.
	stopWriting()
	tr.awaitLog("started on", other)
	stopWriting = tr.keepWriting(15 * time.Millisecond)
	// A frozen process keeps its locks on local files.
	if !tr.to.isLocal() {
		tr.awaitVersion(tr.history.version()+1, other)
	}
	must(tr.T, frozen.Process.Signal(syscall.SIGCONT))
	tr.awaitLog("no longer this server's", frozen)
	stopWriting()
	tr.grow(1)
	tr.awaitVersion(tr.history.version(), servers...)
	for _, p := range servers {
		must(tr.T, p.Process.Signal(syscall.SIGTERM))
		<-p.ended
	}
	tr.compare(true)
}

package test

import (
	"bufio"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"
)

func TestARunIsABatchJobAndKeepsItsNiceness(t *testing.T) {
	w := newWorkspace(t)
	own, err := unix.SchedGetAttr(0, 0)
	w.must(err)
	want := own.Policy
	if filter, _ := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0); filter == 0 && want == unix.SCHED_NORMAL {
		want = unix.SCHED_BATCH
	}
	// More rows than a pipe holds keep the run alive.
	w.put("p.yaml", pipeline("type: generator, rows: 1000000", "type: file, path: '-', format: csv"))
	run := exec.CommandContext(t.Context(), "nice", "-n", "40", binary, "--dir", w.dir, "run", w.dir+"/p.yaml")
	rows, err := run.StdoutPipe()
	w.must(err)
	w.must(run.Start())
	defer func() { _, _ = run.Process.Kill(), run.Wait() }()
	_, err = bufio.NewReader(rows).ReadString('\n')
	w.must(err)
	got, err := unix.SchedGetAttr(run.Process.Pid, 0)
	w.must(err)
	w.equal(got.Policy, want)
	w.equal(got.Nice, int32(19))
}

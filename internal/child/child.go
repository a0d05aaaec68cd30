// Package child runs programs so that nothing which they start outlives them.
package child

import (
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"
)

// Grace is how long a program has to end once it is told to.
const Grace = 2 * time.Second

// Command gets the process's variables, but for Penstock's own.
func Command(folder, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.SysProcAttr, cmd.WaitDelay = folder, ownGroup(), Grace
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "PENSTOCK_") })
	return cmd
}

// Process is a program that has been started.
type Process struct {
	Stderr Tail
	// Exited is closed when the program has, and Outcome then says how.
	Exited  chan struct{}
	Outcome error

	cmd *exec.Cmd
}

// Start takes a Command. Its result must be stopped.
func Start(cmd *exec.Cmd) (*Process, error) {
	p, started := &Process{cmd: cmd, Exited: make(chan struct{})}, make(chan error)
	cmd.Stderr = &p.Stderr
	go func() {
		// Linux takes the end of the thread that started a child for its parent's death.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		if started <- err; err == nil {
			p.Outcome = cmd.Wait()
			close(p.Exited)
		}
	}()
	return p, <-started
}

// Status is the one that it has exited with.
func (p *Process) Status() int { return p.cmd.ProcessState.ExitCode() }

// Kill ends it and all that it has started, at once.
func (p *Process) Kill() { signalGroup(p.cmd.Process, true) }

// Stop asks it to end, and then makes it.
func (p *Process) Stop() {
	signalGroup(p.cmd.Process, false)
	p.Await()
}

// Await kills it unless it ends by itself within Grace.
func (p *Process) Await() {
	select {
	case <-p.Exited:
	case <-time.After(Grace):
	}
	p.Kill()
	<-p.Exited
}

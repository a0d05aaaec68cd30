// Package daemon runs a test's server so that neither it nor its files outlive the process that started it.
package daemon

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// Daemon is a server's process. It may be launched again once it has ended.
type Daemon struct {
	// Home is its working folder, and has its files log and pid.
	Home string
	// Env and Attributes are as in an exec.Cmd.
	Env        []string
	Attributes *syscall.SysProcAttr

	signal string
	// lifelines has one for each launch. Closing any ends the server, so all stay open until Stop.
	lifelines []io.Closer
	ended     chan struct{}
}

// supervisor stops the server and removes its files when its own input closes, which happens even if the process that
// started it is killed. It ends when the server does.
const supervisor = `trap '' INT; exec 3<&0; signal=$1; shift
"$@" >>log 2>&1 & server=$!; echo $server >pid
(read _ <&3; server=$(cat pid); kill -$signal $server; while kill -0 $server; do sleep 1; done; rm -rf "$PWD") >/dev/null 2>&1 &
wait $server`

// New gives a server a temporary folder, whose name has this one in it. Signal ends the server, and is named as for kill.
func New(name, signal string) (*Daemon, error) {
	home, err := os.MkdirTemp("", "penstock-"+name+"-")
	if err != nil {
		return nil, err
	}
	return &Daemon{Home: home, signal: signal}, nil
}

// FreePort returns a loopback port that nothing listens on just now.
func FreePort() (int, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}

// Launch starts the command, and returns when ready has succeeded.
func (d *Daemon) Launch(command []string, ready func(context.Context) error) error {
	shell := exec.Command("sh", append([]string{"-c", supervisor, "sh", d.signal}, command...)...)
	shell.Dir, shell.Env, shell.SysProcAttr = d.Home, d.Env, d.Attributes
	lifeline, err := shell.StdinPipe()
	if err == nil {
		err = shell.Start()
	}
	if err != nil {
		return err
	}
	ended := make(chan struct{})
	d.lifelines, d.ended = append(d.lifelines, lifeline), ended
	go func() {
		defer close(ended)
		_, _ = shell.Process.Wait() // not shell.Wait, which would close the lifeline and so remove the log
	}()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for {
		if err = ready(ctx); err == nil {
			return nil
		}
		select {
		case <-time.After(20 * time.Millisecond):
			continue
		case <-ended:
		case <-ctx.Done():
		}
		log, _ := os.ReadFile(filepath.Join(d.Home, "log"))
		return fmt.Errorf("%s did not start: %w\n%s", filepath.Base(command[0]), err, log)
	}
}

// Wait returns when the server has ended.
func (d *Daemon) Wait() {
	if d.ended != nil {
		<-d.ended
	}
}

// Stop ends the server and removes its files.
func (d *Daemon) Stop() error {
	for _, lifeline := range d.lifelines {
		_ = lifeline.Close() // closing is the signal; nothing was written
	}
	d.Wait()
	return os.RemoveAll(d.Home)
}

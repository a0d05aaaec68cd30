package supervisor

import (
	"errors"
	"os"
	"syscall"
)

// gone can tell only of a process on this machine.
func gone(host string, pid int) bool { return host != "" && host == hostname() && !alive(pid) }

func alive(pid int) bool {
	process, err := os.FindProcess(pid)
	if err != nil {
		return false
	}
	defer func() { _ = process.Release() }()
	return !errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone)
}

// hostname is "" if there is none, and then only the heartbeat shows that a process has died.
func hostname() string {
	host, _ := os.Hostname()
	return host
}

//go:build unix

package child

import (
	"os"
	"syscall"
)

// signalGroup asks the program and all that it has started to end, or makes them.
func signalGroup(program *os.Process, force bool) {
	signal := syscall.SIGTERM
	if force {
		signal = syscall.SIGKILL
	}
	_ = syscall.Kill(-program.Pid, signal) // they may have ended already
}

//go:build !unix

package child

import (
	"os"
	"syscall"
)

func ownGroup() *syscall.SysProcAttr { return nil }

// signalGroup reaches only the program itself here.
func signalGroup(program *os.Process, _ bool) {
	_ = program.Kill() // it may have ended already
}

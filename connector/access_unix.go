//go:build unix

package connector

import "syscall"

func mayWrite(name string) error {
	const writeOK = 2 // W_OK of access(2)
	return syscall.Access(name, writeOK)
}

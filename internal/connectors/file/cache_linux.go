package file

import (
	"os"

	"golang.org/x/sys/unix"
)

// uncache frees the system's memory of a synced part of the file. It is only advice, so a failure does not matter.
func uncache(file *os.File, start, length int64) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.Fadvise(int(fd), start, length, unix.FADV_DONTNEED) })
	}
}

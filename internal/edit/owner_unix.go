//go:build unix

package edit

import (
	"io/fs"
	"os"
	"syscall"
)

// canStandFor gives the staged file the old one's owner. If it cannot, or the old one has other names, a rename would lose that.
func canStandFor(staged *os.File, old fs.FileInfo) bool {
	stat, ok := old.Sys().(*syscall.Stat_t)
	return !ok || (stat.Nlink <= 1 && staged.Chown(int(stat.Uid), int(stat.Gid)) == nil)
}

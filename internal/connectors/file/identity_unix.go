//go:build unix

package file

import (
	"io/fs"
	"syscall"
)

// identity is what os.SameFile compares, without the rest of a FileInfo, which is over ten times as large.
type identity struct{ device, inode uint64 }

func identityOf(info fs.FileInfo) identity {
	stat := info.Sys().(*syscall.Stat_t)
	return identity{uint64(stat.Dev), stat.Ino} //nolint:unconvert // its type differs between systems
}

func (i identity) is(info fs.FileInfo) bool { return i == identityOf(info) }

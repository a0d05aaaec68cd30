//go:build !unix

package connector

import (
	"io/fs"
	"os"
)

// mayWrite sees the read-only attribute, but not access lists.
func mayWrite(name string) error {
	info, err := os.Stat(name)
	if err == nil && !info.IsDir() && info.Mode().Perm()&0o200 == 0 {
		return fs.ErrPermission
	}
	return err
}

//go:build !linux

package file

import "os"

func uncache(*os.File, int64, int64) {}

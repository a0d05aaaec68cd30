//go:build !unix

package edit

import (
	"io/fs"
	"os"
)

func canStandFor(*os.File, fs.FileInfo) bool { return true }

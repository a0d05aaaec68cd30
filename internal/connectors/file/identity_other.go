//go:build !unix

package file

import (
	"io/fs"
	"os"
)

type identity struct{ info fs.FileInfo }

func identityOf(info fs.FileInfo) identity { return identity{info} }

func (i identity) is(info fs.FileInfo) bool { return os.SameFile(i.info, info) }

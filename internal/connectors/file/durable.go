package file

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-io/penstock/connector"
)

// syncingFile is a file whose Close makes it durable. It syncs as it grows,
// so that the disk works while rows are still being encoded.
type syncingFile struct {
	path connector.Path
	file *os.File
	// size is the file's, and syncing what it was when the last sync was started.
	size, syncing int64
	syncs         errgroup.Group
	// copied says that the file is only made to be copied, so all of it is worth caching.
	copied bool
}

// createSyncing takes a mode of 0 to mean the usual one for a new file.
func createSyncing(path connector.Path, mode fs.FileMode) (*syncingFile, error) {
	initial := mode
	if mode == 0 {
		initial = 0o666
	}
	file, err := path.OpenFile(os.O_WRONLY|os.O_CREATE|os.O_EXCL, initial)
	if err != nil {
		return nil, err
	}
	if mode != 0 {
		_ = file.Chmod(mode) // undoes the umask, where the file system has modes
	}
	return newSyncing(path, file, 0), nil
}

func newSyncing(path connector.Path, file *os.File, size int64) *syncingFile {
	f := &syncingFile{path: path, file: file, size: size, syncing: size}
	f.syncs.SetLimit(1)
	return f
}

func (f *syncingFile) Write(p []byte) (int, error) {
	const syncEvery = 4 << 20
	if size := f.size; size-f.syncing > syncEvery && f.syncs.TryGo(func() error { return f.syncOnTheWay(size) }) {
		f.syncing = size
	}
	f.size += int64(len(p))
	return f.file.Write(p)
}

// syncOnTheWay leaves only a large file's start in the system's cache. Pages that are used again
// cost less than fresh ones, above all in a virtual machine.
func (f *syncingFile) syncOnTheWay(size int64) error {
	const cachedBytes = 64 << 20
	err := f.file.Sync()
	if err == nil && size > cachedBytes && !f.copied {
		uncache(f.file, cachedBytes, size-cachedBytes)
	}
	return err
}

// copyFrom writes in large pieces, since the rows of the next commit wait for it.
func (f *syncingFile) copyFrom(bytes *io.SectionReader) error {
	const pieceBytes = 512 << 10
	_, err := bufio.NewReaderSize(bytes, int(min(bytes.Size(), pieceBytes))).WriteTo(f)
	return err
}

// sync reports a failure of any earlier sync too, because the system reports it only once.
func (f *syncingFile) sync() error { return errors.Join(f.syncs.Wait(), f.file.Sync()) }

func (f *syncingFile) Close() error { return errors.Join(f.sync(), f.file.Close()) }

func (f *syncingFile) abandon() { _, _ = f.syncs.Wait(), f.file.Close() }

// syncFolder makes a change to the folder's entries durable. Windows has no such call.
func syncFolder(path connector.Path) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	folder, err := path.Open()
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// makeFolders creates a folder and its missing parents, and returns those it made, innermost first.
func makeFolders(path connector.Path) (made []connector.Path, err error) {
	for folder := path; folder != folder.Folder(); folder = folder.Folder() {
		if _, err := folder.Stat(); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		made = append(made, folder)
	}
	return made, path.MkdirAll()
}

// syncEntries makes a file's name durable, with those of the folders that were made for it.
func syncEntries(file connector.Path, newFolders []connector.Path) error {
	for _, changed := range append([]connector.Path{file}, newFolders...) {
		if err := syncFolder(changed.Folder()); err != nil {
			return err
		}
	}
	return nil
}

func removeEmpty(folders []connector.Path) {
	for _, folder := range folders {
		_ = folder.Remove() // fails, as it should, once something is in it
	}
}

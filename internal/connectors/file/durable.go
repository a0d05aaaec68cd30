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
	// Of the bytes that were written, a sync has been started for so many.
	written, syncing int64
	syncs            errgroup.Group
	// synced, if set, hears how many are on the disk, after each sync on the way.
	synced func(bytes int64)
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
	return newSyncing(path, file), nil
}

func newSyncing(path connector.Path, file *os.File) *syncingFile {
	f := &syncingFile{path: path, file: file}
	f.syncs.SetLimit(1)
	return f
}

func (f *syncingFile) Write(p []byte) (int, error) {
	const syncEvery = 4 << 20
	if bytes := f.written; bytes-f.syncing > syncEvery && f.syncs.TryGo(func() error { return f.syncOnTheWay(bytes) }) {
		f.syncing = bytes
	}
	f.written += int64(len(p))
	return f.file.Write(p)
}

func (f *syncingFile) syncOnTheWay(bytes int64) error {
	err := f.file.Sync()
	if err == nil && f.synced != nil {
		f.synced(bytes)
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

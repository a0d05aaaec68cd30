package file

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"
)

// syncingFile is a new file whose Close makes it durable. It syncs as it grows,
// so that the disk works while rows are still being encoded.
type syncingFile struct {
	file     *os.File
	unsynced int
	syncs    errgroup.Group
}

// createSyncing takes a mode of 0 to mean the usual one for a new file.
func createSyncing(path string, mode fs.FileMode) (*syncingFile, error) {
	initial := mode
	if mode == 0 {
		initial = 0o666
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, initial)
	if err != nil {
		return nil, err
	}
	if mode != 0 {
		_ = file.Chmod(mode) // undoes the umask, where the file system has modes
	}
	f := &syncingFile{file: file}
	f.syncs.SetLimit(1)
	return f, nil
}

func (f *syncingFile) Name() string { return f.file.Name() }

func (f *syncingFile) Write(p []byte) (int, error) {
	const syncEvery = 16 << 20
	if f.unsynced += len(p); f.unsynced > syncEvery && f.syncs.TryGo(f.file.Sync) {
		f.unsynced = 0
	}
	return f.file.Write(p)
}

// Close reports a failure of any earlier sync too, because the system reports it only once.
func (f *syncingFile) Close() error {
	return errors.Join(f.syncs.Wait(), f.file.Sync(), f.file.Close())
}

func (f *syncingFile) abandon() { _, _ = f.syncs.Wait(), f.file.Close() }

// syncFolder makes a change to the folder's entries durable. Windows has no such call.
func syncFolder(path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// makeFolders creates a folder and its missing parents, and returns those it made, innermost first.
func makeFolders(path string) (made []string, err error) {
	for folder := path; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if _, err := os.Lstat(folder); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		made = append(made, folder)
	}
	return made, os.MkdirAll(path, 0o777)
}

// tryLock takes an OS lock, which dies with its process. It returns nil if another has it.
func tryLock(path string) (*flock.Flock, error) {
	for {
		lock := flock.New(path)
		if locked, err := lock.TryLock(); err != nil || !locked {
			return nil, err
		}
		// The last holder removes the file, so the one that was locked may be gone.
		held, err := lock.Stat()
		if err != nil {
			return nil, errors.Join(err, lock.Unlock())
		}
		if current, err := os.Stat(path); err == nil && os.SameFile(held, current) {
			return lock, nil
		}
		if err := lock.Unlock(); err != nil {
			return nil, err
		}
	}
}

func unlock(lock *flock.Flock) error {
	_ = os.Remove(lock.Path()) // one that stays does no harm
	return lock.Unlock()
}

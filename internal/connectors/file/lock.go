package file

import (
	"errors"
	"io/fs"
	"os"

	"github.com/gofrs/flock"

	"github.com/penstock-io/penstock/connector"
)

// tryLock takes an OS lock, which dies with its process. It returns nil if another has it.
func tryLock(path connector.Path) (*flock.Flock, error) {
	for {
		// The lock is taken by name, so the file is made here, where the path is confined.
		file, err := path.OpenFile(os.O_RDONLY|os.O_CREATE, 0o600)
		if err != nil {
			return nil, err
		}
		_ = file.Close()
		lock := flock.New(path.Real(), flock.SetFlag(os.O_RDONLY))
		if locked, err := lock.TryLock(); errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil || !locked {
			return nil, err
		}
		// The last holder removes the file, so the one that was locked may be gone.
		held, err := lock.Stat()
		if err != nil {
			return nil, errors.Join(err, lock.Unlock())
		}
		if current, err := path.Stat(); err == nil && os.SameFile(held, current) {
			return lock, nil
		}
		if err := lock.Unlock(); err != nil {
			return nil, err
		}
	}
}

func unlock(path connector.Path, lock *flock.Flock) error {
	_ = path.Remove() // one that stays does no harm
	return lock.Unlock()
}

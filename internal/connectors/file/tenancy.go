package file

import (
	"bytes"
	"encoding/json"
	"errors"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
)

// tenancy is a run's hold on a manifest. The run's writers share it, and each stores the entries of its own files.
type tenancy struct {
	path connector.Path
	name [2]string
	// writers is guarded by tenancies.
	writers int

	sync.Mutex
	lock       *flock.Flock
	newFolders []connector.Path
	// stored is the manifest's text as the run last saw it.
	stored []byte
}

var tenancies = struct {
	sync.Mutex
	byName map[[2]string]*tenancy
}{byName: map[[2]string]*tenancy{}}

// enter returns nil if another run has the manifest.
func enter(path connector.Path, run string) (_ *tenancy, err error) {
	tenancies.Lock()
	defer tenancies.Unlock()
	t := &tenancy{path: path, name: [2]string{run, path.Real()}}
	if shared := tenancies.byName[t.name]; shared != nil && run != "" {
		shared.writers++
		return shared, nil
	}
	if t.newFolders, err = makeFolders(path.Folder()); err == nil {
		t.lock, err = tryLock(t.beside(".lock"))
	}
	if t.lock != nil {
		t.stored, err = readManifest(path)
	}
	if t.lock == nil || err != nil {
		return nil, errors.Join(err, t.end())
	}
	t.writers, tenancies.byName[t.name] = 1, t
	return t, nil
}

func (t *tenancy) fileName() string { return filepath.Base(t.path.Real()) }

func (t *tenancy) beside(suffix string) connector.Path { return t.path.Beside(t.fileName() + suffix) }

func (t *tenancy) leave() error {
	tenancies.Lock()
	defer tenancies.Unlock()
	if t.writers--; t.writers > 0 {
		return nil
	}
	delete(tenancies.byName, t.name)
	return t.end()
}

func (t *tenancy) end() (err error) {
	if t.lock != nil {
		err = unlock(t.beside(".lock"), t.lock)
	}
	removeEmpty(t.newFolders)
	return err
}

func (t *tenancy) text() []byte {
	t.Lock()
	defer t.Unlock()
	return t.stored
}

// check matters only if the lock has failed, as when its file was removed.
func (t *tenancy) check(files string) error {
	t.Lock()
	defer t.Unlock()
	switch now, err := readManifest(t.path); {
	case err != nil || bytes.Equal(now, t.stored):
		return err
	case now == nil:
		return fault.New(fault.SinkReplaced, "%s, which holds the pipeline's positions, has been removed", t.fileName()).At("path")
	}
	return fault.New(fault.SinkFenced, "a later run of this pipeline is writing %s", files)
}

// store replaces the manifest with a changed one.
func (t *tenancy) store(change func(*manifest)) error {
	t.Lock()
	defer t.Unlock()
	m, err := parseManifest(t.fileName(), t.stored)
	if err != nil {
		return err
	}
	change(m)
	text, _ := json.Marshal(m) // it holds only text and numbers
	draft := t.beside(".tmp")
	write := func() error {
		if err := removeIfThere(draft); err != nil {
			return err
		}
		file, err := createSyncing(draft, 0)
		if err != nil {
			return err
		}
		_, err = file.Write(text)
		return errors.Join(err, file.Close())
	}
	rename := func() error {
		err := draft.Rename(t.path)
		if err == nil {
			t.stored = text
		}
		return err
	}
	return inOrder([]func() error{write, rename, func() error { return syncEntries(t.path, t.newFolders) }})
}

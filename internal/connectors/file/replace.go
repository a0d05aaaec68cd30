package file

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// replacement is a target that is staged beside its file and renamed over it.
type replacement struct {
	stage
	writer *writer
	lock   *flock.Flock
	// before is the file when the run began, or nil.
	before     fs.FileInfo
	newFolders []connector.Path
	staged     connector.Path
}

func (w *writer) newReplacement(encoding encoding, path connector.Path) (_ target, err error) {
	// A link is written through, not replaced.
	r := &replacement{writer: w, stage: stage{encoding: encoding, path: path.Target()}}
	name := sha256.Sum256([]byte(strings.ToLower(filepath.Base(path.Real()))))
	r.prefix = fmt.Sprintf(".penstock-%x-", name[:8])
	defer func() {
		if err != nil {
			_ = r.close() // the first error is the one that matters
		}
	}()
	if r.newFolders, err = makeFolders(path.Folder()); err != nil {
		return nil, err
	}
	if r.lock, err = tryLock(r.lockPath()); err != nil {
		return nil, err
	} else if r.lock == nil {
		return nil, fault.New(fault.SinkBusy, "another run, or a stream whose name differs only in case, is writing %s", r.name).At("path")
	}
	if err := r.discard(); err != nil {
		return nil, err
	}
	followed, err := r.meetExisting()
	if err == nil && followed != nil {
		err = r.carry(followed)
	}
	return r, err
}

func (r *replacement) lockPath() connector.Path { return r.path.Beside(r.prefix + "lock") }

// meetExisting writes nothing. It returns the file if rows are to be added to it.
func (r *replacement) meetExisting() (followed *input, _ error) {
	info, err := r.path.Stat()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	r.before, r.mode = info, info.Mode().Perm()
	switch {
	case info.Size() == 0 || r.writer.sink.Write == connector.Overwrite:
		return nil, nil
	case r.writer.sink.Write == connector.Append:
		followed = newInput(r.ctx, r.name, r.path, info, r.compression)
		return followed, r.follow(followed)
	}
	ours, err := r.writer.Notes.Get(r.ctx, r.noteKey())
	if err != nil || slices.Contains(strings.Fields(ours), fingerprint(info)) {
		return nil, err
	}
	return nil, fault.New(fault.SinkNotEmpty, "%s exists, and this pipeline did not write what is in it", r.name).At("path").
		Suggest("Set write to overwrite to replace it, or to append to add to it.")
}

// noteKey is of the name as it was written, so that moving the workspace keeps its files ours.
// It is a hash because the name may hold a resolved value, which the store must not.
func (r *replacement) noteKey() string {
	return fmt.Sprintf("file/v1/%x", sha256.Sum256([]byte(filepath.ToSlash(filepath.Clean(r.name)))))
}

// fingerprint survives a rename, and changes when anyone else writes the file.
func fingerprint(info fs.FileInfo) string {
	if info == nil {
		return "none"
	}
	return fmt.Sprintf("%d@%d", info.Size(), info.ModTime().UnixNano())
}

func (r *replacement) refuseEmpty() error {
	if r.rows == 0 && r.writer.Mode(r.writer.Read) == connector.Overwrite && !r.writer.AllowEmpty && r.hasRows() {
		return fault.New(fault.SinkEmpty, "the run has no rows, and would replace those in %s", r.name).At("allow_empty")
	}
	return nil
}

func (r *replacement) prepare() (err error) {
	if err := r.refuseEmpty(); err != nil {
		return err
	}
	if r.staged, err = r.finish(); err != nil {
		return err
	}
	staged, err := r.staged.Stat()
	if err != nil {
		return err
	}
	// Both versions are noted before the rename, so that a crash on either side of it leaves the file ours.
	if err := r.writer.Notes.Put(r.ctx, r.noteKey(), fingerprint(r.before)+" "+fingerprint(staged)); err != nil {
		return err
	}
	if now, _ := r.path.Stat(); r.writer.sink.Write != connector.Overwrite && fingerprint(now) != fingerprint(r.before) {
		return fault.New(fault.SinkBusy, "something else wrote %s during the run", r.name).At("path")
	}
	return nil
}

// hasRows takes a file that cannot be read to have some.
func (r *replacement) hasRows() bool {
	if r.before == nil || r.before.Size() == 0 {
		return false
	}
	return r.reread(part{path: r.path}, func(batch *record.Batch) error {
		if batch.Rows > 0 {
			return errEnough
		}
		return nil
	}) != nil
}

func (r *replacement) publish() error {
	if err := r.staged.Rename(r.path); err != nil {
		return err
	}
	for _, changed := range append([]connector.Path{r.path}, r.newFolders...) {
		if err := syncFolder(changed.Folder()); err != nil {
			return err
		}
	}
	return nil
}

func (r *replacement) close() (err error) {
	if r.lock != nil {
		err = errors.Join(r.discard(), unlock(r.lockPath(), r.lock))
		r.lock = nil
	}
	for _, folder := range r.newFolders {
		_ = folder.Remove() // fails, as it should, once something is in it
	}
	return err
}

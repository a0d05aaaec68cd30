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
	"github.com/penstock-io/penstock/internal/files"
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
	// entry is what the manifest has of the file.
	entry  *committed
	resync bool
}

func (w *writer) replacing(encoding encoding, path connector.Path, stream string) replacement {
	name := sha256.Sum256([]byte(strings.ToLower(filepath.Base(path.Real()))))
	// A link is written through, not replaced. Streams that share a file are resynced together.
	return replacement{writer: w, stage: stage{encoding: encoding, path: path.Target(), prefix: fmt.Sprintf(".penstock-%x-", name[:8])},
		entry: w.committed(encoding.name), resync: w.Resyncs(stream) || (!w.perStream() && len(w.Resync) > 0)}
}

func (w *writer) newReplacement(encoding encoding, path connector.Path, stream string) (_ target, err error) {
	r := new(w.replacing(encoding, path, stream))
	defer func() {
		if err != nil {
			_ = r.close() // the first error is the one that matters
		}
	}()
	if err := r.claim(); err != nil {
		return nil, err
	}
	followed, err := r.meetExisting()
	if err == nil && followed != nil {
		err = r.carry(followed)
	}
	return r, err
}

// claim locks the file, and removes what a killed run had staged for it.
func (r *replacement) claim() (err error) {
	if r.newFolders, err = makeFolders(r.path.Folder()); err != nil {
		return err
	}
	if r.lock, err = tryLock(r.lockPath()); err != nil {
		return err
	} else if r.lock == nil {
		return fault.New(fault.SinkBusy, "another run, or a stream whose name differs only in case, is writing %s", r.name).At("path")
	}
	return r.discard()
}

// ours reports whether the pipeline has committed the file with a position.
func (r *replacement) ours() bool { return r.entry.Generation > 0 }

// adds reports whether the rows join those that the file has.
func (r *replacement) adds() bool {
	return !r.resync && (r.ours() || r.writer.Adding || r.writer.sink.Write == connector.Append)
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
	case info.Size() == 0:
		return nil, nil
	case r.adds():
		followed = newInput(r.name, r.path, info, r.compression)
		if r.own = r.ours(); r.entry.Spelling != nil {
			return followed, r.followSpelling(r.entry.Spelling)
		}
		if err := r.follow(followed); err != nil {
			return nil, err
		}
		return followed, r.untype(r.entry.Untyped)
	case r.ours() || r.writer.sink.Write != "":
		return nil, nil
	}
	noted, err := r.writer.Notes.Get(r.ctx, r.noteKey())
	switch wrote := slices.Contains(strings.Fields(noted), fingerprint(info)); {
	case err != nil || (wrote && (r.resync || !r.writer.Read.Resumes())):
		return nil, err
	case wrote:
		return nil, fault.New(fault.SinkNotEmpty, "%s holds the rows of a full read, which this one would repeat", r.name).At("path").
			Suggest("Run with resync to replace them.")
	}
	refusal := fault.New(fault.SinkNotEmpty, "%s exists, and this pipeline did not write what is in it", r.name).At("path")
	if r.writer.Read.Resumes() {
		return nil, refusal.Suggest("Set write to append to add to it, or write to another file.")
	}
	return nil, refusal.Suggest("Set write to overwrite to replace it, or to append to add to it.")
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
	if r.rows == 0 && !r.adds() && r.writer.Mode(r.writer.Read) == connector.Overwrite && !r.writer.AllowEmpty && r.hasRows() {
		return fault.New(fault.SinkEmpty, "the run has no rows, and would replace those in %s", r.name).At("allow_empty")
	}
	return nil
}

func (r *replacement) prepare() (err error) {
	if err := r.refuseEmpty(); err != nil {
		return err
	}
	if err := r.announceRemoval(); err != nil {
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
	if now, _ := r.path.Stat(); (r.adds() || r.writer.sink.Write != connector.Overwrite) && fingerprint(now) != fingerprint(r.before) {
		return fault.New(fault.SinkBusy, "something else wrote %s during the run", r.name).At("path")
	}
	return nil
}

func (r *replacement) announceRemoval() error {
	if r.writer.Removing == nil || r.adds() || r.before == nil || r.before.Size() == 0 {
		return nil
	}
	var rows int64
	err := r.reread(part{path: r.path}, func(batch *record.Batch) error {
		rows += int64(batch.Rows)
		return nil
	})
	if err != nil {
		rows = connector.UnknownRows
	}
	return r.writer.Removing(rows)
}

// hasRows takes a file that cannot be read to have some.
func (r *replacement) hasRows() bool {
	if r.before == nil || r.before.Size() == 0 {
		return false
	}
	return r.reread(part{path: r.path}, func(batch *record.Batch) error {
		if batch.Rows > 0 {
			return files.ErrEnough
		}
		return nil
	}) != nil
}

func (r *replacement) publish() error {
	if err := r.staged.Rename(r.path); err != nil {
		return err
	}
	return syncEntries(r.path, r.newFolders)
}

func (r *replacement) close() (err error) {
	if r.lock != nil {
		err = errors.Join(r.discard(), unlock(r.lockPath(), r.lock))
		r.lock = nil
	}
	removeEmpty(r.newFolders)
	return err
}

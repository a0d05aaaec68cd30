package file

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/internal/format"
)

// finishCommit publishes the file's last commit, if that is still to do. It can be stopped anywhere and done again.
func (g *growing) finishCommit() error {
	ready := g.readyPath(g.entry.Generation)
	if _, err := ready.Stat(); errors.Is(err, fs.ErrNotExist) || !g.ours() {
		return nil
	}
	now, err := markOf(g.path)
	switch {
	case err != nil:
		return err
	case g.entry.Appended && now.Length >= g.entry.Before.Length:
		return inOrder([]func() error{func() error { return g.appendReady(ready, now) }, ready.Remove})
	case now != g.entry.Before:
		return replaced(g.name, g.entry.Before, now)
	}
	return inOrder([]func() error{func() error { return ready.Rename(g.path) }, func() error { return syncFolder(g.path.Folder()) }})
}

// appendReady adds as much of the ready bytes as the file lacks.
func (g *growing) appendReady(ready connector.Path, now format.Mark) error {
	added, size, err := openSized(ready)
	if err != nil {
		return err
	}
	defer func() { _ = added.Close() }()
	// O_APPEND keeps even a write that races with this one from being overwritten.
	file, err := g.path.OpenFile(os.O_RDWR|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	start := g.entry.Before.Length
	before, err := format.MarkOf(io.NewSectionReader(file, 0, start), start)
	if err != nil {
		return err
	}
	if before != g.entry.Before || now.Length > start+size {
		return replaced(g.name, g.entry.After, now)
	}
	sound, ours, err := tornAppend(io.NewSectionReader(file, start, now.Length-start), added)
	switch {
	case err != nil:
		return err
	case !ours:
		return replaced(g.name, g.entry.Before, now)
	case start+sound < now.Length:
		err = g.cut(start + sound)
	}
	end := newSyncing(g.path, file, start+sound)
	if err == nil {
		err = end.copyFrom(io.NewSectionReader(added, sound, size-sound))
	}
	return errors.Join(err, end.sync())
}

// cut has a handle of its own because Windows cannot truncate through one that appends.
func (g *growing) cut(length int64) error {
	file, err := g.path.OpenFile(os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(file.Truncate(length), file.Close())
}

// tornAppend returns how many bytes found and meant start with alike, and whether the rest of found is ours too.
// A power cut can leave zeros in place of any of them.
func tornAppend(found, meant io.Reader) (sound int64, ours bool, _ error) {
	have, want := bufio.NewReader(found), bufio.NewReader(meant)
	for at := int64(0); ; at++ {
		got, err := have.ReadByte()
		if errors.Is(err, io.EOF) {
			return sound, true, nil
		} else if err != nil {
			return 0, false, err
		}
		wanted, err := want.ReadByte()
		if err != nil || (got != wanted && got != 0) {
			return 0, false, err
		}
		if got == wanted && sound == at {
			sound++
		}
	}
}

func openSized(path connector.Path) (*os.File, int64, error) {
	file, err := path.Open()
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return file, info.Size(), nil
}

// withJoined calls use with two files as one.
func withJoined(first, second connector.Path, use func(*io.SectionReader) error) error {
	a, sizeA, err := openSized(first)
	if err != nil {
		return err
	}
	b, sizeB, err := openSized(second)
	if err != nil {
		return errors.Join(err, a.Close())
	}
	return errors.Join(use(io.NewSectionReader(joined{a, b, sizeA}, 0, sizeA+sizeB)), a.Close(), b.Close())
}

type joined struct {
	first, second io.ReaderAt
	seam          int64
}

func (j joined) ReadAt(p []byte, offset int64) (int, error) {
	if offset >= j.seam {
		return j.second.ReadAt(p, offset-j.seam)
	}
	n, err := j.first.ReadAt(p[:min(int64(len(p)), j.seam-offset)], offset)
	if err != nil || n == len(p) {
		return n, err
	}
	more, err := j.second.ReadAt(p[n:], 0)
	return n + more, err
}

package file

import (
	"hash/crc32"
	"io"
	"maps"
	"slices"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
)

// census matches the files that are there with those that the position knows, by name and then by content.
type census struct {
	*tailer
	found selection
	// known is what the position will have for the files that are there.
	known map[string]*progress
	// lost holds what the position had under a name that is gone, or is another file's now.
	lost map[string]*progress
	// present has the keys of the files that are there.
	present map[string]bool
}

// recognise brings the position up to date with the files, and returns those that have more to read.
// It changes nothing if it fails.
func (t *tailer) recognise(found selection) (pending []*input, _ error) {
	c := census{tailer: t, found: found, known: map[string]*progress{}, lost: maps.Clone(t.position.Files), present: map[string]bool{}}
	var strangers []*input
	for _, file := range found.files {
		key := fileKey(file.name)
		c.present[key] = true
		if same, err := c.continues(file, c.lost[key]); err != nil {
			return nil, err
		} else if same {
			c.keep(file, key)
		} else {
			strangers = append(strangers, file)
		}
	}
	renamed, err := c.findRenamed(strangers)
	if err != nil {
		return nil, err
	}
	if err := c.admitNew(strangers); err != nil {
		return nil, err
	}
	for key, was := range c.lost {
		if !was.Gone && !was.Done && was.started() {
			t.out.Warn(fault.New(fault.SourceGap, "a file was removed or replaced before all of it had been read").Suggest("Put it back, if its last rows matter."))
		}
		if !c.present[key] {
			c.known[key] = new(*was)
			c.known[key].Gone = true
		}
	}
	t.out.Moved = t.out.Moved || !maps.EqualFunc(c.known, t.position.Files, func(a, b *progress) bool { return *a == *b })
	t.position.Files = c.known
	// A share that is not mounted looks empty, and all its files come back.
	if len(found.files) > 0 {
		t.position.forgetOldest()
	}
	// What is left in a rotated file is older than all that is in its successor.
	first := map[*input]bool{}
	for _, file := range renamed {
		first[file] = true
	}
	others := slices.DeleteFunc(slices.Clone(found.files), func(file *input) bool { return first[file] })
	return slices.DeleteFunc(append(renamed, others...), func(file *input) bool { return t.progressOf(file.name).Done }), nil
}

// keep gives the file what the position had under a key.
func (c *census) keep(file *input, key string) {
	now := *c.lost[key]
	now.Done = now.Done && (now.unchanged(file) || !c.found.format.Textual)
	now.saw(file)
	c.known[fileKey(file.name)] = &now
	delete(c.lost, key)
}

// continues reports whether the file starts with what has been read. One that is not text must be just that.
func (c *census) continues(file *input, was *progress) (same bool, _ error) {
	switch {
	case was == nil:
		return false, nil
	case was.unchanged(file):
		return true, nil
	case !was.started():
		return false, nil
	}
	mark, err := c.markOf(file, was.Length)
	return mark == was.Mark, err
}

// markOf is of a text's first bytes, and of all of any other file.
func (c *census) markOf(file *input, length int64) (mark format.Mark, err error) {
	err = c.withContent(file, func(content io.Reader) (err error) {
		if sized, is := content.(*io.SectionReader); is {
			length = sized.Size()
		}
		mark, err = format.MarkOf(content, length)
		return err
	})
	return mark, err
}

func (c *census) withContent(file *input, use func(io.Reader) error) (err error) {
	if c.found.format.Textual {
		err = format.WithText(file, c.Encoding, use)
	} else if whole, failure := file.OpenAt(); failure != nil {
		err = failure
	} else {
		defer whole.Close()
		err = use(io.NewSectionReader(whole, 0, whole.Size()))
	}
	if err != nil {
		return format.ReadFailure(file.name, err)
	}
	return nil
}

// findRenamed looks for what has just been lost among the strangers.
func (c *census) findRenamed(strangers []*input) (renamed []*input, _ error) {
	type head struct {
		length int64
		sum    uint32
	}
	byHead, lengths := map[head][]string{}, []int64(nil)
	for _, key := range slices.Sorted(maps.Keys(c.lost)) {
		if was := c.lost[key]; !was.Gone && was.started() {
			h := head{min(was.Length, format.MarkBytes), was.Head}
			byHead[h], lengths = append(byHead[h], key), append(lengths, h.length)
		}
	}
	if len(lengths) == 0 {
		return nil, nil
	}
	slices.Sort(lengths)
	lengths = slices.Compact(lengths)
	for _, file := range strangers {
		var top []byte
		if err := c.withContent(file, func(content io.Reader) (err error) {
			top, err = io.ReadAll(io.LimitReader(content, format.MarkBytes))
			return err
		}); err != nil {
			return nil, err
		}
		var candidates []string
		for i, h := 0, (head{}); i < len(lengths) && lengths[i] <= int64(len(top)); i++ {
			h = head{lengths[i], crc32.Update(h.sum, crc32.IEEETable, top[h.length:lengths[i]])}
			candidates = append(candidates, byHead[h]...)
		}
		if adopted, err := c.adopt(file, candidates); err != nil {
			return nil, err
		} else if adopted {
			renamed = append(renamed, file)
		}
	}
	return renamed, nil
}

// adopt gives the file the progress of the last candidate that it continues.
func (c *census) adopt(file *input, candidates []string) (bool, error) {
	for _, key := range slices.Backward(candidates) {
		was := c.lost[key]
		// A rename keeps a file's time, so this is a new delivery of the same rows.
		if was == nil || (!c.present[key] && was.Size == file.size && !was.unchanged(file)) {
			continue
		}
		if same, err := c.continues(file, was); err != nil {
			return false, err
		} else if same {
			c.out.Warn(fault.New(fault.DataSkipped, "%s starts with what was read under another name, so it goes on from there", file.name))
			c.keep(file, key)
			return true, nil
		}
	}
	return false, nil
}

func (c *census) admitNew(strangers []*input) (err error) {
	for _, file := range strangers {
		key := fileKey(file.name)
		if c.known[key] != nil {
			continue
		}
		if was := c.lost[key]; was != nil && !was.Gone && was.started() && c.OnReplace != "read" {
			return fault.New(fault.SourceReplaced, "the file no longer starts with what was read from it: it was cut short, changed or replaced").InFile(file.name, 0, 0).At("path").
				Suggest("Run with resync to copy the stream again. If the file is rotated, make path match its new name too, or set on_replace to read.")
		}
		fresh := &progress{}
		if fresh.saw(file); !c.found.format.Textual {
			if fresh.Mark, err = c.markOf(file, 0); err != nil {
				return err
			}
		}
		c.known[key] = fresh
	}
	return nil
}

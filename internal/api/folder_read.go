package api

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/spec"
)

type readFile struct {
	info fs.FileInfo
	// texts has its pipelines under its name or, if there are several, under that with # and each one's own.
	texts map[string]string
}

func (f *folder) readAll() (map[string]string, error) {
	entries, err := os.ReadDir(f.path)
	if err != nil {
		return nil, err
	}
	texts, read := map[string]string{}, map[string]readFile{}
	for _, entry := range entries {
		name := entry.Name()
		if (f.only != "" && name != f.only) || strings.HasPrefix(name, ".") || name == spec.OperatorFile || entry.IsDir() || !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))) {
			continue
		}
		// One that cannot be read has not gone, and must not keep the others from being applied.
		file, err := f.readOne(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			if file.texts = f.read[name].texts; file.texts == nil {
				file.texts = map[string]string{name: ""}
			}
			for key := range file.texts {
				if known := f.files[key]; known != nil {
					known.complain(name, fault.New(fault.Unavailable, "it cannot be read: %w", err))
				}
			}
		}
		read[name] = file
		maps.Copy(texts, file.texts)
	}
	f.read = read
	return texts, nil
}

// readOne does not read a file that has long been the same. A write need not change the time of a recent one.
func (f *folder) readOne(name string) (readFile, error) {
	const recent = 5 * time.Second
	path, was := filepath.Join(f.path, name), f.read[name]
	info, err := os.Stat(path)
	if err != nil {
		return readFile{}, err
	}
	if was.info != nil && os.SameFile(was.info, info) && was.info.Size() == info.Size() && was.info.ModTime().Equal(info.ModTime()) && time.Since(info.ModTime()) > recent {
		return was, nil
	}
	text, err := op.ReadConfigFile(path)
	if err != nil {
		return readFile{}, err
	}
	texts, members := map[string]string{}, spec.Split(text)
	// What cannot be read may be any of those that the file had.
	if strings.TrimSpace(text) == "" || slices.ContainsFunc(members, func(member spec.Member) bool { return member.Broken }) {
		maps.Copy(texts, was.texts)
	}
	for _, member := range members {
		key := name
		if len(members) > 1 {
			key += "#" + member.Name
		}
		// Load refuses the whole file, which says that two have that name.
		if texts[key] = member.Text; len(slices.DeleteFunc(slices.Clone(members), func(other spec.Member) bool { return other.Name != member.Name })) > 1 {
			texts[key] = text
		}
	}
	return readFile{info, texts}, nil
}

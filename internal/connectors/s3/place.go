package s3

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/files"
	"github.com/penstock-io/penstock/internal/format/formats"
)

// place is where a stream's rows go: one object, or the objects of one format in a folder.
type place struct {
	// name is how the user knows it, and id is the same for all spellings of it.
	name, id string
	// folder is the one that holds it. sample is its object's name, or one like those of its objects.
	folder, sample string
}

// parsePath works out what kind of place the path stands for.
func (s *sink) parsePath() *fault.Error {
	name := s.Path.For("stream")
	if refusal := checkName(name); refusal != nil {
		return refusal
	}
	last := name[len(folderOf(name)):]
	if last == "" {
		s.Format = cmp.Or(s.Format, "jsonl")
	}
	var refusal *fault.Error
	if s.format, refusal = files.WrittenAs(s.Format, last); refusal != nil {
		return refusal
	}
	switch stars := strings.Count(name, "*"); {
	case stars == 0 && last == "":
		s.inFolder, s.extension = true, s.format.Extension()+s.Compression.Extension()
	case stars == 1 && strings.HasPrefix(last, "*.") && strings.HasSuffix(s.Path.For("other"), last):
		s.inFolder, s.extension = true, last[1:]
	case stars > 0:
		return fault.New(fault.FieldInvalid, "a * may only stand for the objects' names, before a fixed extension").Suggest("Write the path as folder/*%s.", s.format.Extension())
	}
	s.Compression = s.Compression.For(last)
	return nil
}

// addsFolder holds for a path that ends in a slash, and does not say where the stream's name goes.
func (s *sink) addsFolder() bool {
	name := s.Path.For("stream")
	return name == folderOf(name) && !s.Path.PerStream()
}

func (s *sink) perStream() bool { return s.addsFolder() || s.Path.PerStream() }

func (s *sink) placeFor(stream string) place {
	name := s.Path.For(files.SafeName(stream))
	folder := folderOf(name)
	if !s.inFolder {
		return place{name: name, id: name, folder: folder, sample: name}
	} else if s.addsFolder() {
		folder += files.SafeName(stream) + "/"
	}
	return place{name: folder + "*" + s.extension, id: folder + "." + s.format.Name, folder: folder, sample: folder + "part" + s.extension}
}

// home is the innermost folder that holds every stream's place.
func (s *sink) home() string { return folderOf(files.FixedPart(s.Path)) }

// ownFolderOf is where a pipeline keeps its manifest and stages its objects.
func (s *sink) ownFolderOf(pipeline string) string {
	return s.home() + ownFolder + "/" + digest(pipeline) + "/"
}

// keyOf stands for a place in the own folder. It stays the same if that is moved together with the objects.
func (s *sink) keyOf(p place) string { return digest(strings.TrimPrefix(p.id, s.home())) }

// admit returns the stream's place, if the config may write there.
func (s *sink) admit(stream string) (place, error) {
	p := s.placeFor(stream)
	known := files.ObjectAt(p.sample)
	if s.inFolder && p.folder != "" {
		known.Name, known.Aliases = path.Dir(p.sample), known.Aliases[1:]
	}
	if refusal := cmp.Or(checkName(p.name), s.env.Admit(known)); refusal != nil {
		return p, refusal.At("path")
	} else if s.room(p) < 0 {
		return p, fault.New(fault.FieldInvalid, "the prefix and the path leave too little of the 1,024 bytes that a key may have").At("path").Suggest("Shorten them.")
	}
	return p, nil
}

// room is how many bytes are left in a key for partitions.
func (s *sink) room(p place) int {
	const ownNames = 110
	return mostKeyBytes - len(s.Prefix) - len(p.name) - ownNames
}

// holds reports whether an object under a folder is one of that place's. Of its subfolders only partitions are.
func (s *sink) holds(p place, name string) bool {
	steps := strings.Split(strings.TrimPrefix(name, p.folder), "/")
	last, subfolders := steps[len(steps)-1], steps[:len(steps)-1]
	own, _ := formats.For("", last)
	return (strings.HasSuffix(last, s.extension) || own.Name == s.format.Name) && !strings.HasPrefix(last, "_") && !files.IsHidden(strings.Join(steps, "/")) &&
		!slices.ContainsFunc(subfolders, func(step string) bool { return !strings.Contains(step, "=") })
}

// objectsAt returns what a place holds, up to so many objects.
func (s *sink) objectsAt(ctx context.Context, b *bucket, p place, most int) (objects []object, _ error) {
	if !s.inFolder {
		found, err := b.stat(ctx, p.name)
		if found != nil {
			objects = append(objects, *found)
		}
		return objects, err
	}
	err := b.list(ctx, p.folder, true, func(o object) bool {
		if s.holds(p, o.name) {
			objects = append(objects, o)
		}
		return len(objects) < most
	})
	return objects, err
}

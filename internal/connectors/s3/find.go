package s3

import (
	"context"
	"errors"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/files"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/internal/format/formats"
)

// selection is the objects that a path stands for, in name order.
type selection struct {
	objects []object
	format  format.Format
}

// listing is what a path matches that the config may know of.
type listing struct {
	// known have the stream's format, or one that their extensions name.
	known, others []object
	// replacing names a folder that a sink is part way through.
	replacing string
	// revealing refuses the objects that were left out because their names hold masked values.
	revealing *fault.Error
}

var errNoMatch = errors.New("no object matches")

func (s *source) isGlob() bool { return strings.ContainsAny(s.Path, files.GlobMarks) }

// spread returns the folder and the pattern that the path stands for, if it is no object's name.
func (s *source) spread() (folder, pattern string) {
	if mark := strings.IndexAny(s.Path, files.GlobMarks+`\`); s.isGlob() {
		folder = folderOf(s.Path[:mark])
		if pattern = s.Path[len(folder):]; strings.HasSuffix(pattern, "/") {
			pattern += files.Everything
		}
		return folder, pattern
	} else if s.Path == "" {
		return "", files.Everything
	}
	return strings.TrimSuffix(s.Path, "/") + "/", files.Everything
}

// GathersAt reports whether an object at this address would be read as one of a folder's or glob's.
func (s *source) GathersAt(address string) bool {
	folder, pattern := s.spread()
	inside, is := strings.CutPrefix(address, s.root()+s.Prefix+folder)
	return is && files.Matches(pattern, inside) && files.Takes(s.Format, inside, pattern)
}

func (s *source) admits(name string) bool { return s.env.Admit(files.ObjectAt(name)) == nil }

// reveals refuses a name with a partition of a masked column. Names show in many answers, and a glob could guess the value.
func (s *source) reveals(name string) *fault.Error {
	for step := range strings.SplitSeq(name, "/") {
		spelt, _, is := strings.Cut(step, "=")
		if !is {
			continue
		}
		known := files.ObjectAt(name)
		known.Kin = s.Streams()
		if column, _ := url.PathUnescape(spelt); s.env.AdmitCursor(known, column) != nil {
			return fault.New(fault.TrustStream, "the objects are in folders that are named after the values of %s, which the connection masks", fault.Quote(column)).At("path").
				Suggest("Partition them by another column, or give a path that does not lead there.")
		}
	}
	return nil
}

func (s *source) list(ctx context.Context, b *bucket) (found listing, _ error) {
	if refusal := s.reveals(s.Path); refusal != nil {
		return found, refusal
	}
	if s.Path != folderOf(s.Path) && s.admits(s.Path) {
		// The answer has no body to give a reason in, so a refusal is left for the listing to explain.
		if one, err := b.stat(ctx, s.Path); one != nil {
			return listing{known: []object{*one}}, nil
		} else if err != nil && fault.From(err, b.failed).Code.Transient() {
			return found, err
		}
	}
	folder, pattern := s.spread()
	if !doublestar.ValidatePattern(pattern) {
		return found, fault.New(fault.FieldInvalid, "%s is neither an object nor a valid glob", s.Path).At("path").Suggest("Check its brackets.")
	}
	fixed, deep := pattern[:strings.IndexAny(pattern, files.GlobMarks+`\`)], strings.Contains(pattern, "/") || strings.Contains(pattern, files.Everything)
	var marked []string
	// MinIO refuses a start that ends in a folder of dots.
	err := b.list(ctx, folder+strings.TrimRight(fixed, "."), deep, func(o object) bool {
		_, recognised := formats.For("", o.name)
		switch inside := strings.TrimPrefix(o.name, folder); {
		case isOwn(o.name):
		case path.Base(o.name) == replacingMark:
			marked = append(marked, folderOf(o.name))
		case s.reveals(o.name) != nil && s.admits(o.name):
			found.revealing = s.reveals(o.name)
		case !files.Matches(pattern, inside) || !s.admits(o.name):
		case files.Takes(s.Format, inside, pattern):
			found.known = append(found.known, o)
		// Markers such as Spark's _SUCCESS are not worth a warning.
		case recognised || !strings.HasPrefix(path.Base(o.name), "_"):
			found.others = append(found.others, o)
		}
		return true
	})
	if err == nil && len(found.known) > 0 && !s.ReadMode().Resumes() {
		marked, err = b.markedAbove(ctx, folder, marked)
	}
	for _, busy := range marked {
		if s.admits(busy+replacingMark) || slices.ContainsFunc(found.known, func(o object) bool { return strings.HasPrefix(o.name, busy) }) {
			found.replacing = path.Dir(busy + replacingMark)
		}
	}
	// Not every kind of bucket lists in order.
	for _, objects := range [][]object{found.known, found.others} {
		slices.SortFunc(objects, func(a, b object) int { return strings.Compare(a.name, b.name) })
	}
	return found, err
}

// markedAbove adds the folders whose marker a listing can miss: the one where it starts, and those of which that is a partition.
func (b *bucket) markedAbove(ctx context.Context, folder string, marked []string) ([]string, error) {
	for {
		// A key that may read only the data cannot see a marker.
		if mark, err := b.stat(ctx, folder+replacingMark); mark != nil {
			marked = append(marked, folder)
		} else if err != nil && fault.From(err, b.failed).Code != b.denied {
			return nil, err
		}
		if !strings.Contains(path.Base(folder), "=") {
			return marked, nil
		}
		folder = folderOf(strings.TrimSuffix(folder, "/"))
	}
}

func (s *source) find(ctx context.Context, b *bucket, warn func(*fault.Error)) (selection, error) {
	found, err := s.list(ctx, b)
	if err != nil {
		return selection{}, err
	}
	if found.revealing != nil {
		return selection{}, found.revealing
	}
	if found.replacing != "" && !s.ReadMode().Resumes() {
		return selection{}, fault.New(fault.SourceBusy, "a sink is part way through replacing the objects in %s", found.replacing).At("path").
			Suggest("Wait for it. If its run was killed, run that pipeline again, or remove %s to read what is there.", replacingMark)
	}
	if len(found.known) == 0 {
		found.known, found.others = found.others, nil
	}
	if len(found.known) == 0 {
		return selection{}, s.nothingFound()
	}
	if len(found.others) > 0 {
		warn(fault.New(fault.DataSkipped, "objects of other kinds were skipped: %d, such as %s", len(found.others), found.others[0].name).
			Suggest("To read them, name them in a glob and set format."))
	}
	return s.selecting(found.known)
}

// nothingFound says the same of what is not offered, whether or not it exists.
func (s *source) nothingFound() *fault.Error {
	if refusal := s.env.Admit(files.ObjectAt(strings.TrimSuffix(s.Path, "/"))); refusal != nil && s.isGlob() {
		// It may yet match something that is offered.
		return fault.New(refusal.Code, "%w", reworded{refusal.Message, errNoMatch}).At("path").Suggest("%s", refusal.Suggestion)
	} else if refusal != nil {
		return refusal.At("path")
	}
	return fault.New(fault.SourceNotFound, "%w %s", errNoMatch, s.Path).At("path").Suggest("Check the path, which starts at the prefix and minds case. discover lists what a folder holds.")
}

func (s *source) selecting(objects []object) (selection, error) {
	names := make([]string, len(objects))
	for i, o := range objects {
		names[i] = o.name
	}
	one, err := files.OneFormat(s.Format, names)
	return selection{objects, one}, err
}

package file

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/files"
	"github.com/penstock-io/penstock/record"
)

func ignore(*fault.Error) {}

// Discover describes each file under the path, or the one stream that they make together.
func (s *source) Discover(ctx context.Context, request connector.DiscoverRequest, visit func(connector.Stream) bool) (err error) {
	folder, pattern, several := s.spread()
	everywhere := request.Everywhere && s.hasRoot()
	if request.Selected || (!several && !everywhere) {
		return s.discoverSelected(ctx, request.Wants, visit)
	}
	var found []*input
	if several {
		found, err = s.addKnown(ctx, found, folder, pattern)
	}
	if everywhere && err == nil {
		found, err = s.addKnown(ctx, found, ".", files.Everything)
	}
	if err != nil {
		return err
	}
	for _, file := range slices.DeleteFunc(found, func(file *input) bool { return !request.Wants(s.objectOf(file)) }) {
		one, err := s.oneFormat([]*input{file})
		if err != nil {
			return err
		}
		stream := s.describe(ctx, one, s.objectOf(file), file.name)
		if ctx.Err() != nil || !visit(stream) {
			break
		}
	}
	return ctx.Err()
}

func (s *source) hasRoot() bool {
	path, err := s.env.Path(s.Path)
	_, confined := path.Confined()
	return err == nil && confined
}

// addKnown appends the pattern's files. A glob can match some that its whole folder does not stand for.
func (s *source) addKnown(ctx context.Context, have []*input, folder, pattern string) ([]*input, error) {
	found, err := s.list(ctx, folder, pattern)
	known, _ := withoutRepeats(found.known)
	return append(have, known...), err
}

func (s *source) discoverSelected(ctx context.Context, wanted func(record.Object) bool, visit func(connector.Stream) bool) error {
	object := record.Object{Name: files.StreamName(s.Path)}
	// A pipe can be read only once, and that is left to whoever wants its rows.
	if s.IsPipe() {
		if wanted(object) {
			visit(connector.Stream{Object: object, Kind: "file", Rows: connector.UnknownRows})
		}
		return nil
	}
	found, err := s.find(ctx, ignore)
	if err != nil {
		return err
	}
	members := make([]record.Object, len(found.files))
	for i, file := range found.files {
		members[i] = s.objectOf(file)
	}
	if object = files.Together(object.Name, members); !wanted(object) {
		return nil
	}
	if stream := s.describe(ctx, found, object, s.Path); ctx.Err() == nil {
		visit(stream)
	}
	return ctx.Err()
}

// IsPipe reports whether its rows can be read only once.
func (s *source) IsPipe() bool {
	if s.Path == standardStream {
		return true
	}
	path, err := s.env.Path(s.Path)
	if err != nil {
		return false
	}
	info, err := path.Stat()
	return err == nil && !info.IsDir() && !info.Mode().IsRegular()
}

func (s *source) describe(ctx context.Context, found selection, object record.Object, path string) connector.Stream {
	defer found.close()
	schema, rows, err := files.Estimate(found.files, func(out connector.Output) error { return s.read(ctx, found, connector.ReadRequest{Preview: true}, out) })
	return files.Describe(object, filepath.ToSlash(path), schema, rows, err)
}

package file

import (
	"context"
	"path/filepath"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/files"
	"github.com/penstock-io/penstock/record"
)

func ignore(*fault.Error) {}

// Discover describes each file under the path, or the one stream that they make together.
func (s *source) Discover(ctx context.Context, request connector.DiscoverRequest, visit func(connector.Stream) bool) error {

	folder, pattern, several := s.spread()
	if request.Selected || !several {
		return s.discoverSelected(ctx, request.Wants, visit)
	}
	found, err := s.list(ctx, folder, pattern)
	if err != nil {
		return err
	}
	var files []*input
	for _, file := range found.known {
		if request.Wants(s.objectOf(file)) {
			files = append(files, file)
		}
	}
	for _, file := range files {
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

package s3

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/files"
	"github.com/penstock-io/penstock/record"
)

// Discover describes each object or folder of parts under the path, or the one stream that they make together.
func (s *source) Discover(ctx context.Context, request connector.DiscoverRequest, visit func(connector.Stream) bool) error {

	b, err := s.connect(s.env, sourceSide)
	if err != nil {
		return err
	}
	defer b.close()
	if request.Selected {
		found, err := s.find(ctx, b, func(*fault.Error) {})
		if err != nil {
			return err
		}
		if whole := together(s.stream(), found.objects); request.Wants(whole) {
			visit(s.describe(ctx, b, found.objects, whole, s.Path))
		}
		return ctx.Err()
	}
	found, err := s.list(ctx, b)
	if request.Everywhere && s.Path != "" && err == nil && !slices.ContainsFunc(groupParts(found.known), func(g *group) bool { return request.Wants(g.known) }) {
		whole := *s
		whole.Path = ""
		return whole.Discover(ctx, request, visit)
	}
	if err != nil {
		return err
	}
	for _, g := range slices.DeleteFunc(groupParts(found.known), func(g *group) bool { return !request.Wants(g.known) }) {
		if stream := s.describe(ctx, b, g.objects, g.known, g.path); ctx.Err() != nil || !visit(stream) {
			break
		}
	}
	return ctx.Err()
}

func together(stream string, objects []object) record.Object {
	members := make([]record.Object, len(objects))
	for i, o := range objects {
		members[i] = files.ObjectAt(o.name)
	}
	return files.Together(stream, members)
}

// group is the objects that one path stands for.
type group struct {
	path    string
	known   record.Object
	objects []object
}

// groupParts joins the parts of a folder, as this sink and Spark name them, since a part's name does not outlast the next write.
func groupParts(objects []object) (groups []*group) {
	byPath := map[string]*group{}
	for _, o := range objects {
		name, last := o.name, path.Base(o.name)
		if dot := strings.IndexByte(last, '.'); dot > 0 && strings.HasPrefix(last, "part-") && strings.Contains(name, "/") && !strings.ContainsAny(name, files.GlobMarks+`\`) {
			name = withoutValues(folderOf(name)) + "part-*" + last[dot:]
		}
		if byPath[name] == nil {
			byPath[name] = &group{path: name, known: files.ObjectAt(o.name)}
			groups = append(groups, byPath[name])
		}
		byPath[name].objects = append(byPath[name].objects, o)
	}
	for _, g := range groups {
		if g.path != g.objects[0].name {
			g.known = together(g.path, g.objects)
		}
	}
	return groups
}

func (s *source) describe(ctx context.Context, b *bucket, objects []object, known record.Object, path string) (stream connector.Stream) {
	found, err := s.selecting(objects)
	var schema *record.Schema
	var rows files.RowCount
	if err == nil {
		err = b.withInputs(ctx, objects, s.Compression, func(inputs []*input) (err error) {
			schema, rows, err = files.Estimate(inputs, func(out connector.Output) error {
				return s.send(ctx, found.format, inputs, connector.ReadRequest{Preview: true}, out)
			})
			return err
		})
	}
	return files.Describe(known, path, schema, rows, err)
}

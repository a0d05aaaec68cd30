package singer

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/files"
	"github.com/penstock-io/penstock/record"
)

// survey returns the tap's catalog or, if it has none, the streams that its first messages announce.
func (s *source) survey(ctx context.Context) (*catalog, error) {
	const mostLines = 1000
	f, err := s.newFolder(ctx)
	if err != nil {
		return nil, err
	}
	defer f.remove()
	c, err := f.catalog(ctx)
	if err != nil || c.document != nil {
		return c, err
	}
	var lines int64
	err = f.run(ctx, nil, func(line string) error {
		if lines++; lines > mostLines {
			return errEnough
		} else if isChatter(line) {
			return nil
		}
		m, malformed := parseMessage(line, lines)
		if malformed != nil {
			return malformed
		} else if m.kind == "SCHEMA" && len(c.find(m.stream)) == 0 {
			c.offers = append(c.offers, &offer{name: m.stream, fields: fieldsOf(m.schema), key: namesOf(m.key)})
		}
		return nil
	}, func() error { return nil })
	if errors.Is(err, errEnough) {
		err = nil
	}
	return c, err
}

func (s *source) Discover(ctx context.Context, request connector.DiscoverRequest, visit func(connector.Stream) bool) error {
	c, err := s.survey(ctx)
	if err != nil {
		return err
	}
	offers := c.offers
	if request.Selected {
		if offers, err = s.choose(c, &connector.ReadRequest{Skip: request.Skip}); err != nil {
			return err
		}
	}
	offers = slices.DeleteFunc(offers, func(o *offer) bool {
		object := *s.objects(o.name).Object
		return s.env.Admit(object) != nil || !request.Wants(object)
	})
	for _, o := range offers {
		objects := s.objects(o.name)
		objects.Expected, objects.Key = o.fields, o.key
		described := connector.Stream{Object: *objects.Object, Kind: "stream", Pick: setting.Pair[string]{Key: "table", Value: o.name},
			Rows: connector.UnknownRows, Reads: []string{"full", "incremental"}, Cursors: o.cursors()}
		if count := parsed(o.metadata.Get("row-count")); count.Type == gjson.Number {
			described.Rows = count.Int()
		}
		if err := objects.Send(ctx, o.name, 1, nil, connector.ReadRequest{}, files.Emitter(func(empty *record.Batch) error {
			described.Fields, described.Key = empty.Schema.Fields, empty.Schema.Key
			return nil
		})); err != nil {
			described.Problem = fault.From(err, fault.SourceFailed)
		}
		if !visit(described) {
			break
		}
	}
	return nil
}

// Check has the tap discover its streams, for which most log in.
func (s *source) Check(ctx context.Context, _ []record.Object) []connector.Check {
	c, err := s.survey(ctx)
	if err != nil {
		return []connector.Check{{Name: "tap", Problem: fault.From(err, fault.SourceFailed)}}
	}
	tap := connector.Check{Name: "tap", Passed: "it starts, and says what it offers"}
	if s.Catalog != nil {
		tap = s.checkProgram()
	}
	chosen, err := s.choose(c, &connector.ReadRequest{})
	streams := connector.Check{Name: "streams", Passed: fmt.Sprintf("%d would be read", len(chosen))}
	if err != nil {
		streams.Problem = fault.From(err, fault.SourceFailed)
	}
	return []connector.Check{tap, streams}
}

// checkProgram is for a tap that need not be run to learn its streams.
func (s *source) checkProgram() connector.Check {
	program := s.Command[0]
	if filepath.Base(program) != program && !filepath.IsAbs(program) {
		program = filepath.Join(s.env.Workspace, program)
	}
	check := connector.Check{Name: "tap", Passed: "the program is there; it was not run"}
	if _, err := exec.LookPath(program); err != nil {
		check.Problem = s.cannotStart(err)
	}
	return check
}

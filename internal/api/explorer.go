package api

import (
	"context"
	"errors"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/trust"
	"github.com/penstock-io/penstock/record"
)

// explorer looks at all that a pipeline's source offers.
type explorer struct {
	*spec.Pipeline
	reader *engine.Reader
	// placed says that the caller wrote the config, so errors may point into it.
	placed bool
}

func (e explorer) explain(ctx context.Context, err error) *fault.Error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fault.New(fault.SourceUnreachable, "the source did not answer within %s", readingTime)
	}
	if e.placed {
		return e.Explain(err)
	}
	return unplaced(e.Explain(err))
}

func (e explorer) matching(ctx context.Context, match string) ([]record.Object, error) {
	objects, err := e.reader.Objects(ctx, e.Source(e.reader).Fixed)
	if err != nil {
		return nil, e.explain(ctx, err)
	}
	match = strings.ToLower(match)
	var whole, partly []record.Object
	for _, object := range objects {
		lower := record.Object{Name: strings.ToLower(object.Name)}
		for _, alias := range object.Aliases {
			lower.Aliases = append(lower.Aliases, strings.ToLower(alias))
		}
		if trust.Matches(match, lower.Name) || trust.Lists(match, &lower) {
			whole = append(whole, object)
		} else if strings.Contains(lower.Name, match) {
			partly = append(partly, object)
		}
	}
	if len(whole) > 0 {
		return whole, nil
	}
	return partly, nil
}

func (e explorer) describe(ctx context.Context, objects []record.Object) ([]engine.Described, error) {
	identity := func(object record.Object) string { return strings.Join(object.Names(), "\x00") }
	wanted := map[string]bool{}
	for _, object := range objects {
		wanted[identity(object)] = true
	}
	request := connector.DiscoverRequest{Selected: e.Source(e.reader).Fixed, Wanted: func(object record.Object) bool { return wanted[identity(object)] }}
	described, err := e.reader.Describe(ctx, request)
	for i := range described {
		if e.Source(e.reader).Fixed {
			described[i].Pick.Key, described[i].Pick.Value = "", "" // it is the operator's
		}
		if described[i].Problem != nil {
			described[i].Problem = unplaced(e.Explain(described[i].Problem))
		}
	}
	if err != nil {
		return described, e.explain(ctx, err)
	}
	return described, nil
}

package rest

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/files"
	"github.com/penstock-io/penstock/record"
)

// glance is the first page that has records, or the last.
type glance struct {
	*pass
	records  []*node
	schema   *record.Schema
	warnings fault.List
}

func (s *source) glance(ctx context.Context) (g *glance, err error) {
	const mostPages = 5
	g = &glance{}
	if g.pass, err = s.begin(true, func(warning *fault.Error) { g.warnings = append(g.warnings, warning) }); err != nil {
		return nil, err
	}
	if s.cursor != nil {
		s.newWindow(nil).ask(g.pass)
	}
	for !g.done && len(g.records) == 0 && g.pages < mostPages {
		got, err := g.next(ctx)
		if err != nil {
			return nil, err
		}
		g.records = got.records
	}
	var lines []byte
	for _, n := range g.records {
		lines = files.AppendLine(lines, n.Raw)
	}
	return g, s.objects().Send(ctx, s.stream, 1, lines, connector.ReadRequest{}, files.Emitter(func(batch *record.Batch) (err error) {
		if g.schema == nil {
			g.schema = batch.Schema
		}
		g.schema, err = g.schema.Merge(batch.Schema)
		return err
	}))
}

// offered returns a source for each path that a connection lists, if none has been chosen.
func (s *source) offered() (sources []*source) {
	if !s.needsPath() {
		return nil
	}
	for _, place := range s.env.Offered {
		one, at := *s, *s.endpoint
		one.stream, one.endpoint, at.path = place, &at, setting.Plain(place)
		sources = append(sources, &one)
	}
	return sources
}

// isGlob holds for an offered path that needs a value before it can be fetched.
func (s *source) isGlob() bool { return strings.ContainsAny(s.stream, files.GlobMarks) }

// Discover describes the one endpoint, or those that a connection lists, since an API has no common way to list others.
func (s *source) Discover(ctx context.Context, request connector.DiscoverRequest, visit func(connector.Stream) bool) error {
	unwanted := func(one *source) bool {
		return slices.Contains(request.Skip, one.stream) || !request.Wants(*one.object())
	}
	offered := s.offered()
	if request.Selected || offered == nil {
		if _, refusal := s.admit(s.stream); (refusal != nil && !request.Selected) || unwanted(s) {
			return nil
		}
		stream, err := s.describe(ctx)
		if err == nil {
			visit(stream)
		}
		return err
	}
	for _, one := range slices.DeleteFunc(offered, unwanted) {
		stream := connector.Stream{Object: *one.object(), Kind: "endpoint", Rows: connector.UnknownRows, Pick: setting.Pair[string]{Key: "path", Value: one.stream}}
		if one.isGlob() {
			stream.Reads = []string{"full"}
		} else if described, err := one.describe(ctx); err != nil {
			stream.Problem = fault.From(err, fault.SourceFailed)
		} else {
			stream = described
		}
		if ctx.Err() != nil || !visit(stream) {
			break
		}
	}
	return ctx.Err()
}

func (s *source) describe(ctx context.Context) (connector.Stream, error) {
	g, err := s.glance(ctx)
	if err != nil {
		return connector.Stream{}, err
	}
	stream := connector.Stream{Object: *s.object(), Kind: "endpoint", Fields: g.schema.Fields, Rows: g.total, Reads: []string{"full"}, Cursors: g.cursors()}
	if !s.path.Empty() {
		stream.Pick = setting.Pair[string]{Key: "path", Value: s.path.For(s.stream)}
	}
	if g.done && g.total < 0 && len(g.warnings) == 0 {
		stream.Rows = int64(len(g.records))
	}
	if len(stream.Cursors) > 0 {
		stream.Reads = append(stream.Reads, "incremental")
	}
	return stream, nil
}

// growingNames fit the columns that are likely to grow, best first.
var growingNames = sync.OnceValue(func() []*regexp.Regexp {
	return []*regexp.Regexp{regexp.MustCompile(`(?i)updat|modif|chang|edit`), regexp.MustCompile(`(?i)creat|insert|time|date|_at$`), regexp.MustCompile(`(?i)^(?:id|seq|sequence|version)$`)}
})

func (g *glance) cursors() (names []string) {
	for _, likely := range growingNames() {
		for _, field := range g.schema.Fields {
			unfit := func(n *node) bool { return new(cursor).parseMark(n.member(field.Name).text(), false) == nil }
			if likely.MatchString(field.Name) && !slices.Contains(names, field.Name) && !slices.ContainsFunc(g.records, unfit) {
				names = append(names, field.Name)
			}
		}
	}
	return names
}

// Check reads the first page of the endpoint, or of each that a connection lists.
func (s *source) Check(ctx context.Context, _ []record.Object) (checks []connector.Check) {
	offered := s.offered()
	if offered == nil {
		return s.checkPage(ctx)
	}
	for _, one := range slices.DeleteFunc(offered, (*source).isGlob) {
		for _, check := range one.checkPage(ctx) {
			check.Name += " " + one.stream
			checks = append(checks, check)
		}
	}
	return checks
}

func (s *source) checkPage(ctx context.Context) []connector.Check {
	g, err := s.glance(ctx)
	if err != nil {
		problem := fault.From(err, fault.SourceFailed)
		name := map[fault.Code]string{fault.SourceUnreachable: "reachable", fault.SourceDenied: "login", fault.SourceRecords: "records", fault.SourcePaging: "paging"}[problem.Code]
		return []connector.Check{{Name: cmp.Or(name, "request"), Problem: problem}}
	}
	checks := []connector.Check{{Name: "request", Passed: fmt.Sprintf("page %d has %d records", g.pages, len(g.records))}}
	for _, warning := range g.warnings {
		checks = append(checks, connector.Check{Name: "response", Problem: warning})
	}
	if s.cursor != nil && len(g.records) > 0 {
		check := connector.Check{Name: "cursor", Passed: "each of those has a cursor value"}
		for i := 0; i < len(g.records) && check.Problem == nil; i++ {
			_, check.Problem = s.cursor.markOf(g.records[i])
		}
		checks = append(checks, check)
	}
	return checks
}

// Check only connects, since any request might be taken for a row.
func (s *sink) Check(ctx context.Context, streams []record.Object) (checks []connector.Check) {
	for _, stream := range streams {
		if _, refusal := s.admit(stream.Name); refusal != nil {
			return []connector.Check{{Name: "path", Problem: refusal}}
		}
	}
	c := &call{label: "the endpoint"}
	reachable := connector.Check{Name: "reachable", Passed: "the server takes connections; no request was sent"}
	if err := s.connect(ctx); err != nil {
		reachable.Problem = s.broken(c, err)
	}
	if checks = append(checks, reachable); s.grant != nil {
		login := connector.Check{Name: "login", Passed: "a token was issued"}
		if _, err := s.grant.token(ctx, "", s.timeout); err != nil {
			login.Problem, _ = s.passing(c, nil, err)
		}
		checks = append(checks, login)
	}
	return checks
}

func (e *endpoint) connect(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, e.timeout)
	defer cancel()
	conn, err := e.transport.NewClientConn(ctx, e.base.Scheme, net.JoinHostPort(e.base.Hostname(), portOf(e.base)))
	if err != nil {
		return err
	}
	return conn.Close()
}

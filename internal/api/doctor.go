package api

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/record"
)

type doctorArguments struct{ resolvedArguments }

func (doctorArguments) needsNoConfig() {}

func (s *Service) doctor() *op.Operation {
	return withConfig(s, op.About{
		Name: "doctor", Command: "doctor", Title: "Check the set-up", Reaches: true,
		Scope:       access.DataRead,
		Route:       "POST /v1/doctor",
		Description: "Checks the workspace, store and plugins; with a config, also each end's reachability, login, privileges and columns. Each failure has the command or SQL that mends it.",
		Positional:  []string{"config"}, Example: "penstock doctor orders.yaml",
	}, func(ctx context.Context, call *op.Call, in doctorArguments) (*diagnosis, error) {
		ctx, cancel := context.WithTimeout(ctx, readingTime)
		defer cancel()
		checks := []connector.Check{s.checkWorkspace()}
		operator, invalid := s.operator(call)
		if invalid != nil {
			return diagnose(append(checks, connector.Check{Name: spec.OperatorFile, Problem: invalid}))
		}
		checks = append(checks, connector.Check{Name: spec.OperatorFile, Passed: "names " + plural(int64(len(operator.Connections)), "connection")},
			s.checkStore(ctx, call), s.checkPlugins(operator))
		if s.workspace.Pipelines != "" {
			checks = append(checks, s.checkFolder(ctx, call))
		}
		if in.Config != "" {
			return diagnose(append(checks, s.checkPipeline(ctx, call, in.resolvedArguments)...))
		}
		for _, c := range operator.Connections {
			checks = append(checks, s.checkConnection(ctx, call, c, false)...)
		}
		return diagnose(checks)
	})
}

func (s *Service) checkWorkspace() connector.Check {
	check := connector.Check{Name: "workspace", Passed: "can be written to"}
	if err := connector.OwnPath(s.workspace.Dir).CheckWritable(); err != nil {
		check.Problem = fault.New(fault.Unavailable, "the workspace cannot be written to: %w", err).
			Suggest("Reading needs no more. To run pipelines, make it writable (chmod u+w .) or give --dir another folder.")
		check.Problem.Severity = fault.SeverityWarning
	}
	return check
}

func (s *Service) checkStore(ctx context.Context, call *op.Call) connector.Check {
	check := connector.Check{Name: "store"}
	_, records, err := s.runs(call)
	if err == nil {
		check.Passed, err = records.Check(ctx)
	}
	if err != nil {
		check.Problem = fault.From(err, fault.StoreFailed)
	}
	return check
}

// checkPlugins tells whether each starts, and whether there is every connector that the workspace names.
func (s *Service) checkPlugins(operator *spec.Operator) connector.Check {
	types := s.types()
	check := connector.Check{Name: "plugins", Passed: "none is needed; built in: " + strings.Join(types, ", ")}
	catalog, warnings := s.plugins.Described(s.builtIn)
	var found []string
	for _, info := range slices.Concat(infos(catalog.Sources), infos(catalog.Sinks), infos(catalog.Transforms)) {
		if info.Plugin && !slices.Contains(found, info.Name) {
			found = append(found, info.Name)
		}
	}
	if check.Problem = cmp.Or(warnings...); found != nil {
		check.Passed = "these start: " + strings.Join(found, ", ")
	}
	for _, c := range operator.Connections {
		if c.Type != "" && !slices.Contains(types, c.Type) {
			check.Problem = fault.New(fault.NotFound, "the connection %s needs a connector that is neither built in nor in --connectors.path", c.Name).
				Suggest("Mend its type in %s. %s", spec.OperatorFile, fault.Choose(c.Type, types))
		}
	}
	return check
}

// checkFolder quotes no file, since the caller may not be one who can read it.
func (s *Service) checkFolder(ctx context.Context, call *op.Call) connector.Check {
	check := connector.Check{Name: "pipelines.path"}
	var texts map[string]string
	f, err := s.newFolder(s.workspace.Pipelines)
	if err == nil {
		texts, err = f.readAll()
	}
	if check.Passed = "has " + plural(int64(len(texts)), "valid pipeline"); err != nil {
		check.Problem = fault.From(err, fault.Unavailable)
	}
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		if _, findings := spec.Load(ctx, texts[name], s.textOptions(call)); findings.Err() != nil && check.Problem == nil {
			first := findings.Errors()[0]
			check.Problem = fault.New(first.Code, "it is not valid").InFile(name, first.Line, first.Column).Suggest("See why with: penstock pipelines validate")
		}
	}
	if check.Problem != nil {
		check.Problem.Severity = fault.SeverityWarning
	}
	return check
}

// checkPipeline tests each end whose own settings are sound, whatever is wrong with the rest.
func (s *Service) checkPipeline(ctx context.Context, call *op.Call, in resolvedArguments) (checks []connector.Check) {
	const atOnce = 8
	pipeline, findings := s.load(ctx, call, in, toRead)
	for _, finding := range findings {
		checks = append(checks, connector.Check{Name: "config", Problem: finding})
	}
	if len(findings) == 0 {
		checks = append(checks, connector.Check{Name: "config", Passed: "is valid, and its directives resolve"})
	}
	explain := func(err *fault.Error) *fault.Error { return pipeline.Explain(err) }
	readable := func(reader *engine.Reader) bool {
		return usable(pipeline.Source(reader), reader.Source != nil, findings)
	}
	lookups := pipeline.Lookups()
	readers, lanes := append(pipeline.Readers(), lookups...), pipeline.Graph.Active()
	found := make([][]connector.Check, len(readers)+len(lanes))
	var all errgroup.Group
	all.SetLimit(atOnce)
	for i, reader := range readers {
		if readable(reader) {
			all.Go(func() error {
				role := ""
				if slices.Contains(lookups, reader) {
					role = "join"
				}
				found[i] = under(partName(role, "source", reader.ID, streamOfReader(pipeline, reader)), reader.Check(ctx, true), explain)
				return nil
			})
		}
	}
	for i, lane := range lanes {
		if usable(pipeline.Sink(lane), lane.Sink != nil, findings) {
			all.Go(func() error {
				streams := streamsFor(ctx, lane, !slices.ContainsFunc(lane.Feeds, func(feed *engine.Feed) bool { return !readable(feed.Reader) }))
				found[len(readers)+i] = under(partName("sink", lane.SinkID, lane.Feeds[0].Name), lane.CheckSink(ctx, streams), explain)
				return nil
			})
		}
	}
	_ = all.Wait() // none fails
	if checks = append(checks, slices.Concat(found...)...); !slices.ContainsFunc(checks, connector.Check.Failed) {
		for _, lane := range lanes {
			checks = append(checks, s.checkColumns(ctx, call, lane, explain)...)
		}
	}
	return checks
}

func partName(words ...string) string {
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

// streamOfReader is "" unless the reader is a named stream's own.
func streamOfReader(pipeline *spec.Pipeline, reader *engine.Reader) string {
	for _, row := range pipeline.Rows {
		if row.Feed.Reader == reader {
			return row.Feed.Name
		}
	}
	return ""
}

// checkColumns rehearses a few rows, since whether the columns and the key fit depends on both ends and the transforms.
func (s *Service) checkColumns(ctx context.Context, call *op.Call, lane *engine.Lane, explain func(*fault.Error) *fault.Error) (checks []connector.Check) {
	add := func(part, name string, check connector.Check) {
		check.Name = name
		checks = append(checks, under(partName(part, lane.SinkID, lane.Feeds[0].Name), []connector.Check{check}, explain)...)
	}
	if slices.ContainsFunc(lane.Feeds, readsPipe) {
		add("source", "columns", connector.Check{Passed: "were not checked, since a pipe can be read only once"})
		return checks
	}
	_, records, err := s.runs(call)
	if err != nil {
		return nil
	}
	rehearsal, err := lane.Rehearse(ctx, engine.RehearsalRequest{Sample: 100, Patience: readingTime / 3, Notes: records.Notes(lane.Name)})
	if err != nil {
		return nil
	}
	partial := slices.ContainsFunc(rehearsal.Streams, func(stream engine.RehearsedStream) bool { return !stream.Whole })
	for _, problem := range rehearsal.Problems {
		switch {
		case problem.Code == fault.SinkKey:
			add("sink", "key", connector.Check{Problem: problem})
		case problem.Code == fault.SinkDrift && problem.Severity != fault.SeverityWarning:
			add("sink", "columns", connector.Check{Problem: problem})
		case problem.Code == fault.TrustMask:
			add("source", "masks in the first rows", connector.Check{Problem: problem})
		case problem.Code == fault.ColumnUnknown:
			// A later row of a file may have it.
			if partial {
				problem.Severity, problem.Message = fault.SeverityWarning, "judged by the first rows, "+problem.Message
			}
			add("source", "columns", connector.Check{Problem: problem})
		}
	}
	return checks
}

func readsPipe(feed *engine.Feed) bool {
	source, able := feed.Source.(interface{ IsPipe() bool })
	return able && source.IsPipe()
}

// streamsFor asks the source, and leaves the sink time for its own checks if the source is silent.
func streamsFor(ctx context.Context, lane *engine.Lane, readable bool) (streams []record.Object) {
	if !readable {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, readingTime/3)
	defer cancel()
	objects, err := lane.Objects(ctx)
	if err == nil {
		return objects
	}
	for _, name := range lane.Picked() {
		// Only the source could tell whether a dot names a schema.
		if !strings.ContainsAny(name, "*?[.") {
			streams = append(streams, record.Object{Name: name})
		}
	}
	return streams
}

func under(part string, checks []connector.Check, explain func(*fault.Error) *fault.Error) []connector.Check {
	for i := range checks {
		if checks[i].Name = part + " " + checks[i].Name; checks[i].Problem != nil {
			checks[i].Problem = explain(checks[i].Problem)
		}
	}
	return checks
}

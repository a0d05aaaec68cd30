package api

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/selection"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/store"
)

type rowsArguments struct {
	versionArguments
	sinkArguments
	selectionArgument
	cursorArgument
}

type rowList struct {
	ID      string    `json:"id"`
	Version int       `json:"version"`
	Rows    []rowView `json:"rows"`
	*ChoiceView
	Cursor string `json:"cursor,omitempty"`
	reported
}

type rowView struct {
	Name        string           `json:"name"`
	Description string           `json:"description,omitempty"`
	Status      selection.Status `json:"status"`
	Tags        []string         `json:"tags"`
	Parent      string           `json:"parent,omitempty"`
	Children    []string         `json:"children,omitempty"`
	DependsOn   []string         `json:"depends_on,omitempty"`
	// Source is a connection's name, or else a connector's type.
	Source string             `json:"source"`
	Read   connector.ReadMode `json:"read"`
	Cursor string             `json:"cursor_column,omitempty"`
	Key    []string           `json:"key,omitempty"`
	// Modes is what it asks for. The rest of how it is written is known only with a sink, whose ID is there in a topology.
	Modes     []connector.WriteMode `json:"write_modes,omitempty"`
	Sink      string                `json:"sink,omitempty"`
	Write     connector.WriteMode   `json:"write,omitempty"`
	Satisfies connector.WriteMode   `json:"satisfies,omitempty"`
	Guarantee engine.Guarantee      `json:"guarantee,omitempty"`
	Problem   *fault.Error          `json:"problem,omitempty"`
	// Selected says that it is in the run set.
	Selected bool     `json:"selected"`
	Params   []string `json:"params"`
	LastRun  *rowRun  `json:"last_run"`
}

// rowRun is a stream's part in the latest run that had it.
type rowRun struct {
	RunID     string         `json:"run_id"`
	Pipeline  string         `json:"pipeline"`
	StartedAt time.Time      `json:"started_at"`
	State     store.RunState `json:"state"`
	engine.Counts
	Code fault.Code `json:"code,omitempty"`
}

func (s *Service) listTemplateRows() *op.Operation {
	return op.New(op.About{
		Name: "list_template_rows", Command: "templates rows", Title: "List a template's streams", NeedsRegistry: true,
		Scope: access.TemplateRead, ForTenants: true,
		Route:       "POST /v1/templates/{id}/rows",
		Description: "Gives each stream's status, tags, hierarchy, read, write, params and last run, and what a selection would run, pull in or block. Needs no param values.",
		Positional:  []string{"id"}, Example: "penstock templates rows shop --sink warehouse --tags core",
	}, func(ctx context.Context, call *op.Call, in rowsArguments) (*rowList, error) {
		first, err := pageStart(in.Cursor, 0)
		if err != nil {
			return nil, err
		}
		sh, err := s.shelf(ctx, call, true)
		if err != nil {
			return nil, err
		}
		a, err := sh.assemble(ctx, in.versionArguments, in.sinkArguments)
		if err != nil {
			return nil, err
		}
		source := a.arguments(call, s.defaults)
		source.selection = in.Selection
		text, findings := s.describe(ctx, call, source)
		if len(text.Graph.Lanes) == 0 {
			return nil, findings
		}
		// Streams that are blocked are an answer. A name that there is not is a slip.
		if text.Refusal != nil && len(text.Choice.Blocked) == 0 && text.Selected {
			return nil, text.Refusal
		} else if text.Refusal != nil {
			findings = append(fault.List{text.Refusal}, findings...)
		}
		for _, finding := range findings {
			finding.Severity = fault.SeverityWarning
		}
		rows, pipelines := rowsOf(text), []string{text.Name}
		if text.Kind == spec.SourceTemplate {
			for _, sink := range sh.ids(spec.SinkTemplate) {
				pipelines = append(pipelines, spec.ForTenant(spec.JoinNames(a.main.ID, sink), call.Tenant))
			}
		}
		if err := s.addLastRuns(ctx, call, rows, pipelines); err != nil {
			return nil, err
		}
		list := &rowList{ID: a.main.ID, Version: a.main.Number, reported: report(append(findings, a.deprecations()...), op.ResultBytes/8)}
		var manyNames, more bool
		list.ChoiceView, manyNames = viewOfChoice(text.Choice)
		if list.Rows, more = op.Fit(rows[min(int(first), len(rows)):], op.ResultBytes-len(op.Marshal(list))); more {
			list.Cursor = strconv.Itoa(int(first) + max(len(list.Rows), 1))
		}
		list.Truncated = list.Truncated || manyNames || more
		return list, nil
	})
}

func rowsOf(text *spec.Pipeline) (views []rowView) {
	const longest, listBytes = 300, 1000
	for _, row := range text.Listing() {
		end := text.Source(row.Feed.Reader)
		view := rowView{Name: row.Name, Description: fault.Cut(row.Description, longest), Status: row.Status, Parent: row.Parent,
			Source: cmp.Or(end.Connection, end.Type), Read: row.Feed.Read(), Cursor: end.Text("cursor"), Key: row.Key, Modes: row.Requested, Problem: row.Mismatch,
			Selected: text.Rows == nil || slices.Contains(text.Choice.RunSet, row.Name)}
		for _, other := range text.Rows {
			if other.Parent == row.Name {
				view.Children = append(view.Children, other.Name)
			}
		}
		view.Children, _ = op.Fit(view.Children, listBytes)
		view.DependsOn, _ = op.Fit(row.DependsOn, listBytes)
		view.Tags, _ = op.Fit(row.Tags, listBytes)
		if view.Params, _ = op.Fit(row.Params, listBytes); row.Lane.Built() && row.Mismatch == nil {
			view.Sink, view.Write, view.Satisfies, view.Guarantee, view.Key = row.Lane.SinkID, row.Lane.Write(), row.Satisfies, row.Lane.Guarantee(), row.Lane.Key(row.Name)
		}
		views = append(views, view)
	}
	return views
}

// addLastRuns looks only through each pipeline's recent runs.
func (s *Service) addLastRuns(ctx context.Context, call *op.Call, rows []rowView, pipelines []string) error {
	const recent = 1000
	runs, _, err := s.runs(call)
	for i := 0; i < len(pipelines) && err == nil; i++ {
		if !s.mayTouch(ctx, call, pipelines[i]) {
			continue
		}
		left := recent
		err = runs.EachRun(ctx, pipelines[i], math.MaxInt64, func(run *store.Run) bool {
			wanting := false
			for j := range rows {
				if row := &rows[j]; row.LastRun == nil || row.LastRun.StartedAt.Before(run.StartedAt) {
					wanting = !row.take(run) || wanting
				}
			}
			left--
			return wanting && left > 0
		})
	}
	return err
}

// take reports whether the run had the stream. Where the text has a pattern or a directive for its name, the whole run stands for it.
func (r *rowView) take(run *store.Run) bool {
	stream := store.Stream{State: run.State, Counts: run.Totals(), Error: run.Error}
	if i := slices.IndexFunc(run.Streams, func(s store.Stream) bool { return s.Name == r.Name && s.Sink == cmp.Or(r.Sink, s.Sink) }); i >= 0 {
		stream = run.Streams[i]
	} else if certain(r.Name) && len(run.Streams) > 0 {
		return false
	}
	r.LastRun = &rowRun{run.ID, run.Pipeline, run.StartedAt, stream.State, stream.Counts, cmp.Or(stream.Error, &fault.Error{}).Code}
	return true
}

func (l *rowList) Summary() any {
	return struct {
		Rows int `json:"rows"`
		Run  int `json:"run"`
	}{len(l.Rows), l.RunSetSize}
}

func (l *rowList) Show(screen *op.Screen) {
	rows := [][]string{{"STREAM", "STATUS", "TAGS", "AFTER", "READ", "WRITE", "GUARANTEE", "PARAMS", "LAST RUN"}}
	for _, r := range l.Rows {
		write, last := (&explainedStream{Write: r.Write, Satisfies: r.Satisfies}).writeText(), ""
		if write == "" && len(r.Modes) > 0 {
			write = strings.ReplaceAll(strings.Trim(fmt.Sprint(r.Modes), "[]"), " ", " or ")
		}
		if r.LastRun != nil {
			last = fmt.Sprint(r.LastRun.State, " ", clockText(r.LastRun.StartedAt))
		}
		rows = append(rows, []string{labelOf(r.Name, r.Sink), string(r.Status), strings.Join(r.Tags, ","), strings.Trim(r.Parent+","+strings.Join(r.DependsOn, ","), ","),
			string(r.Read), write, string(r.Guarantee), strings.Join(r.Params, ","), last})
	}
	screen.Table(rows)
	for i, names := range [][]string{l.RunSet, l.PulledIn, l.Blocked} {
		if len(names) > 0 {
			screen.Line("%s: %s", []string{"Would run", "Pulled in", "Blocked"}[i], strings.Join(names, ", "))
		}
	}
	if l.RunSetSize > len(l.RunSet) {
		screen.Line("%s would run in all.", plural(int64(l.RunSetSize), "stream"))
	}
	l.show(screen)
	showMore(screen, l.Cursor)
}

package api

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/supervisor"
)

func (r *inspection) Summary() any {
	if r.PipelineView != nil {
		return struct {
			State   supervisor.State `json:"state"`
			Healthy bool             `json:"healthy"`
		}{r.State, r.Healthy}
	}
	var summary struct {
		Pipelines int `json:"pipelines"`
		Unhealthy int `json:"unhealthy"`
		Stale     int `json:"need_resync,omitempty"`
	}
	for _, view := range r.Pipelines {
		if summary.Pipelines++; !view.Healthy {
			summary.Unhealthy++
		}
		if view.Stale != nil {
			summary.Stale++
		}
	}
	return summary
}

func (r *inspection) Show(screen *op.Screen) {
	if r.PipelineView != nil {
		r.showOne(screen)
	} else {
		r.showList(screen)
	}
	showMore(screen, r.Cursor)
}

func (r *inspection) showList(screen *op.Screen) {
	if len(r.Pipelines) == 0 {
		screen.Line("No pipelines are deployed.")
		return
	}
	rows := [][]string{{"PIPELINE", "STATE", "REVISION", "LAG", "NEXT RUN", "ERROR"}}
	for _, p := range r.Pipelines {
		code := ""
		if problem := cmp.Or(p.LastError, p.Stale); problem != nil {
			code = string(problem.Code)
		}
		rows = append(rows, []string{p.Pipeline, string(p.State), strconv.Itoa(p.Revision), lagText(p.Lag), clockText(p.NextRun), code})
	}
	screen.Table(rows)
}

func (r *inspection) showOne(screen *op.Screen) {
	tint := op.Alarm
	if r.Healthy {
		tint = op.Green
	}
	screen.Tinted(tint, "%s is %s, at revision %d.", r.Pipeline, r.State, r.Revision)
	for _, line := range [][2]string{{"Next try", clockText(r.NextRetry)}, {"Next run", clockText(r.NextRun)}, {"Latest run", r.RunID}} {
		if line[1] != "" {
			screen.Line("%s: %s", line[0], line[1])
		}
	}
	rows := [][]string{{"STREAM", "STATE", "READ", "WRITTEN", "ROWS/S", "LAG", "RETAINED WAL", "DEAD LETTERS"}}
	for _, s := range r.Streams {
		retained := ""
		if s.Retained != nil {
			retained = fmt.Sprintf("%.1f MiB", float64(*s.Retained)/(1<<20))
		}
		rows = append(rows, []string{labelOf(s.Name, s.Sink), string(s.State), op.Number(s.Read), op.Number(s.Written), op.Number(int64(s.Rate)), lagText(s.Lag), retained, op.Number(s.DeadLetters)})
	}
	if screen.Table(rows); r.LastError != nil {
		screen.Problem(r.LastError)
	}
	for _, s := range r.Streams {
		if s.Error != nil {
			screen.Problem(s.Error)
		}
		for _, drift := range s.Drift {
			screen.Problem(drift)
		}
	}
	r.show(screen)
	rows = [][]string{{"REVISION", "CREATED", "REFUSED"}}
	for _, revision := range r.Revisions {
		rows = append(rows, []string{strconv.Itoa(revision.Revision), clockText(revision.CreatedAt), string(revision.Refusal)})
	}
	screen.Table(rows)
}

func lagText(lag *float64) string {
	if lag == nil {
		return ""
	}
	return seconds(*lag).Round(100 * time.Millisecond).String()
}

func clockText(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

package api

import (
	"cmp"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/deadletter"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/selection"
	"github.com/penstock-io/penstock/internal/spec"
)

type dryRun struct {
	DryRun  bool               `json:"dry_run"`
	Effects []connector.Effect `json:"effects"`
	Streams []rehearsedStream  `json:"streams"`
	Skipped []skipped          `json:"skipped"`
	*ChoiceView
	*TemplateUse
	// Stream is the one that the records are of.
	Stream string `json:"stream,omitempty"`
	shownRows
	TimedOut bool `json:"timed_out"`
	reported

	summary dryRunSummary
}

type dryRunSummary struct {
	Effects int   `json:"effects"`
	Errors  int   `json:"errors"`
	Skipped int   `json:"skipped"`
	Sampled int64 `json:"sampled"`
}

type rehearsedStream struct {
	explainedStream
	Reason string `json:"reason,omitempty"`
	// Rows is how many the source has. It is exact if the sample is Whole.
	Rows    *int64 `json:"estimated_rows,omitempty"`
	Sampled int64  `json:"sampled"`
	Whole   bool   `json:"whole"`
}

// ChoiceView is what a selection comes to. It is exported so that JSON can fill it in where it is embedded.
type ChoiceView struct {
	selection.Choice
	// RunSetSize also counts the names that did not fit.
	RunSetSize int `json:"run_set_size"`
}

func viewOfChoice(choice selection.Choice) (view *ChoiceView, truncated bool) {
	view, room := &ChoiceView{choice, len(choice.RunSet)}, op.ResultBytes/3
	for _, names := range []*[]string{&view.Blocked, &view.RunSet, &view.PulledIn} {
		var many bool
		*names, many = op.Fit(*names, room)
		truncated, room = truncated || many, room-len(op.Marshal(*names))
	}
	return view, truncated
}

// gravest orders the effects, so that those which are cut from a long list matter least.
var gravest = []connector.Action{connector.RejectRows, connector.RemoveRows, connector.DeleteRows, connector.UpdateRows}

// fit gives the findings room first, then the effects, and the records what is left.
func (d *dryRun) fit(pipeline *spec.Pipeline, rehearsal *engine.Rehearsal, findings fault.List) error {
	const longestValue = 100
	var manySkipped, manyStreams, manyEffects bool
	slices.SortStableFunc(findings, func(a, b *fault.Error) int { return cmp.Compare(a.Severity, b.Severity) })
	d.reported = report(findings, op.ResultBytes/4)
	d.Skipped, manySkipped = op.Fit(d.Skipped, op.ResultBytes/8)
	// In a long list, each reason is given once.
	if _, many := op.Fit(d.Streams, op.ResultBytes/6); many {
		told := map[string]bool{}
		for i, stream := range d.Streams {
			if told[stream.Reason] {
				d.Streams[i].Reason = ""
			}
			told[stream.Reason] = true
		}
	}
	d.Streams, manyStreams = op.Fit(d.Streams, op.ResultBytes/3)
	if len(pipeline.Choice.RunSet) > 0 {
		var manyNames bool
		d.ChoiceView, manyNames = viewOfChoice(pipeline.Choice)
		manyStreams = manyStreams || manyNames
	}
	effects := rehearsal.Effects
	rank := func(effect connector.Effect) uint { return uint(slices.Index(gravest, effect.Action)) } // the others come last
	slices.SortStableFunc(effects, func(a, b connector.Effect) int { return cmp.Compare(rank(a), rank(b)) })
	for i := range effects {
		for j, value := range effects[i].Values {
			effects[i].Values[j] = fault.Cut(pipeline.Secrets.Redact(value), longestValue)
		}
		d.Truncated = cutDDL(&effects[i], op.ResultBytes*2/3) || d.Truncated
	}
	d.Effects, manyEffects = op.Fit(effects, op.ResultBytes-len(op.Marshal(d)))
	manyRows, err := d.fill(rehearsal.First.Batches, pipeline.Secrets.Redact, op.ResultBytes-len(op.Marshal(d)))
	d.Truncated = d.Truncated || manySkipped || manyStreams || manyEffects || manyRows
	return err
}

// cutDDL keeps one very wide table from crowding itself out of the result.
func cutDDL(effect *connector.Effect, budget int) (cut bool) {
	kept, cut := op.Fit(effect.DDL, budget)
	if cut && len(kept) == 0 {
		kept = []string{fault.Cut(effect.DDL[0], budget/2)}
	}
	effect.DDL = kept
	return cut
}

// withholdRows is for a caller who may run a pipeline, but not read its source.
func (d *dryRun) withholdRows() {
	d.Records = d.Records[:0]
	withholdRejected(d.Effects, d.Findings, "this caller may not read the source")
}

// withholdRejected takes the rows' values out of what a rehearsal says of those that were refused.
func withholdRejected(effects []connector.Effect, findings fault.List, reason string) {
	for i := range effects {
		effect := &effects[i]
		if effect.Values = nil; effect.Action != connector.RejectRows {
			continue
		}
		effect.Message, _, _ = strings.Cut(effect.Message, engine.FirstRejection)
		for j, finding := range findings {
			if finding.Stream == effect.Stream && finding.Field == effect.Column {
				findings[j] = deadletter.Withheld(finding, reason)
				findings[j].Severity = finding.Severity
			}
		}
	}
}

func (d *dryRun) Summary() any { return d.summary }

func (d *dryRun) Show(screen *op.Screen) {
	for _, effect := range d.Effects {
		showEffect(screen, effect)
	}
	if len(d.Streams) > 1 || d.TemplateUse != nil {
		rows := [][]string{{"STREAM", "WRITE", "GUARANTEE"}}
		for _, stream := range d.Streams {
			rows = append(rows, []string{labelOf(stream.Name, stream.Sink), stream.writeText(), string(stream.Guarantee)})
		}
		screen.Table(rows)
	}
	for i, stream := range d.Streams {
		if stream.Reason != "" && !slices.ContainsFunc(d.Streams[:i], func(earlier rehearsedStream) bool { return earlier.Reason == stream.Reason }) {
			screen.Line("Guarantee: %s. %s", stream.Guarantee, stream.Reason)
		}
	}
	if len(d.Records) > 0 {
		screen.Line("")
		d.shownRows.show(screen)
		screen.Line("")
	}
	d.reported.show(screen)
	showSkipped(screen, d.Skipped)
	if d.Truncated {
		screen.Line("Some of this was cut to fit; --stream shows one stream.")
	}
	screen.Line("Nothing was changed.")
}

func showEffect(screen *op.Screen, effect connector.Effect) {
	count := ""
	if effect.Rows != nil {
		if count = " (" + plural(*effect.Rows, "row") + ")"; effect.Estimated {
			count = " (about " + plural(*effect.Rows, "row") + ")"
		}
	}
	screen.Line("%s: %s%s", labelOf(cmp.Or(effect.Stream, effect.Target), effect.Sink), effect.Message, count)
	for _, statement := range effect.DDL {
		screen.Line("    %s", statement)
	}
	for _, value := range effect.Values {
		screen.Line("    %q", value)
	}
}

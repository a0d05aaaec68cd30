package api

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/verify"
)

// differences counts keys, or rows where there is no key.
type differences struct {
	Missing   int64 `json:"missing"`
	Extra     int64 `json:"extra"`
	Different int64 `json:"different"`
	Lagging   int64 `json:"lagging"`
}

type verifiedStream struct {
	Name string `json:"name"`
	Sink string `json:"sink,omitempty"`
	// SharedWith names the other streams that go to the target, and are counted with this one.
	SharedWith []string `json:"shared_with,omitempty"`
	Target     string   `json:"target,omitempty"`
	Match      bool     `json:"match"`
	SourceRows int64    `json:"source_rows"`
	SinkRows   int64    `json:"sink_rows"`
	Key        []string `json:"key,omitempty"`
	Counts     struct {
		differences
		Doubled     int64 `json:"doubled,omitempty"`
		OldVersions int64 `json:"old_versions,omitempty"`
		Rejected    int64 `json:"rejected,omitempty"`
	} `json:"counts"`
	Missing        []json.RawMessage `json:"missing"`
	Extra          []json.RawMessage `json:"extra"`
	Different      []json.RawMessage `json:"different"`
	Doubled        []json.RawMessage `json:"doubled,omitempty"`
	Lagging        []json.RawMessage `json:"lagging,omitempty"`
	MissingTarget  bool              `json:"missing_target,omitempty"`
	MissingColumns []string          `json:"missing_columns,omitempty"`
	IgnoredColumns []string          `json:"ignored_columns,omitempty"`
	Notes          []string          `json:"notes,omitempty"`
	Truncated      bool              `json:"truncated,omitempty"`
	// Error says why it was not compared to the end.
	Error *fault.Error `json:"error,omitempty"`
}

// streamOf leaves the lists of keys empty.
func streamOf(pipeline *spec.Pipeline, v *engine.Verified) verifiedStream {
	none := []json.RawMessage{}
	s := verifiedStream{Name: v.Streams[0], Sink: v.Lane.SinkID, Target: v.Target, SourceRows: v.SourceRows, SinkRows: v.SinkRows, Missing: none, Extra: none, Different: none}
	names := func(all []string) []string {
		kept, cut := op.Fit(all, op.ResultBytes/16)
		s.Truncated = s.Truncated || cut
		return kept
	}
	if s.SharedWith = names(v.Streams[1:]); v.Error != nil {
		if s.Error = pipeline.Explain(v.Error); v.Unequal {
			s.Notes = []string{"The checksums differ, but the keys were not found, so it is not known whether by lag or by damage."}
		}
		return s
	}
	s.Match, s.MissingTarget, s.Notes = v.Match(), v.NoTarget, notesOn(v)
	s.Key, s.MissingColumns, s.IgnoredColumns = names(v.Key), names(v.MissingColumns), names(slices.Concat(v.LeftOut, v.SinkOnly))
	s.Counts.differences = differences{v.Missing.Count, v.Extra.Count, v.Different.Count, v.Lagging.Count}
	s.Counts.Doubled, s.Counts.OldVersions, s.Counts.Rejected = v.Doubled.Count, v.OldVersions, v.Rejected
	return s
}

// notesOn says what may lie behind the figures.
func notesOn(v *engine.Verified) (notes []string) {
	read, write, strays := v.Lane.Read(), v.Lane.Write(), v.Extra.Count > v.Doubled.Count
	for _, note := range []struct {
		holds bool
		text  string
	}{
		{len(v.Key) == 0 && v.Damage() > 0 && !v.NoTarget, "There is no key, so whole rows are listed, and a changed row is both missing and extra."},
		{strays && write == connector.Delete, "The pipeline deletes the source's keys; those listed as extra are still in the sink."},
		{strays && write != connector.Delete && read == connector.Incremental, "An incremental read cannot see deletes, so the extra rows may have been deleted from the source. A resync removes them."},
		{strays && write == connector.Upsert && read == connector.Full, "An upsert never deletes, so the extra rows may have been deleted from the source. An overwrite removes them."},
		{v.Doubled.Count > 0, "The sink has the doubled rows more often than the source does. They are counted as extra."},
		{v.OldVersions > 0, "An incremental append keeps a row's old versions. They are no mismatch, and could not be checked."},
		{v.Lagging.Count > 0, "The lagging rows changed after the sink's position. They are no mismatch: a run brings them up to date."},
		{v.Rejected > 0, "The rejected rows could not be read or transformed, so they were not looked for in the sink."},
	} {
		if note.holds {
			notes = append(notes, note.text)
		}
	}
	return notes
}

// list shares so many bytes among the lists of keys.
func (s *verifiedStream) list(o *verify.Outcome, redact func(string) string, budget int) {
	const longestCell, mostColumns, ownNames = 200, 400, 48
	type list struct {
		*verify.Found
		into *[]json.RawMessage
	}
	lists := slices.DeleteFunc([]list{{&o.Lagging, &s.Lagging}, {&o.Doubled, &s.Doubled}, {&o.Missing, &s.Missing}, {&o.Extra, &s.Extra}, {&o.Different, &s.Different}},
		func(l list) bool { return l.Count == 0 })
	cells := cellWriter{limit: longestCell, redact: redact}
	budget -= ownNames
	for i, l := range lists {
		var items []json.RawMessage
		for _, example := range l.Examples {
			// The envelope takes the names outside records for Penstock's own.
			for i, field := range example.Row.Schema.Fields {
				example.Row.Schema.Fields[i].Name = redact(field.Name)
			}
			item := json.RawMessage(example.Row.AppendObject(nil, 0, cells.append))
			if columns, cut := op.Fit(example.Columns, mostColumns); len(example.Columns) > 0 {
				item, cells.cut = op.Marshal(struct {
					Key     json.RawMessage `json:"key"`
					Columns []string        `json:"columns"`
				}{item, columns}), cells.cut || cut
			}
			items = append(items, item)
		}
		*l.into, _ = op.Fit(items, budget/(len(lists)-i))
		budget -= len(op.Marshal(*l.into))
		s.Truncated = s.Truncated || cells.cut || len(*l.into) < len(items) || (len(items) == verify.MostExamples && l.Count > verify.MostExamples)
	}
}

func (s *verifiedStream) show(screen *op.Screen) {
	const most = 10
	label := labelOf(s.Name, s.Sink)
	list := func(title string, count int64, items []json.RawMessage) {
		if count > 0 {
			screen.Line("%s: %s %s", label, op.Number(count), title)
		}
		for _, item := range items[:min(len(items), most)] {
			screen.Line("    %s", item)
		}
		if len(items) > most {
			screen.Line("    and more, which --json lists")
		}
	}
	list("missing", s.Counts.Missing, s.Missing)
	list("extra", s.Counts.Extra, s.Extra)
	list("different", s.Counts.Different, s.Different)
	if len(s.MissingColumns) > 0 {
		screen.Line("%s: the sink lacks the columns %s", label, strings.Join(s.MissingColumns, ", "))
	}
	if len(s.IgnoredColumns) > 0 {
		screen.Line("%s: not compared: %s", label, strings.Join(s.IgnoredColumns, ", "))
	}
	for _, note := range s.Notes {
		screen.Line("%s: %s", label, note)
	}
	if s.Error != nil {
		screen.Line("%s was not compared: %s [%s]", label, s.Error.Message, s.Error.Code)
	}
}

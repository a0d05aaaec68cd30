package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
)

// columnHistory is the sightings of all of a lane's runs. The few rows of a later read need not have every column,
// so only this tells a rare one from a misspelt one.
type columnHistory struct {
	notes   connector.Notes
	key     string
	streams map[string]pastColumns
	// restarted holds the names of the streams that the next commit starts again.
	restarted map[string][]string
}

type pastColumns struct {
	// Whole says that Names, which are qualified and sorted, go back to the stream's first row.
	Whole bool     `json:"whole"`
	Names []string `json:"names"`
}

// columnHistory is empty, and keeps nothing, for a full read, unless that upserts and so may leave letters that need it.
func (l *Lane) columnHistory(ctx context.Context, notes connector.Notes) (*columnHistory, error) {
	h := &columnHistory{streams: map[string]pastColumns{}}
	if !l.Read().Resumes() && l.Write() != connector.Upsert {
		return h, nil
	}
	h.notes, h.key = notes, strings.TrimSuffix("columns/v1/"+l.Part, "/")
	note, err := notes.Get(ctx, h.key)
	if err == nil {
		err = json.Unmarshal([]byte(cmp.Or(note, "{}")), &h.streams)
	}
	if err != nil {
		return nil, fault.From(err, fault.StoreFailed)
	}
	return h, nil
}

// remind tells a run's sightings of the streams that it goes on with.
func (h *columnHistory) remind(seen *sightings, fromStart func(stream string) bool) {
	for stream, past := range h.streams {
		if !fromStart(stream) {
			seen.recall(stream, past.Names)
		}
	}
}

// add comes before the commit, so that the history never lacks a column of a committed row.
func (h *columnHistory) add(ctx context.Context, seen *sightings, fromStart func(stream string) bool) error {
	if h.notes == nil {
		return nil
	}
	grown := false
	h.restarted = map[string][]string{}
	for stream, names := range seen.takeUnsaved() {
		past := h.streams[stream]
		if fromStart(stream) && !past.Whole {
			past.Names = nil
		} else if fromStart(stream) {
			h.restarted[stream] = names
		}
		now := pastColumns{past.Whole || fromStart(stream), slices.Compact(slices.Sorted(slices.Values(slices.Concat(past.Names, names))))}
		if len(now.Names) > mostSightings {
			now = pastColumns{Names: past.Names}
		}
		h.streams[stream], grown = now, grown || now.Whole != past.Whole || len(now.Names) > len(past.Names)
	}
	if !grown {
		return nil
	}
	return h.save(ctx)
}

// forget comes after the commit, and drops the columns that only the rows from before a resync had.
func (h *columnHistory) forget(ctx context.Context, committed func(stream string) bool) error {
	shrunk := false
	for stream, names := range h.restarted {
		if committed(stream) && len(names) < len(h.streams[stream].Names) {
			h.streams[stream], shrunk = pastColumns{true, slices.Sorted(slices.Values(names))}, true
		}
	}
	if !shrunk {
		return nil
	}
	return h.save(ctx)
}

func (h *columnHistory) save(ctx context.Context) error {
	note, _ := json.Marshal(h.streams) // text always marshals
	if err := h.notes.Put(ctx, h.key, string(note)); err != nil {
		return fault.From(err, fault.StoreFailed)
	}
	return nil
}

// misnamed sorts the columns that the steps have missed into those that no row is known to have had and those that rows
// from before the history may have had. It leaves out the ones that earlier rows had. Names that clash with those of earlier runs are wrong too.
func (c *chain) misnamed(history *columnHistory, fromStart func(stream string) bool) (wrong, doubtful fault.List) {
	for at, missing := range c.eachUnmatched {
		past := history.streams[missing.Stream]
		had := past.has(at, missing.Field)
		switch {
		case fromStart(missing.Stream), past.Whole && !had:
			wrong = append(wrong, missing)
		case !had:
			doubtful = append(doubtful, missing)
		}
	}
	for stream, past := range history.streams {
		if !fromStart(stream) {
			wrong = append(wrong, c.takenByMembers(stream, past)...)
		}
	}
	return wrong, doubtful
}

func (p pastColumns) has(at lineage, column string) bool {
	_, had := slices.BinarySearch(p.Names, at.qualify(column))
	return had
}

// takenByMembers finds this run's columns whose names earlier runs gave to flattened members, which an upsert would then never clear.
func (c *chain) takenByMembers(stream string, past pastColumns) (conflicts fault.List) {
	for _, step := range c.stepsOf(stream) {
		if !c.upserts || step.Type != "flatten" || !slices.ContainsFunc(past.Names, func(name string) bool { return strings.HasPrefix(name, step.in.qualify("")) }) {
			continue
		}
		for _, name := range c.seen.namesAt(stream, step.in) {
			if past.has(step.out, name) && !past.has(step.in, name) {
				conflicts = append(conflicts, step.blame(stream, fault.New(fault.ColumnConflict, "the rows have a column %s, which earlier runs have made of a member", fault.Quote(name)).
					InField(name).Suggest("Rename or drop it first. If the member is only in earlier rows, run with resync.")))
			}
		}
	}
	return conflicts
}

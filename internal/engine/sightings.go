package engine

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/penstock-io/penstock/record"
)

// lineage stands for the steps that have decided the names of a batch's columns. A name means nothing under another:
// after an edit of a rename or a flatten, the same values come under a new one. The store has it, so it must not change.
type lineage string

func (l lineage) after(step Step) lineage {
	if step.Naming == "" {
		return l
	}
	return lineage(fmt.Sprintf("%.6x", sha256.Sum256([]byte(string(l)+step.Naming))))
}

func (l lineage) qualify(column string) string { return string(l) + ":" + column }

// mostSightings bounds what a stream remembers.
const mostSightings = 4 * record.MaxColumns

// sightings holds the columns that a run has seen where the values decide them. Several goroutines use it at once.
type sightings struct {
	mu      sync.Mutex
	streams map[string]*sighted
}

// sighted is one stream's.
type sighted struct {
	latest  map[lineage]*record.Schema
	names   map[string]bool
	unsaved bool
}

func (s *sightings) see(batch *record.Batch, at lineage) {
	if !batch.Schema.Open {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	seen := s.streams[batch.Stream]
	if seen == nil {
		seen = &sighted{latest: map[lineage]*record.Schema{}, names: map[string]bool{}, unsaved: true}
		s.streams[batch.Stream] = seen
	}
	if seen.latest[at].Equal(batch.Schema) {
		return
	}
	seen.latest[at] = batch.Schema
	for _, field := range batch.Schema.Fields {
		if name := at.qualify(field.Name); !seen.names[name] && len(seen.names) <= mostSightings {
			seen.names[name], seen.unsaved = true, true
		}
	}
}

// takeUnsaved returns all the qualified names of each stream that has had a new one.
func (s *sightings) takeUnsaved() map[string][]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	columns := map[string][]string{}
	for stream, seen := range s.streams {
		if seen.unsaved {
			columns[stream], seen.unsaved = slices.Collect(maps.Keys(seen.names)), false
		}
	}
	return columns
}

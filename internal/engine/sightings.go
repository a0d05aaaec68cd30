package engine

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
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

// The source's columns are under the empty lineage, and those that have held JSON also under holdingJSON.
const ofSource, holdingJSON lineage = "", "json"

// varies reports whether a later batch may lack some of this one's columns, though its source has not lost them.
func varies(batch *record.Batch) bool { return batch.Schema.Open || batch.Origin.File != "" }

// mostSightings bounds what a stream remembers.
const mostSightings = 4 * record.MaxColumns

// sightings holds the columns that a run has seen, where a later batch may lack them. Several goroutines use it at once.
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

func (s *sightings) of(stream string) *sighted {
	if s.streams[stream] == nil {
		s.streams[stream] = &sighted{latest: map[lineage]*record.Schema{}, names: map[string]bool{}, unsaved: true}
	}
	return s.streams[stream]
}

// see takes the columns of a batch, and those that it is known to leave out.
func (s *sightings) see(stream string, at lineage, schema *record.Schema, omitted ...record.Field) {
	s.mu.Lock()
	defer s.mu.Unlock()
	seen := s.of(stream)
	if seen.latest[at].Equal(schema) {
		return
	}
	seen.latest[at] = schema
	for _, field := range slices.Concat(schema.Fields, omitted) {
		if seen.add(at.qualify(field.Name)); at == ofSource && field.Type == record.JSON {
			seen.add(holdingJSON.qualify(field.Name))
		}
	}
}

func (s *sighted) add(name string) {
	if !s.names[name] && len(s.names) <= mostSightings {
		s.names[name], s.unsaved = true, true
	}
}

// recall takes the qualified names of earlier runs.
func (s *sightings) recall(stream string, names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range names {
		s.of(stream).add(name)
	}
}

func (s *sightings) has(stream, qualified string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.streams[stream] != nil && s.streams[stream].names[qualified]
}

func (s *sightings) count(stream string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if seen := s.streams[stream]; seen != nil {
		return len(seen.names)
	}
	return 0
}

func (s *sightings) namesAt(stream string, at lineage) (names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if seen := s.streams[stream]; seen != nil {
		for qualified := range seen.names {
			if name, is := strings.CutPrefix(qualified, at.qualify("")); is {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return names
}

// sourceFields returns every column that the source has had. Of their types, only JSON is known.
func (s *sightings) sourceFields(stream string) (fields []record.Field) {
	for _, name := range s.namesAt(stream, ofSource) {
		if s.has(stream, holdingJSON.qualify(name)) {
			fields = append(fields, record.Field{Name: name, Type: record.JSON})
		} else {
			fields = append(fields, record.Field{Name: name, Untyped: true})
		}
	}
	return fields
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

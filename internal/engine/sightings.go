package engine

import (
	"maps"
	"slices"
	"sync"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/record"
)

// sightings holds the columns that a run has seen where the values decide them. Several goroutines use it at once.
type sightings struct {
	mu      sync.Mutex
	streams map[string]*sighted
	// removed holds the columns that a step missed because an earlier one had renamed or dropped them.
	removed map[missedColumn]bool
}

type missedColumn struct {
	stream, name string
	step         int
}

// sighted is one stream's. Its schemas are the latest that each step, by its number, and the sink have been given.
type sighted struct {
	schemas map[int]*record.Schema
	names   map[string]bool
	unsaved bool
}

func (s *sightings) see(batch *record.Batch, step int) {
	if !batch.Schema.Open {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	seen := s.streams[batch.Stream]
	if seen == nil {
		seen = &sighted{schemas: map[int]*record.Schema{}, names: map[string]bool{}, unsaved: true}
		s.streams[batch.Stream] = seen
	}
	if seen.schemas[step].Equal(batch.Schema) {
		return
	}
	seen.schemas[step] = batch.Schema
	for _, field := range batch.Schema.Fields {
		if !seen.names[field.Name] && len(seen.names) <= record.MaxColumns {
			seen.names[field.Name], seen.unsaved = true, true
		}
	}
}

// seeStep takes and returns the schemas that the batch has had since a step last made columns of its values.
func (s *sightings) seeStep(step int, binding *connector.Binding, input, output *record.Batch, earlier []*record.Schema) []*record.Schema {
	if s.see(output, step+1); binding == nil || !input.Schema.Open {
		return nil
	}
	for _, missing := range binding.Missing {
		if slices.ContainsFunc(earlier, func(schema *record.Schema) bool { return schema.Index(missing.Field) >= 0 }) {
			s.mu.Lock()
			s.removed[missedColumn{input.Stream, missing.Field, step}] = true
			s.mu.Unlock()
		}
	}
	if len(binding.Opens) > 0 || binding.Multiplies || !output.Schema.Equal(binding.Schema) {
		return nil
	}
	return append(earlier, input.Schema)
}

func (s *sightings) wasRemoved(column missedColumn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.removed[column]
}

// takeUnsaved returns all the columns of each stream that has had a new one.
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

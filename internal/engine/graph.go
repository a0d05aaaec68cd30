package engine

import (
	"slices"

	"github.com/penstock-io/penstock/internal/governance"
)

// Graph is a pipeline, ready to run: its lanes, in the order of the file.
type Graph struct {
	Lanes []*Lane
	// Concurrency is how many crews go on at once, apart from those that follow their sources.
	Concurrency int
	// Purses holds those of all its lanes.
	Purses governance.Purses
}

// Active returns the lanes that a run does not leave out.
func (g *Graph) Active() []*Lane { return slices.DeleteFunc(slices.Clone(g.Lanes), (*Lane).Idle) }

// Resumes reports whether any of those keeps a position.
func (g *Graph) Resumes() bool {
	return slices.ContainsFunc(g.Active(), func(lane *Lane) bool { return lane.Read().Resumes() })
}

// Crew is lanes that go on together, because they share reads.
type Crew []*Lane

// Crews sorts the lanes into them.
func Crews(lanes []*Lane) (crews []Crew) {
	first, joined := map[*Reader]int{}, make([]int, len(lanes))
	root := func(i int) int {
		for joined[i] != i {
			i = joined[i]
		}
		return i
	}
	for i, lane := range lanes {
		joined[i] = i
		for _, feed := range lane.Feeds {
			if earlier, shared := first[feed.runReader()]; shared {
				a, b := root(earlier), root(i)
				joined[max(a, b)] = min(a, b)
			} else {
				first[feed.runReader()] = i
			}
		}
	}
	crews = make([]Crew, len(lanes))
	for i, lane := range lanes {
		crews[root(i)] = append(crews[root(i)], lane)
	}
	return slices.DeleteFunc(crews, func(crew Crew) bool { return crew == nil })
}

// Has reports whether the named stream is one of its own.
func (c Crew) Has(stream string) bool {
	return slices.ContainsFunc(c, func(lane *Lane) bool { return lane.feed(stream).Name == stream })
}

// After names the other crews' streams that it waits for.
func (c Crew) After() (streams []string) {
	for _, lane := range c {
		for _, feed := range lane.Feeds {
			for _, earlier := range feed.After {
				if !feed.Idle && !c.Has(earlier) {
					streams = append(streams, earlier)
				}
			}
		}
	}
	return streams
}

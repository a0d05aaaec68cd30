package selection

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/penstock-io/penstock/internal/property"
)

func drawStreams(t *rapid.T) (streams []Stream) {
	for i := range rapid.IntRange(1, 7).Draw(t, "streams") {
		stream := Stream{Name: fmt.Sprint("ab"[i%2:i%2+1], i), Status: Status(rapid.SampledFrom(Active.Choices()).Draw(t, "status")), Tags: some(t, "x", "y")}
		if i > 0 {
			stream.After = some(t, names(streams)...)
		}
		streams = append(streams, stream)
	}
	return rapid.Permutation(streams).Draw(t, "order")
}

func some[T comparable](t *rapid.T, choices ...T) []T {
	return rapid.SliceOfNDistinct(rapid.SampledFrom(choices), 0, min(2, len(choices)), rapid.ID).Draw(t, "some")
}

func globbed(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matches, _ := path.Match(pattern, name)
		return matches
	})
}

// byTheRules follows the five rules one after another, on sets. It returns no run for an error.
func byTheRules(s Selection, streams []Stream) (run, pulledIn []string) {
	eligible, asked, tagged := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, stream := range streams {
		eligible[stream.Name] = stream.Status == "mandatory" || stream.Status == "active" || slices.Contains(s.Status, stream.Status)
		hasTag := false
		for _, tag := range stream.Tags {
			tagged[tag], hasTag = true, hasTag || slices.Contains(s.Tags, tag)
		}
		if asked[stream.Name] = eligible[stream.Name]; len(s.Select)+len(s.Only)+len(s.Tags) > 0 {
			asked[stream.Name] = (eligible[stream.Name] && hasTag) || slices.Contains(s.Select, stream.Name) || globbed(s.Only, stream.Name) || stream.Status == "mandatory"
		}
	}
	set := maps.Clone(asked)
	for range streams {
		for _, stream := range streams {
			for _, earlier := range stream.After {
				set[earlier] = set[earlier] || (set[stream.Name] && (s.IncludeParents == "all" || (s.IncludeParents == "eligible" && eligible[earlier])))
			}
		}
	}
	for _, stream := range streams {
		if slices.Contains(s.Skip, stream.Name) || (globbed(s.Skip, stream.Name) && stream.Status != "mandatory") {
			set[stream.Name] = false
		}
	}
	for _, name := range slices.Concat(s.Select, s.Only, s.Skip) {
		if !slices.ContainsFunc(streams, func(stream Stream) bool { return globbed([]string{name}, stream.Name) }) {
			return nil, nil
		}
	}
	for _, stream := range streams {
		orphaned := set[stream.Name] && slices.ContainsFunc(stream.After, func(earlier string) bool { return !set[earlier] })
		if orphaned || slices.ContainsFunc(s.Tags, func(tag string) bool { return !tagged[tag] }) {
			return nil, nil
		}
		if set[stream.Name] {
			run = append(run, stream.Name)
		}
	}
	return run, slices.DeleteFunc(slices.Clone(run), func(name string) bool { return asked[name] })
}

func TestAChoiceFollowsTheFiveRules(t *testing.T) {
	var runs, refusals int
	property.Check(t, func(t *rapid.T) {
		streams := drawStreams(t)
		known, patterns := append(names(streams), "a6"), append(names(streams), "a*", "b?", "*")
		for range 10 {
			s := Selection{Select: some(t, known...), Only: some(t, patterns...), Skip: some(t, patterns...), Tags: some(t, "x", "y"),
				Status: some[Status](t, "available", "draft", "archived"), IncludeParents: rapid.SampledFrom([]string{"", "off", "eligible", "all"}).Draw(t, "parents")}
			run, pulledIn := byTheRules(s, streams)
			choice, refusal := s.Choose(streams)
			if !slices.Equal(choice.RunSet, run) || !slices.Equal(choice.PulledIn, pulledIn) || (refusal == nil) != (run != nil) {
				t.Fatalf("%+v of %+v\ngives %+v, %v\nwant %v, pulling in %v", s, streams, choice, refusal, run, pulledIn)
			}
			if refusal == nil {
				runs++
			} else if refusals++; refusal.Suggestion == "" {
				t.Fatalf("%v lists no choices", refusal)
			}
		}
	})
	if runs < refusals/10 || refusals < runs/10 {
		t.Errorf("%d selections ran and %d were refused, which tries too little of one", runs, refusals)
	}
}

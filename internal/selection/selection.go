// Package selection decides which of a pipeline's streams a run has.
package selection

import (
	"fmt"
	"slices"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/trust"
)

// Status says when a stream is run.
type Status string

// The statuses.
const (
	Mandatory Status = "mandatory"
	Active    Status = "active"
)

// Choices lists them.
func (Status) Choices() []string {
	return []string{string(Mandatory), string(Active), "available", "draft", "archived"}
}

// Stream is what a selection goes by.
type Stream struct {
	Name   string
	Tags   []string
	Status Status
	// After names its parent and what it depends on.
	After []string
}

// Selection is a caller's wish. Its JSON is stored.
type Selection struct {
	Select         []string `json:"select,omitempty" doc:"Streams by name, whatever their status."`
	Only           []string `json:"only,omitempty" doc:"The same by glob."`
	Skip           []string `json:"skip,omitempty" doc:"Names or globs to leave out."`
	Tags           []string `json:"tags,omitempty" doc:"Streams with one of these tags."`
	Status         []Status `json:"status,omitempty" doc:"Statuses to run beside mandatory and active."`
	IncludeParents string   `json:"include_parents,omitempty" enum:"off,eligible,all" doc:"Which missing parents and dependencies to add; off by default."`
}

// Empty reports whether it asks for nothing but the usual.
func (s *Selection) Empty() bool {
	return len(s.Select)+len(s.Only)+len(s.Skip)+len(s.Tags)+len(s.Status) == 0
}

// Choice is what a selection comes to. Its lists are in the order of the streams.
type Choice struct {
	// RunSet is empty if any is Blocked, since then there is no run.
	RunSet []string `json:"run_set"`
	// PulledIn names those that are run only for another's sake, and Blocked those that lack an ancestor.
	PulledIn []string `json:"pulled_in"`
	Blocked  []string `json:"blocked"`
}

// Choose applies the rules in their order. With an error the Choice has nothing but what is Blocked.
func (s *Selection) Choose(streams []Stream) (Choice, *fault.Error) {
	choice := Choice{[]string{}, []string{}, []string{}}
	if err := s.refuseUnknown(streams); err != nil {
		return choice, err
	}
	byName, asked, chosen := map[string]Stream{}, map[string]bool{}, map[string]bool{}
	for _, stream := range streams {
		byName[stream.Name], asked[stream.Name] = stream, s.asksFor(stream)
	}
	var add func(Stream)
	add = func(stream Stream) {
		chosen[stream.Name] = true
		for _, name := range stream.After {
			if !chosen[name] && (s.IncludeParents == "all" || (s.IncludeParents == "eligible" && s.eligible(byName[name]))) {
				add(byName[name])
			}
		}
	}
	for _, stream := range streams {
		if asked[stream.Name] {
			add(stream)
		}
	}
	run := slices.DeleteFunc(slices.Clone(streams), func(stream Stream) bool { return !chosen[stream.Name] || s.skips(stream) })
	if len(run) == 0 {
		return choice, fault.New(fault.InvalidArgument, "the selection leaves no stream to run").Suggest("Select one by name. %s", fault.Choose("", names(streams)))
	}
	if blocked, missing := blocked(run, byName); len(blocked) > 0 {
		choice.Blocked = blocked
		return choice, s.lacking(missing[0], byName[missing[1]], names(streams))
	}
	choice.RunSet = names(run)
	choice.PulledIn = slices.DeleteFunc(names(run), func(name string) bool { return asked[name] })
	return choice, nil
}

func names(streams []Stream) []string {
	all := make([]string, len(streams))
	for i, stream := range streams {
		all[i] = stream.Name
	}
	return all
}

func (s *Selection) eligible(stream Stream) bool {
	return stream.Status == Mandatory || stream.Status == Active || slices.Contains(s.Status, stream.Status)
}

func (s *Selection) asksFor(stream Stream) bool {
	if len(s.Select)+len(s.Only)+len(s.Tags) == 0 {
		return s.eligible(stream)
	}
	tagged := slices.ContainsFunc(stream.Tags, func(tag string) bool { return slices.Contains(s.Tags, tag) })
	return stream.Status == Mandatory || (tagged && s.eligible(stream)) || slices.Contains(s.Select, stream.Name) || matchesAny(s.Only, stream.Name)
}

func (s *Selection) skips(stream Stream) bool {
	return slices.Contains(s.Skip, stream.Name) || (stream.Status != Mandatory && matchesAny(s.Skip, stream.Name))
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return trust.Matches(pattern, name) })
}

// refuseUnknown also refuses a glob that matches nothing: a slip in skip would run what it was meant to spare.
func (s *Selection) refuseUnknown(streams []Stream) *fault.Error {
	all := names(streams)
	for i, name := range slices.Concat(s.Select, s.Only, s.Skip) {
		if !slices.ContainsFunc(all, func(stream string) bool { return stream == name || (i >= len(s.Select) && trust.Matches(name, stream)) }) {
			return fault.New(fault.InvalidArgument, "the selection names %s, and there is no such stream", fault.Quote(name)).Suggest("%s", choices(name, all))
		}
	}
	var tags []string
	for _, stream := range streams {
		tags = append(tags, stream.Tags...)
	}
	for _, tag := range s.Tags {
		if !slices.Contains(tags, tag) {
			return fault.New(fault.InvalidArgument, "no stream has the tag %s", fault.Quote(tag)).Suggest("%s", choices(tag, slices.Compact(slices.Sorted(slices.Values(tags)))))
		}
	}
	return nil
}

// choices lists them even where one is near.
func choices(name string, all []string) string {
	if len(all) == 0 {
		return "None has any."
	} else if nearest := fault.Nearest(name, all); nearest != "" {
		return fmt.Sprintf("Did you mean %q? %s", nearest, fault.Choose("", all))
	}
	return fault.Choose("", all)
}

// blocked names the streams that lack an ancestor, however distant, and gives one of them with what it lacks.
func blocked(run []Stream, byName map[string]Stream) (blocked []string, example [2]string) {
	whole := map[string]bool{}
	for grown := true; grown; {
		grown = false
		for _, stream := range run {
			if !whole[stream.Name] && !slices.ContainsFunc(stream.After, func(name string) bool { return !whole[name] }) {
				whole[stream.Name], grown = true, true
			}
		}
	}
	running := names(run)
	blocked = slices.DeleteFunc(slices.Clone(running), func(name string) bool { return whole[name] })
	for _, name := range slices.Backward(blocked) {
		for _, ancestor := range byName[name].After {
			if !slices.Contains(running, ancestor) {
				example = [2]string{name, ancestor}
			}
		}
	}
	return blocked, example
}

func (s *Selection) lacking(stream string, ancestor Stream, all []string) *fault.Error {
	advice := "Select it too, or set include_parents to eligible."
	if s.skips(ancestor) {
		advice = "Skip " + stream + " too, or neither."
	} else if !s.eligible(ancestor) {
		advice = "Its status is " + string(ancestor.Status) + ": select it too, or set include_parents to all."
	}
	return fault.New(fault.InvalidArgument, "%s needs %s, which the selection leaves out", stream, ancestor.Name).Suggest("%s %s", advice, fault.Choose("", all))
}

package spec

import (
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/trust"
)

// Several is the error for a file with these pipelines, where only one will do.
func Several(names []string) *fault.Error {
	return fault.New(fault.InvalidArgument, "the file has %d pipelines, and this takes one", len(names)).
		Suggest("Name it with the argument pipeline (--pipeline), beside the config. %s", fault.Choose("", names))
}

// Member is one of a file's pipelines, in a file of its own that has the same line numbers where that can be done.
type Member struct {
	Name, Text string
	// Stopped says that its status is. Broken says that too little of it can be read to tell which pipeline it is.
	Stopped, Broken bool
}

// Split gives a file with one pipeline back as it is, with a Name only if it is a dialect's.
func Split(text string) (members []Member) {
	units := unitsOf(text, &trust.Secrets{})
	if len(units) == 1 {
		return []Member{units[0].member(text)}
	}
	lines := strings.SplitAfter(text, "\n")
	for i, u := range units {
		members = append(members, u.member(u.alone(lines, units[i+1:], units[:i])))
	}
	return members
}

func (u unit) member(text string) Member {
	status := u.Native.Get("status")
	return Member{u.Name, text, status != nil && status.Text == "stopped", u.Native == nil && u.Name == ""}
}

// alone blanks the lines of the other pipelines. Where that would change this one, as with anchors, it is written as JSON.
func (u unit) alone(lines []string, later, earlier []unit) string {
	wanted := u.document.Clone()
	entry, _ := wanted.Find(u.Path)
	if all, _ := wanted.Find(parentOf(u.Path)); u.Path != "" {
		all.Items = slices.DeleteFunc(all.Items, func(item *setting.Value) bool { return item != entry })
		all.Entries = slices.DeleteFunc(all.Entries, func(e setting.Entry) bool { return e.Value != entry })
	}
	var blank [][2]int
	others := func(units []unit, end int) {
		if i := slices.IndexFunc(units, func(other unit) bool { return other.document == u.document }); i >= 0 {
			blank = append(blank, [2]int{units[i].line(), end})
		}
	}
	end := len(lines) + 1
	if i := slices.IndexFunc(later, func(other unit) bool { return other.document != u.document }); i >= 0 {
		end = later[i].document.Line
		blank = append(blank, [2]int{end, len(lines) + 1})
	}
	if i := slices.IndexFunc(u.document.Entries, func(e setting.Entry) bool { return e.Line > entry.Line }); i >= 0 {
		end = u.document.Entries[i].Line
	}
	blank = append(blank, [2]int{1, u.document.Line})
	others(earlier, u.line())
	others(later, end)
	var kept strings.Builder
	for i, line := range lines {
		if slices.ContainsFunc(blank, func(span [2]int) bool { return span[0] <= i+1 && i+1 < span[1] }) {
			line = "\n"
		}
		kept.WriteString(line)
	}
	return textFor(wanted, strings.TrimRight(kept.String(), "\n")+"\n")
}

// line is where its entry starts, with its key if it has one.
func (u unit) line() int {
	entry, _ := u.document.Find(u.Path)
	all, _ := u.document.Find(parentOf(u.Path))
	if i := slices.IndexFunc(all.Entries, func(e setting.Entry) bool { return e.Value == entry }); i >= 0 {
		return all.Entries[i].Line
	}
	return entry.Line
}

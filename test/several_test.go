package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/penstock-io/penstock/fault"
)

func conduitEntry(id, more string) string {
	return fmt.Sprintf(`  - id: %s
    connectors:
      - {id: in, type: source, plugin: "builtin:file", settings: {path: in.txt}}
      - {id: out, type: destination, plugin: "builtin:file", settings: {path: %[1]s.jsonl%s}}
`, id, more)
}

const conduitTop = "version: '2.2'\npipelines:\n"

func TestEachPipelineOfAFileRunsAloneWhateverItsLayout(t *testing.T) {
	keyed := func(id string) string {
		return "  " + id + ":\n    connectors:\n      in: {type: source, plugin: 'builtin:file', settings: {path: in.txt}}\n      out: {type: destination, plugin: 'builtin:file', settings: {path: " + id + ".jsonl}}\n"
	}
	for name, config := range map[string]string{
		"a list":    conduitTop + conduitEntry("a", "") + conduitEntry("b", ""),
		"documents": conduitTop + conduitEntry("a", "") + "---\n" + conduitTop + conduitEntry("b", ""),
		"version 1": "pipelines:\n" + keyed("a") + keyed("b") + "version: '1.0'\n",
		"an anchor": conduitTop + strings.Replace(conduitEntry("a", ""), "{path: in.txt}", "&in {path: in.txt}", 1) + strings.Replace(conduitEntry("b", ""), "{path: in.txt}", "*in", 1),
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorkspace(t)
			w.put("in.txt", "one\n")
			w.contains(w.refused(w.ask(config, "preview", "-"), fault.InvalidArgument).Suggestion, "a, b")
			w.refused(w.ask(config, "run", "-", "--pipeline", "c"), fault.NotFound)
			w.good(w.ask(config, "run", "-", "--pipeline", "b"))
			w.equal(w.has("a.jsonl"), false)
			w.equal([]any{w.good(w.ask(config, "run", "-")).Summary.Written, len(w.linesOf("a.jsonl")), len(w.linesOf("b.jsonl"))}, []any{1, 1, 1})
		})
	}
}

func TestAFaultyOrStoppedPipelineLeavesTheRestOfItsFileToRun(t *testing.T) {
	w := newWorkspace(t)
	w.put("in.txt", "one\n")
	config := conduitTop + conduitEntry("a", "") + conduitEntry("parked", "") + "    status: stopped\n" + conduitEntry("bad", ", pth: x")
	found := w.refused(w.ask(config, "pipelines", "validate", "-"), fault.FieldUnknown)
	w.equal([]any{found.Line, found.ConfigPath}, []any{15, "/pipelines/2/connectors/1/settings/pth"})
	w.equal([]any{w.refused(w.ask(config, "run", "-"), fault.FieldUnknown).Line, w.has("a.jsonl"), w.has("parked.jsonl")}, []any{15, true, false})
	w.refused(w.ask(conduitTop+conduitEntry("a", "")+conduitEntry("a", ""), "run", "-"), fault.FieldInvalid)
	w.refused(w.ask(conduitTop+strings.Repeat(conduitEntry("a", ""), 101), "run", "-"), fault.ConfigTooLarge)
}

func TestAServerKeepsEachPipelineOfAFileApplied(t *testing.T) {
	w := newWorkspace(t)
	w.put("in.txt", "one\n")
	w.put("pipelines/both.yaml", conduitTop+conduitEntry("a", "")+conduitEntry("b", ""))
	s := w.serve("--pipelines.path", "pipelines")
	a := s.operator()
	state := func(name string) string { return a.call("inspect", arguments{"pipelineId": name}).Result.State }
	w.until("both have run", func() bool { return len(w.linesOf("a.jsonl"))+len(w.linesOf("b.jsonl")) == 2 })
	if shown := a.call("inspect", arguments{"pipeline": "b"}).Result.Config; strings.Contains(shown, "a.jsonl") || !strings.Contains(shown, "builtin:file") {
		t.Error(shown)
	}
	w.put("pipelines/both.yaml", "pipelines: [")
	w.until("the fault is told", func() bool { return strings.Contains(s.logged(), "not applied") })
	w.put("pipelines/both.yaml", conduitTop+conduitEntry("b", ""))
	w.until("the one that has gone is stopped", func() bool { return strings.Contains(s.logged(), "since its file has gone") })
	w.equal([]any{state("a"), state("b"), strings.Count(s.logged(), "since its file has gone")}, []any{"stopped", "running", 1})
}

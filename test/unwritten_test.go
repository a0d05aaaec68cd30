package test

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAFileThatIsNotWrittenYetFailsNoTransform(t *testing.T) {
	for format, rows := range map[string][2]string{"csv": {"n\n1\n", "n\n2\n"}, "jsonl": {`{"n":1}` + "\n", `{"n":2}` + "\n"}} {
		t.Run(format, func(t *testing.T) {
			w := newWorkspace(t)
			config := "name: p\nsource: {type: file, path: in, format: " + format + ", read: incremental}\n" +
				"transforms: [{type: check, that: n > 0}, {type: set, columns: {d: n * 2}}]\nsink: {type: file, path: out.csv}\n"
			w.put("in/1", "")
			w.good(w.ask(config, "run", "-"))
			w.put("in/1", rows[0])
			w.good(w.ask(config, "run", "-"))
			w.must(os.Remove(filepath.Join(w.dir, "in/1")))
			w.good(w.ask(config, "run", "-"))
			w.put("in/2", "")
			w.good(w.ask(config, "run", "-"))
			w.put("in/2", rows[1])
			w.good(w.ask(config, "run", "-"))
			w.equal(w.get("out.csv"), "n,d\n1,2\n2,4\n")
		})
	}
}

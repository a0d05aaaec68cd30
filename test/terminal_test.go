//go:build unix

package test

import (
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/creack/pty"
)

func TestOnlyATerminalGetsAProgressBar(t *testing.T) {
	w := newWorkspace(t)
	w.env = []string{"TERM=xterm"}
	w.put("p.yaml", pipeline("type: generator, rows: 100, rate: 100", "type: file, path: out.csv"))
	command := w.command("run", "p.yaml")
	terminal, err := pty.StartWithSize(command, &pty.Winsize{Rows: 24, Cols: 80})
	w.must(err)
	shown, _ := io.ReadAll(terminal) // a terminal ends with an error when its program does
	w.must(command.Wait())
	w.must(terminal.Close())
	if !regexp.MustCompile(`█+░+ +\d+% +\d+ rows +\d+ rows/s`).Match(shown) || !strings.Contains(string(shown), "\x1b[KSTREAM") {
		t.Errorf("the terminal shows %q", shown)
	}
	_, stderr := w.run(0, "", "run", "p.yaml")
	w.equal(stderr, "")
}

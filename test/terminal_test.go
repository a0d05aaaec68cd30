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

func TestOnATerminalAPlanIsColouredAndApplyingItAsksFirst(t *testing.T) {
	w := newWorkspace(t)
	w.env = []string{"TERM=xterm", "NO_COLOR="}
	w.put("p.yaml", pipeline("type: generator, rows: 1", "type: log"))
	for _, c := range []struct {
		answer string
		status int
	}{{"\n", 2}, {"y\n", 0}} {
		w.equal(w.files(), "p.yaml")
		command := w.command("pipelines", "deploy", "p.yaml", "--apply")
		terminal, err := pty.Start(command)
		w.must(err)
		_, err = terminal.WriteString(c.answer)
		w.must(err)
		shown, _ := io.ReadAll(terminal) // as above
		_ = command.Wait()               // the status is the answer
		w.must(terminal.Close())
		w.contains(string(shown), "\x1b[32m+ connector source", "Apply this plan?")
		w.equal(command.ProcessState.ExitCode(), c.status)
	}
	plain, _ := w.run(0, pipeline("type: generator, rows: 2", "type: log"), "pipelines", "deploy", "-")
	w.contains(plain, "~ connector source (restart)\n    - rows: 1\n    + rows: 2\n")
}

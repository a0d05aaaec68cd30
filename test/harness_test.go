package test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/mysqltest"
	"github.com/penstock-io/penstock/internal/pgtest"
	"github.com/penstock-io/penstock/internal/s3test"
	"github.com/penstock-io/penstock/internal/testtool"
)

var binary string

func TestMain(m *testing.M) {
	status := testtool.WithPenstock(&binary, func() int { return mysqltest.StopShared(pgtest.Main(m)) })
	if err := s3test.StopShared(); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(status)
}

// workspace is an empty folder to run the binary in.
type workspace struct {
	*testing.T
	dir string
	env []string
	// log takes the stderr of MCP servers, if the test reads it.
	log io.Writer
}

func newWorkspace(t *testing.T) *workspace {
	t.Parallel()
	return &workspace{T: t, dir: t.TempDir()}
}

func (w *workspace) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *workspace) put(name, text string) {
	path := filepath.Join(w.dir, name)
	w.must(os.MkdirAll(filepath.Dir(path), 0o777))
	w.must(os.WriteFile(path, []byte(text), 0o666))
}

func (w *workspace) get(name string) string {
	w.Helper()
	text, err := os.ReadFile(filepath.Join(w.dir, name))
	w.must(err)
	return string(text)
}

func (w *workspace) files() string {
	entries, err := os.ReadDir(w.dir)
	w.must(err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return strings.Join(names, " ")
}

func (w *workspace) equal(got, want any) {
	w.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		w.Errorf("got  %.2000s\nwant %.2000s", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (w *workspace) contains(text string, parts ...string) {
	w.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			w.Errorf("%q is not in:\n%.2000s", part, text)
		}
	}
}

// until waits for something that another process does.
func (w *workspace) until(what string, done func() bool) {
	w.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (w *workspace) command(args ...string) *exec.Cmd {
	command := exec.CommandContext(w.Context(), binary, args...)
	command.Dir, command.Env = w.dir, append(append(os.Environ(), "GORACE=halt_on_error=1 atexit_sleep_ms=0"), w.env...)
	return command
}

// process is a started command.
type process struct {
	*exec.Cmd
	stdout, stderr bytes.Buffer
}

func (w *workspace) start(stdin string, args ...string) *process {
	p := &process{Cmd: w.command(args...)}
	p.Stdin, p.Stdout, p.Stderr = strings.NewReader(stdin), &p.stdout, &p.stderr
	w.must(p.Start())
	return p
}

func (p *process) exit() int {
	_ = p.Wait() // the status is the answer
	return p.ProcessState.ExitCode()
}

// run runs a command that must end with this status.
func (w *workspace) run(status int, stdin string, args ...string) (stdout, stderr string) {
	w.Helper()
	p := w.start(stdin, args...)
	if got := p.exit(); got != status {
		w.Fatalf("%v: status %d, want %d\n%s%s", args, got, status, &p.stdout, &p.stderr)
	}
	return p.stdout.String(), p.stderr.String()
}

// answer is an envelope, with the parts of any result that tests look at.
type answer struct {
	text    string
	OK      bool
	Summary struct{ Read, Written, Filtered int64 }
	Error   *fault.Error
	Result  struct {
		runView
		Config    string
		Findings  fault.List
		Records   json.RawMessage
		Runs      []runView
		Truncated bool
		Cursor    string
	}
}

type runView struct {
	RunID   string `json:"run_id"`
	State   string
	Summary struct{ Read int64 }
	Error   *fault.Error
}

func (w *workspace) parse(text string) answer {
	w.Helper()
	a := answer{text: strings.TrimSpace(text)}
	if err := json.Unmarshal([]byte(text), &a); err != nil || a.OK != (a.Error == nil) || len(text) > 24_000 {
		w.Fatalf("not an envelope (%v, %d bytes): %.500s", err, len(text), text)
	}
	return a
}

// ask runs a command with --json, and checks its status against the envelope.
func (w *workspace) ask(stdin string, args ...string) answer {
	w.Helper()
	p := w.start(stdin, append(args, "--json")...)
	status, a := p.exit(), w.parse(p.stdout.String())
	if (a.OK && status != 0) || (!a.OK && status != int(a.Error.Code.Describe().Exit)) {
		w.Errorf("status %d with %s\n%s", status, a.text, &p.stderr)
	}
	return a
}

func (w *workspace) good(a answer) answer {
	w.Helper()
	if !a.OK {
		w.Fatal(a.text)
	}
	return a
}

func (w *workspace) refused(a answer, code fault.Code) *fault.Error {
	w.Helper()
	if a.OK || a.Error.Code != code || a.Error.Suggestion == "" {
		w.Fatalf("want %s, got %s", code, a.text)
	}
	return a.Error
}

// agent is the Go SDK's client, connected to the binary.
type agent struct {
	*workspace
	*sdk.ClientSession
}

func (w *workspace) agent(flags ...string) agent {
	command := w.command(append([]string{"mcp"}, flags...)...)
	command.Stderr, command.Cancel = cmp.Or(w.log, w.Output()), nil
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test", Version: "1"}, nil).Connect(w.Context(), &sdk.CommandTransport{Command: command}, nil)
	w.must(err)
	w.Cleanup(func() { w.must(session.Close()) })
	return agent{w, session}
}

type arguments = map[string]any

func (a agent) call(tool string, with arguments) answer {
	a.Helper()
	reply, err := a.CallTool(a.Context(), &sdk.CallToolParams{Name: tool, Arguments: with})
	a.must(err)
	got := a.parse(reply.Content[0].(*sdk.TextContent).Text)
	if reply.IsError == got.OK || reply.StructuredContent == nil {
		a.Errorf("isError is %t for %s", reply.IsError, got.text)
	}
	return got
}

func pipeline(source, sink string) string {
	return "name: p\nsource: {" + source + "}\nsink: {" + sink + "}\n"
}

var (
	csvToJSONL = pipeline("type: file, path: in.csv", "type: file, path: out.jsonl")
	endless    = pipeline("type: generator, rows: 100000000, rate: 100", "type: file, path: out.jsonl, write: overwrite")
)

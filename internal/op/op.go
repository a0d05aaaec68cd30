// Package op is the registry of operations and the one path by which every front door calls them.
package op

import (
	"context"
	"encoding/json"
	"io"
	"sync"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/penstock-io/penstock/connector/setting"
)

// About describes an operation to the front doors.
type About struct {
	// Name is the tool's name, and Command the words after "penstock".
	Name, Command string
	// Title is a few words, and Description tells an agent when to call it and what it gets.
	Title, Description string
	// Positional names the arguments that a command takes without a flag, in order.
	Positional []string
	// Complete, if set, offers a shell the words that may follow these positional ones.
	Complete func(words []string) []string
	// Example is a command line for --help.
	Example string
	// Writes is true unless the operation changes nothing.
	Writes bool
	// Destroys says that a write can replace or delete data, and Idempotent that repeating it does no more.
	Destroys, Idempotent bool
	// Reaches says that it talks to systems outside the workspace.
	Reaches bool
	// CommandOnly is for people alone. If an earlier operation has the same Command, this is a second
	// form of it, which is used when one of its own flags is given.
	CommandOnly bool
	// ToolOnly says that a CommandOnly operation serves people in its place. Command is then only for docs and advice.
	ToolOnly bool
}

// Operation is a typed function with its description.
type Operation struct {
	About
	// Arguments returns the field tree of its input.
	Arguments func() *setting.Field

	call func(ctx context.Context, call *Call, arguments *setting.Value) (Result, error)
	show func(screen *Screen, result json.RawMessage) error
}

// Result is what an operation returns. It is marshalled as the envelope's result.
type Result interface {
	// Summary is a small struct of the figures that matter most.
	Summary() any
	// Show writes the result for a person. The receiver has been through JSON and redaction.
	Show(screen *Screen)
}

// New declares an operation. run may return a result with its error.
func New[In, Out any, R interface {
	*Out
	Result
}](about About, run func(ctx context.Context, call *Call, in In) (R, error)) *Operation {
	o := &Operation{About: about, Arguments: sync.OnceValue(func() *setting.Field { return new(setting.Describe[In]()) })}
	o.call = func(ctx context.Context, call *Call, arguments *setting.Value) (Result, error) {
		var in In
		if findings := (setting.Decoder{Strict: true}).Decode(o.Arguments(), arguments, &in); len(findings) > 0 {
			return nil, invalidArguments(findings)
		}
		result, err := run(ctx, call, in)
		if result == nil {
			return nil, err
		}
		return result, err
	}
	o.show = func(screen *Screen, raw json.RawMessage) error {
		result := R(new(Out))
		if err := json.Unmarshal(raw, result); err != nil {
			return err
		}
		result.Show(screen)
		return nil
	}
	return o
}

// Caller is who is calling, as the front door knows them. No argument can change it.
type Caller struct {
	MayWrite bool
	// Trusted says that the caller's configs may use local files and the process's variables.
	Trusted bool
	// Patience is how long a call waits for a run when its arguments do not say.
	Patience time.Duration
	// Attached says that the process ends with this call, so no run may outlive it.
	Attached bool
	// File is where a command read its config, unless that was stdin.
	File string
	// Stdin and Stdout are lent to runs, if the caller has them to lend.
	Stdin  io.Reader
	Stdout io.Writer
	// Progress, if set, hears how a long call is going.
	Progress func(Progress)
}

// Progress is how far a call has got.
type Progress struct {
	Rows int64
	// Share is from 0 to 1, and 0 when it is not known.
	Share   float64
	Elapsed time.Duration
}

// Call is one invocation.
type Call struct {
	Caller
	redact, redactExcerpts redactors
}

// Conceal makes every text in this call's envelope pass through redact.
func (c *Call) Conceal(redact func(string) string) {
	c.redact = append(c.redact, redact)
	c.ConcealInExcerpts(redact)
}

// ConcealInExcerpts is Conceal for nothing but the config's lines that a person is shown.
func (c *Call) ConcealInExcerpts(redact func(string) string) {
	c.redactExcerpts = append(c.redactExcerpts, redact)
}

// Resource is a document that a front door may offer beside the operations.
type Resource struct {
	URI, Name, Description, MediaType string
	Text                              func() string
}

// Registry is everything that a binary offers.
type Registry struct {
	Operations []*Operation
	// Groups describes the first words that commands share.
	Groups    map[string]string
	Resources []Resource
	// Instructions teaches an agent the operations' usual order, for a caller who may or may not write.
	Instructions func(mayWrite bool) string
}

// Workspace is where a process works, as its flags and variables say.
type Workspace struct {
	// Dir is absolute. Store is a URL, or "" for the workspace's own choice.
	Dir, Store string
	// AllowPaths, AllowHosts and AllowVariables widen what untrusted configs may use.
	AllowPaths, AllowHosts, AllowVariables []string
}

// Service is a registry with the state behind it.
type Service interface {
	Registry() *Registry
	// Open comes before any call, and Close after the last.
	Open(workspace Workspace) error
	Close() error
}

// ReadConfig reads a config file as text. Of one that is far too long it reads only enough for that to be reported.
func ReadConfig(file io.Reader) (string, error) {
	const enough = 8 << 20
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), enough))
	return string(text), err
}

// Package op is the registry of operations and the one path by which every front door calls them.
package op

import (
	"context"
	"encoding/json"
	"errors"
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
	// Route is its method and path on a server, whose {wildcards} are arguments. Without one it is never served.
	Route string
	// Offline says that it needs nothing of a server, unless it is given a pipeline's name.
	Offline bool
	// Alias is another last word for its command, and Flags gives arguments other flags than their own names.
	Alias string
	Flags map[string]string
	// VerbArgument, if set, is the argument that the last word of its command gives. Each of Verbs is then a command.
	VerbArgument string
	Verbs        map[string]Verb
	// NeedsRegistry says that it is a tool only where templates have been given a store.
	NeedsRegistry bool
	// AppliedBy names the operation that carries out its plan, given the same arguments and the hash in its result.
	AppliedBy string
}

// Verb is one of an operation's commands.
type Verb struct{ Title, Example string }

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
	// Remote says that the call came over the network.
	Remote bool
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
	arguments              *setting.Value
	redact, redactExcerpts redactors
}

// Gave tells an argument that is empty from one that was left out.
func (c *Call) Gave(argument string) bool {
	value := c.arguments.Get(argument)
	return value != nil && value.Shape != setting.Null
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
	// TemplateStore is a URL, or "" for templates to be kept in the Store.
	TemplateStore string
	// AllowPaths, AllowHosts and AllowVariables widen what untrusted configs may use.
	AllowPaths, AllowHosts, AllowVariables []string
	// Private lists the process's token and key files, which no config may reach.
	Private []string
}

// Serving is what flags say of a server's work. What is zero is left to the workspace's own settings.
type Serving struct {
	// Pipelines is a folder of files to keep applied.
	Pipelines                  string
	MaxRuns, MaxQueued         int
	DrainTimeout, RunRetention time.Duration
}

// ErrStopping is the cause with which a server that is shutting down ends its calls.
var ErrStopping = errors.New("the server is stopping")

// Service is a registry with the state behind it.
type Service interface {
	Registry() *Registry
	// Open comes before any call, and Close after the last.
	Open(workspace Workspace) error
	Close() error
	// Serve, right after Open, has the process run what is deployed or queued, until Close.
	Serve(ctx context.Context, serving Serving) error
	// Ready says why a process that serves cannot take calls now, if it cannot.
	Ready(ctx context.Context) error
}

// Find returns nil if there is no such operation.
func (r *Registry) Find(name string) *Operation {
	for _, operation := range r.Operations {
		if operation.Name == name {
			return operation
		}
	}
	return nil
}

// ReadConfig reads a config file as text. Of one that is far too long it reads only enough for that to be reported.
func ReadConfig(file io.Reader) (string, error) {
	const enough = 8 << 20
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), enough))
	return string(text), err
}

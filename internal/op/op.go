// Package op is the registry of operations and the one path by which every front door calls them.
package op

import (
	"context"
	"encoding/json"
	"slices"
	"sync"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/access"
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
	// Scope is what a caller must hold. ForTenants says that a tenant's principal may call it too.
	Scope      access.Scope
	ForTenants bool
	// Writes is true unless the operation changes nothing. Storeless says that a write leaves the store alone.
	Writes, Storeless bool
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
	// Confine, if set, stands around each call, and keeps it from what the caller may not know of.
	Confine func(ctx context.Context, call *Call, proceed func() error) error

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

// New declares an operation. run may return a result with its error. It panics if the scope is missing, or lets a viewer write.
func New[In, Out any, R interface {
	*Out
	Result
}](about About, run func(ctx context.Context, call *Call, in In) (R, error)) *Operation {
	if least := about.Scope.LeastRole(); least == "" || (about.Writes && least == access.Viewer) {
		panic("op: " + about.Name + " has no scope that fits it")
	}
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
	// Instructions teaches an agent the operations' usual order, as far as the caller may use them.
	Instructions func(caller *Caller) string
}

// Tools returns a copy without the operations that are only commands.
func (r Registry) Tools() *Registry {
	return r.Only(func(o *Operation) bool { return !o.CommandOnly })
}

// Only returns a copy with the operations that keep holds for.
func (r Registry) Only(keep func(*Operation) bool) *Registry {
	r.Operations = slices.DeleteFunc(slices.Clone(r.Operations), func(o *Operation) bool { return !keep(o) })
	return &r
}

// Names lists the operations.
func (r *Registry) Names() (names []string) {
	for _, operation := range r.Operations {
		names = append(names, operation.Name)
	}
	return names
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

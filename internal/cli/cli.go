// Package cli offers the registry's operations as commands.
package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/op"
)

// App is one process's command line.
type App struct {
	Service        op.Service
	Version        string
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	registry       *op.Registry
	workspace      op.Workspace
	connectorsPath string
	log            logFlags
	foreign        foreignFlags
	remote         remoteFlags
	// invoke is set by open.
	invoke op.Invoker
	json   bool
	exit   int
}

// Run carries out a command line and returns the exit status.
func (a *App) Run(ctx context.Context, args []string) int {
	root := a.Command()
	root.SetArgs(args)
	command, err := root.ExecuteContextC(ctx)
	if err != nil {
		// Parsing may have stopped before it reached --json.
		a.json = a.json || slices.Contains(args, "--json")
		failure := fault.From(err, fault.InvalidArgument)
		if failure.Suggestion == "" && failure.Code == fault.InvalidArgument {
			failure.Suggest("See %s --help.", command.CommandPath())
		}
		a.print(nil, op.Failure(op.WithoutPasswords(failure, args)), &op.Screen{Out: a.Stdout, Err: a.Stderr, Registry: a.registry})
	}
	if err := a.Service.Close(); err != nil {
		fmt.Fprintln(a.Stderr, "warning:", err)
	}
	return a.exit
}

// Command returns the tree of commands.
func (a *App) Command() *cobra.Command {
	root := group("penstock", "Move data between files and databases, from the command line or over MCP")
	root.Version, root.SilenceErrors, root.SilenceUsage = a.Version, true, true
	root.SetIn(a.Stdin)
	root.SetOut(a.Stdout)
	root.SetErr(a.Stderr)
	root.SetFlagErrorFunc(suggestFlag)
	root.SetGlobalNormalizationFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName { return pflag.NormalizedName(flagName(name)) })
	flags := root.PersistentFlags()
	flags.StringVar(&a.workspace.Dir, "dir", "", "The workspace, where relative paths in a pipeline start (default: the current folder)")
	flags.StringVar(&a.workspace.Store, "store", "", "Where runs and deployed pipelines are kept: sqlite:PATH, postgres://… or memory (default: .penstock in the workspace)")
	flags.StringVar(&a.workspace.TemplateStore, "template-store", "", "Where templates are kept, as for --store (default: in that store). mcp offers its template tools only with this or --api-address")
	flags.StringVar(&a.workspace.Policy, "policy", "", "A `file` that says which sources may flow to which sinks, which columns only masked, and how many rows")
	flags.StringVar(&a.workspace.DefaultConfig, "default-config", "", "A `file` of settings to merge under each pipeline")
	flags.StringVar(&a.connectorsPath, "connectors.path", "", "The `DIR` of connector and processor plugins, which starts at the workspace")
	flags.StringVar(&a.workspace.Pipelines, "pipelines.path", "", "The `DIR` of pipeline files, which starts at the workspace. serve applies them, and again when they change; doctor checks them")
	a.log.add(flags)
	a.foreign.add(flags)
	a.remote.add(flags)
	flags.BoolVar(&a.json, "json", false, "Print the answer as JSON, as MCP gives it")
	_ = root.MarkPersistentFlagDirname("dir") // the flag exists

	a.registry = a.Service.Registry()
	registry := a.registry
	parents := map[string]*cobra.Command{"": root}
	for name, about := range registry.Groups {
		parents[name] = group(name, about)
		root.AddCommand(parents[name])
	}
	for _, operation := range registry.Operations {
		forms := slices.DeleteFunc(slices.Clone(registry.Operations), func(o *op.Operation) bool { return o.Command != operation.Command })
		if forms[0] != operation || operation.ToolOnly {
			continue
		}
		words := strings.Fields(operation.Command)
		parent := parents[strings.Join(words[:len(words)-1], " ")]
		if operation.Verbs == nil {
			parent.AddCommand(a.operationCommand(words[len(words)-1], forms))
		}
		for word, verb := range operation.Verbs {
			form := *operation
			form.Title, form.Description, form.Example = verb.Title, verb.Title+".", verb.Example
			parent.AddCommand(a.operationCommand(word, []*op.Operation{&form}))
		}
	}
	root.AddCommand(a.mcpCommand(), a.serveCommand(), a.demoCommand(), a.versionCommand())
	return root
}

// group is a command that only holds others.
func group(name, about string) *cobra.Command {
	return &cobra.Command{Use: name, Short: about, Args: cobra.ArbitraryArgs, RunE: func(command *cobra.Command, args []string) error {
		if len(args) == 0 {
			return command.Help()
		}
		var names []string
		for _, child := range command.Commands() {
			if child.IsAvailableCommand() {
				names = append(names, child.Name())
			}
		}
		return fault.New(fault.InvalidArgument, "%s has no command %s", command.CommandPath(), fault.Quote(args[0])).Suggest("%s", fault.Choose(args[0], names))
	}}
}

func suggestFlag(command *cobra.Command, err error) error {
	var names []string
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden {
			names = append(names, "--"+flag.Name)
		}
	})
	failure := fault.New(fault.InvalidArgument, "%w", err)
	if unknown, ok := strings.CutPrefix(err.Error(), "unknown flag: "); ok {
		failure.Suggest("%s", fault.Choose(unknown, names))
	}
	return failure
}

// print writes the envelope and sets the exit status. The operation is nil if none was reached.
func (a *App) print(operation *op.Operation, envelope *op.Envelope, screen *op.Screen) {
	if envelope.Error != nil {
		a.exit = int(envelope.Error.Code.Describe().Exit)
	}
	if a.json {
		fmt.Fprintf(screen.Out, "%s\n", envelope.JSON())
		return
	}
	if screen.Hide = envelope.Hide; operation != nil {
		if err := operation.Show(screen, envelope); err != nil {
			screen.Problem(fault.From(err, fault.Internal))
		}
	}
	if failure := envelope.Error; failure != nil && operation == nil && a.log.isJSON {
		slog.Error(failure.Message, "code", failure.Code, "suggestion", failure.Suggestion)
	} else if failure != nil {
		screen.Problem(failure)
	}
}

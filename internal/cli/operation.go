package cli

import (
	"errors"
	"io"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/op"
)

// operationCommand makes one command of an operation and its other forms.
func (a *App) operationCommand(word string, forms []*op.Operation) *cobra.Command {
	main := forms[0]
	command := &cobra.Command{Use: word, Short: main.Title, Args: cobra.ArbitraryArgs, ValidArgsFunction: completeArguments(main)}
	for _, name := range main.Positional {
		if field := main.Arguments().Member(name); field.Required {
			command.Use += " " + placeholder(name)
		} else {
			command.Use += " [" + placeholder(name) + "]"
		}
	}
	var descriptions, examples []string
	for _, form := range forms {
		descriptions, examples = append(descriptions, a.registry.InCommandWords(form.Description)), append(examples, "  "+form.Example)
		a.addFlags(command, form)
	}
	if main.Alias != "" {
		command.Aliases = []string{main.Alias}
	}
	if main.AppliedBy != "" {
		command.Flags().Bool(applyFlag, false, "Apply the plan too. On a terminal it asks first.")
		command.Flags().Bool(yesFlag, false, "With --apply: do not ask.")
	}
	command.Long, command.Example = strings.Join(descriptions, "\n"), strings.Join(examples, "\n")
	command.RunE = func(command *cobra.Command, args []string) error {
		form := main
		if i := slices.IndexFunc(forms[1:], func(o *op.Operation) bool { return hasFlagOf(command, o, main) }); i >= 0 {
			if form = forms[1+i]; hasFlagOf(command, main, form) || (len(args) > 0 && form.Positional == nil) {
				return mixedForms(form)
			}
		}
		return a.call(command, form, args)
	}
	return command
}

func (a *App) call(command *cobra.Command, operation *op.Operation, args []string) error {
	screen := &op.Screen{Out: a.Stdout, Err: a.Stderr, Registry: a.registry, Colour: showsColour(a.Stdout)}
	arguments, err := gather(command, operation, args)
	if err != nil {
		return err
	}
	if config := arguments.Get(configArgument); config != nil {
		screen.File = config.Text
		if config.Text, err = a.readConfig(screen.File); err != nil {
			return err
		}
		screen.Config = config.Text
	}
	if operation.Command == "run" {
		runAsBatchJob()
	}
	if err := a.open(command); err != nil {
		return err
	}
	stdout := &watchedWriter{Writer: a.Stdout}
	caller := op.Caller{Principal: access.Local(access.Admin), Door: access.Command, Trusted: true, Attached: true, Patience: math.MaxInt64, Stdin: a.Stdin, Stdout: stdout}
	if screen.File == "-" {
		caller.Stdin = nil
	} else {
		caller.File = screen.File
	}
	bar := newProgressBar(a.Stderr)
	if bar != nil {
		caller.Progress = bar.draw
	}
	envelope := a.invoke(command.Context(), operation, caller, arguments)
	if bar.erase(); operation.AppliedBy != "" && envelope.OK {
		operation, envelope = a.applyIfAsked(command, operation, envelope, screen, caller, arguments)
	}
	// Stdout belongs to the rows once a sink has written there.
	if stdout.used.Load() {
		screen.Out = a.Stderr
	}
	a.print(operation, envelope, screen)
	return nil
}

type watchedWriter struct {
	io.Writer
	used atomic.Bool
}

func (w *watchedWriter) Write(p []byte) (int, error) {
	w.used.Store(true)
	n, err := w.Writer.Write(p)
	if errors.Is(err, syscall.EPIPE) {
		err = fault.New(fault.SinkFailed, "the program that reads stdout closed it before the last row").
			Suggest("If that is meant, as with head, nothing is wrong. Otherwise look at why that program ended.")
	}
	return n, err
}

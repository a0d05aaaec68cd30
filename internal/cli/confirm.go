package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/op"
)

const applyFlag, yesFlag = "apply", "yes"

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func showsColour(stream any) bool {
	return isTerminal(stream) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

// applyIfAsked shows a plan and carries it out, if --apply says so. It returns the operation and the envelope that are left to print.
func (a *App) applyIfAsked(command *cobra.Command, planner *op.Operation, plan *op.Envelope, screen *op.Screen, caller op.Caller, arguments *setting.Value) (*op.Operation, *op.Envelope) {
	apply, _ := command.Flags().GetBool(applyFlag) // both flags exist
	agreed, _ := command.Flags().GetBool(yesFlag)
	if !apply {
		return planner, plan
	}
	// Stdout has room for one envelope, and that is the outcome's.
	shown, asks := *screen, !agreed && (isTerminal(a.Stdin) || (screen.File == "-" && isTerminal(a.Stderr)))
	if shown.Hide = plan.Hide; a.json {
		shown.Out, shown.Colour = a.Stderr, showsColour(a.Stderr)
	}
	if !a.json || asks {
		if err := planner.Show(&shown, plan); err != nil {
			return nil, op.Failure(err)
		}
	}
	if asks && screen.File == "-" {
		return nil, op.Failure(fault.New(fault.PlanUnconfirmed, "stdin held the config, so there is no way to ask").Suggest("Name the file, or add --yes."))
	}
	if asks && !a.agrees(command.Context()) {
		return nil, op.Failure(fault.New(fault.PlanUnconfirmed, "the plan was not applied").Suggest("Nothing was changed."))
	}
	var result struct{ Hash string }
	if err := json.Unmarshal(plan.Result, &result); err != nil {
		return nil, op.Failure(err)
	}
	arguments.Entries = append(arguments.Entries, setting.Entry{Key: "hash", Value: text(result.Hash)})
	applier := a.registry.Find(planner.AppliedBy)
	return applier, a.invoke(command.Context(), applier, caller, arguments)
}

func (a *App) agrees(ctx context.Context) bool {
	fmt.Fprint(a.Stderr, "Apply this plan? [y/N] ")
	// A read from a terminal cannot be interrupted, so it is left behind when ctx ends.
	answered := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(a.Stdin).ReadString('\n')
		answered <- line
	}()
	select {
	case line := <-answered:
		return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(line)))
	case <-ctx.Done():
		return false
	}
}

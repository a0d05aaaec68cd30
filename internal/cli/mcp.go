package cli

import (
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/mcp"
	"github.com/penstock-io/penstock/internal/op"
)

func (a *App) mcpCommand() *cobra.Command {
	var allowMutations bool
	command := &cobra.Command{
		Use: "mcp", Short: "Serve the operations to an agent, over MCP on stdin and stdout", Args: cobra.NoArgs,
		Example: "  penstock mcp --allow-mutations --dir ~/data", ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, _ []string) error {
			// Stdout is the protocol's, whatever goes wrong.
			a.json = false
			if err := a.open(command, "allow-mutations", "allow-path", "allow-host", "allow-env"); err != nil {
				return err
			}
			caller := op.Caller{MayWrite: allowMutations, Trusted: allowMutations, Patience: mcp.Patience}
			offered := *a.registry
			if a.workspace.TemplateStore == "" && a.remote.address == "" {
				offered.Operations = slices.DeleteFunc(slices.Clone(offered.Operations), func(o *op.Operation) bool { return o.NeedsRegistry })
			}
			if err := mcp.ServeStdio(command.Context(), mcp.NewServer(&offered, a.invoke, caller, a.Version), a.Stdin, a.Stdout); err != nil {
				return fault.New(fault.Unavailable, "the connection to the client broke: %w", err)
			}
			return nil
		},
	}
	flags := command.Flags()
	flags.BoolVar(&allowMutations, "allow-mutations", false, "Offer the tools that write, and trust configs with all that this process can reach")
	a.addAllowances(flags)
	return command
}

func (a *App) addAllowances(flags *pflag.FlagSet) {
	flags.StringSliceVar(&a.workspace.AllowPaths, "allow-path", nil, "Let untrusted configs use the files under `DIR`, which starts at the workspace")
	flags.StringSliceVar(&a.workspace.AllowHosts, "allow-host", nil, "Let untrusted configs reach `HOST`, HOST:PORT or a range of addresses, also without verified TLS")
	flags.StringSliceVar(&a.workspace.AllowVariables, "allow-env", nil, "Let untrusted configs use the environment variable `NAME`")
}

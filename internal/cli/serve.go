package cli

import (
	"context"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/auth"
	"github.com/penstock-io/penstock/internal/mcp"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/server"
)

type serveFlags struct {
	networkFlags
	op.Serving
	mcp, mcpMutations bool
}

func (a *App) serveCommand() *cobra.Command {
	var f serveFlags
	command := &cobra.Command{
		Use: "serve", Short: "Keep deployed pipelines running, and offer the console, REST, gRPC and MCP", Args: cobra.NoArgs,
		Example: "  penstock serve --pipelines.path pipelines", ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, _ []string) error { return a.serve(command, &f) },
	}
	flags := command.Flags()
	flags.StringVar(&f.Address, "listen", "127.0.0.1:8080", "The `HOST:PORT` to listen on")
	flags.StringVar(&f.tokens.Token, "auth-token", "", "An admin's `token`; PENSTOCK_AUTH_TOKEN keeps it off the command line (default, without --token-file or --auth-config: a random one, in .penstock/token)")
	f.add(flags)
	flags.BoolVar(&f.mcp, "mcp", false, "Answer MCP at /mcp")
	flags.BoolVar(&f.mcpMutations, "mcp-allow-mutations", false, "Offer the tools that write there, to the callers whose role lets them")
	flags.StringSliceVar(&f.Gated, "require-approval", nil, "Hold every write until another admin approves it, or with =`OPERATIONS` only those")
	flags.Lookup("require-approval").NoOptDefVal = op.EveryWrite
	flags.DurationVar(&f.ApprovalTTL, "approval-ttl", 24*time.Hour, "How long a change request may wait")
	flags.BoolVar(&f.Plaintext, "allow-plaintext", false, "Listen off loopback without TLS, as behind a proxy that has it")
	flags.IntVar(&f.MaxRuns, "max-runs", 0, "In place of max_runs in penstock.yaml")
	flags.IntVar(&f.MaxQueued, "max-queued", 0, "In place of max_queued in penstock.yaml")
	flags.DurationVar(&f.DrainTimeout, "drain-timeout", 0, "In place of drain_timeout in penstock.yaml")
	flags.DurationVar(&f.RunRetention, "run-retention", 0, "In place of run_retention in penstock.yaml")
	a.addAllowances(flags)
	return command
}

func (f *serveFlags) read(command *cobra.Command) error {
	if err := readOwnVariables(command); err != nil {
		return err
	}
	for name, value := range map[string]int64{"max-runs": int64(f.MaxRuns), "max-queued": int64(f.MaxQueued), "drain-timeout": int64(f.DrainTimeout),
		"run-retention": int64(f.RunRetention), "approval-ttl": int64(f.ApprovalTTL), "require-approval": int64(len(f.Gated))} {
		if command.Flags().Changed(name) && value <= 0 {
			return fault.New(fault.InvalidArgument, "--%s cannot be empty, 0 or less", name)
		}
	}
	switch {
	case f.mcpMutations && !f.mcp:
		return fault.New(fault.InvalidArgument, "--mcp-allow-mutations needs --mcp")
	case f.tokens.Token != "" && f.tokens.TokenFile != "":
		return fault.New(fault.InvalidArgument, "--auth-token and --token-file cannot be used together")
	case command.Flags().Changed("auth-token"):
		_, err := auth.CheckToken(f.tokens.Token, "--auth-token")
		return err
	}
	return nil
}

func (a *App) serve(command *cobra.Command, f *serveFlags) error {
	if err := f.read(command); err != nil {
		return err
	}
	listener, err := a.listen(command, &f.networkFlags)
	if err != nil {
		return err
	}
	return a.serveOn(command.Context(), listener, f, func(server.Site) error { return nil })
}

// serveOn calls ready just before it answers.
func (a *App) serveOn(ctx context.Context, listener *server.Listener, f *serveFlags, ready func(server.Site) error) (err error) {
	defer func() { _ = listener.Close() }() // serving has closed it, if it came to that
	if f.tokens.Role = access.Admin; f.tokens.Token+f.tokens.TokenFile+f.tokens.ConfigFile == "" {
		if f.tokens.TokenFile, err = auth.OwnTokenFile(a.workspace.Dir); err != nil {
			return err
		}
	}
	directory, err := auth.Open(ctx, f.tokens)
	if err != nil {
		return err
	}
	f.Grant = directory.Grant
	if err := a.Service.Serve(ctx, f.Serving); err != nil {
		return err
	}
	site := server.Site{Service: a.Service, Invoke: op.Audited(a.Service, op.Invoke), Version: a.Version, Identify: directory.Identify, API: true}
	slog.Info("serving", f.about(listener)...)
	if f.mcp {
		a.offerMCP(&site, &mcp.HTTP{Registry: a.registry.Tools(), AllowMutations: f.mcpMutations})
		slog.Info("serving MCP over streamable HTTP", f.about(listener)...)
	}
	if err := ready(site); err != nil {
		return err
	}
	return listener.Serve(ctx, listener.Handler(site))
}

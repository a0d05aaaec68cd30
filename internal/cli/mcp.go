package cli

import (
	"log/slog"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/auth"
	"github.com/penstock-io/penstock/internal/mcp"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/server"
)

type mcpFlags struct {
	networkFlags
	allowMutations bool
	tools          []string
}

func (a *App) mcpCommand() *cobra.Command {
	var f mcpFlags
	command := &cobra.Command{
		Use: "mcp", Short: "Serve the operations to agents, over MCP on stdin and stdout or on HTTP", Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		Example: "  penstock mcp --allow-mutations --dir ~/data\n  penstock mcp --http :8443 --token-file token --tls-cert cert.pem --tls-key key.pem",
		RunE: func(command *cobra.Command, _ []string) error {
			// Stdout is the protocol's, whatever goes wrong.
			a.json = false
			if err := f.read(command); err != nil {
				return err
			} else if f.Address != "" {
				return a.mcpOnHTTP(command, &f)
			}
			return a.mcpOnStdio(command, &f)
		},
	}
	flags := command.Flags()
	flags.BoolVar(&f.allowMutations, "allow-mutations", false, "Offer the tools that write. On stdio, also trust configs with all that this process can reach")
	flags.StringSliceVar(&f.tools, "tools", nil, "Offer only the tools with these `names`")
	flags.StringVar(&f.Address, "http", "", "Serve streamable HTTP at `HOST:PORT`, in place of stdio. It needs a token and TLS")
	f.add(flags)
	a.addAllowances(flags)
	return command
}

func (f *mcpFlags) read(command *cobra.Command) error {
	// Whoever gives these expects them to protect something.
	guarded := slices.ContainsFunc([]string{"http", "token-file", "auth-config", "tls-cert", "tls-key", "tls-client-ca"}, command.Flags().Changed)
	if err := readOwnVariables(command); err != nil {
		return err
	}
	switch {
	case f.Address == "" && guarded:
		return fault.New(fault.InvalidArgument, "a token or a certificate is only for --http, which has no address").Suggest("Add --http HOST:PORT, or leave those flags out for stdio.")
	case f.Address == "":
	case f.tokens.TokenFile == "" && f.tokens.ConfigFile == "":
		return fault.New(fault.InvalidArgument, "--http needs --token-file, since it never serves without a token").Suggest("Put a long random word in a file, and name that with --token-file.")
	case f.CertFile == "" || f.KeyFile == "":
		return fault.New(fault.InvalidArgument, "--http needs --tls-cert and --tls-key, since it never serves without TLS").Suggest("Name a certificate and its key, in PEM.")
	}
	return nil
}

// toolsOf returns what the flags let it offer. The workspace must be open.
func (a *App) toolsOf(f *mcpFlags) (*op.Registry, error) {
	all := a.registry.Tools()
	for _, name := range f.tools {
		if all.Find(name) == nil {
			return nil, fault.New(fault.InvalidArgument, "--tools names %s, which is no tool", fault.Quote(name)).Suggest("%s", fault.Choose(name, all.Names()))
		}
	}
	hasRegistry := a.workspace.TemplateStore != "" || a.remote.address != ""
	return all.Only(func(o *op.Operation) bool {
		return (hasRegistry || !o.NeedsRegistry) && (f.tools == nil || slices.Contains(f.tools, o.Name))
	}), nil
}

func (a *App) mcpOnStdio(command *cobra.Command, f *mcpFlags) error {
	if err := a.open(command); err != nil {
		return err
	}
	tools, err := a.toolsOf(f)
	if err != nil {
		return err
	}
	role := access.Viewer
	if f.allowMutations {
		role = access.Admin
	}
	caller := op.Caller{Principal: access.Local(role), Door: access.Stdio, Trusted: f.allowMutations, Patience: mcp.Patience}
	if err := mcp.ServeStdio(command.Context(), mcp.NewServer(tools, a.invoke, caller, a.Version), a.Stdin, a.Stdout); err != nil {
		return fault.New(fault.Unavailable, "the connection to the client broke: %w", err)
	}
	return nil
}

func (a *App) mcpOnHTTP(command *cobra.Command, f *mcpFlags) error {
	listener, err := a.listen(command, &f.networkFlags)
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }() // serving has closed it, if it came to that
	tools, err := a.toolsOf(f)
	if err != nil {
		return err
	}
	// The shared token is one for agents, so it vouches for no template.
	f.tokens.Role = access.Operator
	directory, err := auth.Open(command.Context(), f.tokens)
	if err != nil {
		return err
	}
	site := server.Site{Service: a.Service, Invoke: a.invoke, Identify: directory.Identify}
	a.offerMCP(&site, &mcp.HTTP{Registry: tools, AllowMutations: f.allowMutations, Patience: mcp.Patience})
	slog.Info("serving MCP over streamable HTTP", f.about(listener)...)
	return listener.Serve(command.Context(), listener.Handler(site))
}

func (a *App) addAllowances(flags *pflag.FlagSet) {
	flags.StringSliceVar(&a.workspace.AllowPaths, "allow-path", nil, "Let untrusted configs use the files under `DIR`, which starts at the workspace")
	flags.StringSliceVar(&a.workspace.AllowHosts, "allow-host", nil, "Let untrusted configs reach `HOST`, HOST:PORT or a range of addresses, also without verified TLS")
	flags.StringSliceVar(&a.workspace.AllowVariables, "allow-env", nil, "Let untrusted configs use the environment variable `NAME`")
}

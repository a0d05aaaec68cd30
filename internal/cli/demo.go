package cli

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/demo"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/server"
)

func (a *App) demoCommand() *cobra.Command {
	f := serveFlags{mcp: true, mcpMutations: true, Serving: op.Serving{Gated: []string{op.EveryWrite}, ApprovalTTL: 24 * time.Hour}}
	command := &cobra.Command{
		Use: "demo", Short: "Start a server with made-up data, to try the console and an agent", Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		Long:    "Starts a server on a scratch workspace, with a running pipeline and a change that waits for your approval. The workspace is removed when it stops.",
		Example: "  penstock demo",
		RunE:    func(command *cobra.Command, _ []string) error { return a.demo(command, &f) },
	}
	command.Flags().StringVar(&f.Address, "listen", "127.0.0.1:0", "The `HOST:PORT` to listen on, on loopback; port 0 is any that is free")
	return command
}

type demoAccess struct {
	URL            string `json:"url"`
	Dir            string `json:"dir"`
	Token          string `json:"token"`
	ColleagueToken string `json:"colleague_token"`
	AgentToken     string `json:"agent_token"`
}

// demo reads no variable, since one may name a real store.
func (a *App) demo(command *cobra.Command, f *serveFlags) (err error) {
	if command.Flags().Changed("dir") || command.Flags().Changed("store") {
		return fault.New(fault.InvalidArgument, "the demo has a scratch workspace and store of its own").Suggest("Leave --dir and --store out, or use penstock serve.")
	} else if !command.Flags().Changed("log.level") {
		a.log.level = "warn"
	}
	d, err := demo.New()
	if err != nil {
		return fault.New(fault.Unavailable, "cannot make a scratch workspace: %w", err).Suggest("Point TMPDIR at a folder that can be written to.")
	}
	defer func() { err = errors.Join(err, a.Service.Close(), d.Close()) }()
	a.workspace, f.tokens.ConfigFile, f.tokens.Stored = op.Workspace{Dir: d.Dir, Private: []string{d.AuthConfig}}, d.AuthConfig, a.Service.Tokens
	if err := cmp.Or(a.log.start(a.Stderr), a.Service.Open(a.workspace)); err != nil {
		return err
	}
	listener, err := server.Listen(command.Context(), f.Options)
	if err != nil {
		return err
	}
	return a.serveOn(command.Context(), listener, f, func(site server.Site) error {
		if err := d.Populate(command.Context(), a.registry, site.Invoke); err != nil {
			return err
		}
		if address := "http://" + listener.Addr().String(); a.json {
			_, err := fmt.Fprintf(a.Stdout, "%s\n", op.Success(struct{}{}, demoAccess{address, d.Dir, d.PersonToken, d.ColleagueToken, d.AgentToken}).JSON())
			return err
		}
		_, err := fmt.Fprintf(a.Stdout, `The demo is running. Orders are flowing, and an agent's change waits for your approval.

Console:
  http://%[1]s/#token=%[2]s

As a second admin, to approve what you ask for yourself (in a private window):
  http://%[1]s/#token=%[5]s

Connect an agent:
  claude mcp add --transport http penstock-demo http://%[1]s/mcp --header "Authorization: Bearer %[3]s"

Ctrl-C stops it, and removes %[4]s.
`, listener.Addr(), d.PersonToken, d.AgentToken, d.Dir, d.ColleagueToken)
		return err
	})
}

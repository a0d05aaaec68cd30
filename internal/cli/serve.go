package cli

import (
	"log/slog"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/server"
)

type serveFlags struct {
	server.Options
	op.Serving
	token string
}

func (a *App) serveCommand() *cobra.Command {
	var f serveFlags
	command := &cobra.Command{
		Use: "serve", Short: "Keep deployed pipelines running, and offer the operations over REST and gRPC", Args: cobra.NoArgs,
		Example: "  penstock serve --pipelines.path pipelines", ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, _ []string) error { return a.serve(command, &f) },
	}
	flags := command.Flags()
	flags.StringVar(&f.Address, "listen", "127.0.0.1:8080", "The `HOST:PORT` to listen on")
	flags.StringVar(&f.token, "auth-token", "", "The `token` that callers must have; PENSTOCK_AUTH_TOKEN keeps it off the command line (default: a random one, in .penstock/token)")
	flags.StringVar(&f.CertFile, "tls-cert", "", "The `file` of its certificate, in PEM")
	flags.StringVar(&f.KeyFile, "tls-key", "", "The `file` of that certificate's key")
	flags.BoolVar(&f.Plaintext, "allow-plaintext", false, "Listen off loopback without TLS, as behind a proxy that has it")
	flags.StringVar(&f.Pipelines, "pipelines.path", "", "Apply the pipeline files in `DIR`, which starts at the workspace, and again when they change")
	flags.IntVar(&f.MaxRuns, "max-runs", 0, "In place of max_runs in penstock.yaml")
	flags.IntVar(&f.MaxQueued, "max-queued", 0, "In place of max_queued in penstock.yaml")
	flags.DurationVar(&f.DrainTimeout, "drain-timeout", 0, "In place of drain_timeout in penstock.yaml")
	flags.DurationVar(&f.RunRetention, "run-retention", 0, "In place of run_retention in penstock.yaml")
	a.addAllowances(flags)
	return command
}

func (a *App) serve(command *cobra.Command, f *serveFlags) error {
	slog.SetDefault(slog.New(slog.NewTextHandler(a.Stderr, nil)))
	var own []string
	command.LocalNonPersistentFlags().VisitAll(func(flag *pflag.Flag) { own = append(own, flag.Name) })
	if err := readVariables(command, own...); err != nil {
		return err
	}
	keepPrivate(&a.workspace, f.KeyFile)
	if err := a.open(command); err != nil {
		return err
	}
	for name, value := range map[string]int64{"max-runs": int64(f.MaxRuns), "max-queued": int64(f.MaxQueued), "drain-timeout": int64(f.DrainTimeout), "run-retention": int64(f.RunRetention)} {
		if command.Flags().Changed(name) && value <= 0 {
			return fault.New(fault.InvalidArgument, "--%s must be more than 0", name)
		}
	}
	listener, err := server.Listen(f.Options)
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }() // serving has closed it, if it came to that
	if command.Flags().Changed("auth-token") {
		f.token, err = server.CheckToken(f.token, "--auth-token")
	} else {
		f.token, err = server.OwnToken(a.workspace.Dir)
	}
	if err == nil {
		err = a.Service.Serve(command.Context(), f.Serving)
	}
	if err != nil {
		return err
	}
	return listener.Serve(command.Context(), server.Handler(a.Service, f.token, a.Version))
}

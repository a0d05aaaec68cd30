package cli

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/penstock-io/penstock/internal/auth"
	"github.com/penstock-io/penstock/internal/mcp"
	"github.com/penstock-io/penstock/internal/server"
)

// networkFlags is what serve and mcp --http have in common.
type networkFlags struct {
	server.Options
	tokens auth.Sources
}

func (n *networkFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&n.tokens.TokenFile, "token-file", "", "The `file` of a token that callers may share")
	flags.StringVar(&n.tokens.ConfigFile, "auth-config", "", "A `file` of principals, each with a role and a token")
	flags.StringVar(&n.CertFile, "tls-cert", "", "The `file` of its certificate, in PEM")
	flags.StringVar(&n.KeyFile, "tls-key", "", "The `file` of that certificate's key")
	flags.StringVar(&n.ClientCAFile, "tls-client-ca", "", "Also ask each client for a certificate, signed by one in this `file`")
	flags.StringSliceVar(&n.PublicURLs, "public-url", nil, "A `URL` under which a proxy offers the server; requests may have its Host and Origin")
	flags.StringSliceVar(&n.Proxies, "trusted-proxy", nil, "The `address` or range of a proxy whose X-Forwarded-For is believed")
	flags.IntVar(&n.RateLimit, "rate-limit", 6000, "How many `requests` a principal may make in a minute, or 0 for any number")
}

// listen opens the workspace, then takes the port.
func (a *App) listen(command *cobra.Command, n *networkFlags) (*server.Listener, error) {
	for _, file := range []string{n.KeyFile, n.CertFile, n.ClientCAFile, n.tokens.TokenFile, n.tokens.ConfigFile} {
		keepPrivate(&a.workspace, file)
	}
	if err := a.open(command); err != nil {
		return nil, err
	}
	n.tokens.Stored = a.Service.Tokens
	return server.Listen(command.Context(), n.Options)
}

// about is what the start-up line says of how callers are authenticated.
func (n *networkFlags) about(listener *server.Listener) []any {
	mode := "bearer"
	if n.ClientCAFile != "" {
		mode = "bearer+mtls"
	}
	return []any{"address", listener.Addr().String(), "tls", listener.Secure(), "auth", mode}
}

// offerMCP has the site answer at /mcp.
func (a *App) offerMCP(site *server.Site, handler *mcp.HTTP) {
	handler.Invoke, handler.Auditor, handler.Version = site.Invoke, a.Service, a.Version
	site.MCP = handler.Serve
}

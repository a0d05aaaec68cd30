package cli

import (
	"cmp"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/server"
)

// remoteFlags name the server that commands and tools go to.
type remoteFlags struct{ address, tokenFile, caFile string }

func (r *remoteFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&r.address, "api-address", "", "The `HOST:PORT` of a penstock serve to work through, with TLS unless it is on loopback")
	flags.StringVar(&r.tokenFile, "api-token-file", "", "The `file` of that server's token (default: .penstock/token in the workspace)")
	flags.StringVar(&r.caFile, "api-ca-file", "", "A PEM `file` of who may have signed that server's certificate (default: the system's)")
}

func (r *remoteFlags) invoker(workspace *op.Workspace) (op.Invoker, error) {
	keepPrivate(workspace, r.tokenFile)
	if r.address == "" {
		return op.Invoke, nil
	}
	tokenFile := cmp.Or(r.tokenFile, server.TokenFile(workspace.Dir))
	client, err := server.NewClient(r.address, r.caFile, func() (string, error) { return server.ReadToken(tokenFile) })
	if err != nil {
		return nil, err
	}
	return client.Invoke, nil
}

// keepPrivate keeps configs from a file that a flag names, if it names one.
func keepPrivate(workspace *op.Workspace, file string) {
	if path, err := filepath.Abs(file); err == nil && file != "" {
		workspace.Private = append(workspace.Private, path)
	}
}

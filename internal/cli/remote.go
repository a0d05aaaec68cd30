package cli

import (
	"cmp"
	"context"

	"github.com/spf13/pflag"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/auth"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/server"
)

// remoteFlags name the server that commands and tools go to.
type remoteFlags struct {
	address, tokenFile string
	tls                server.ClientFiles
}

func (r *remoteFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&r.address, "api-address", "", "The `HOST:PORT` of a penstock serve to work through, with TLS unless it is on loopback")
	flags.StringVar(&r.tokenFile, "api-token-file", "", "The `file` of that server's token (default: .penstock/token in the workspace)")
	flags.StringVar(&r.tls.CA, "api-ca-file", "", "A PEM `file` of who may have signed that server's certificate (default: the system's)")
	flags.StringVar(&r.tls.Cert, "api-cert", "", "The PEM `file` of a client certificate, if that server asks for one")
	flags.StringVar(&r.tls.Key, "api-key", "", "The `file` of that certificate's key")
}

// invoker does in this process what needs nothing of the server. The server audits the rest, which is also audited here if it came over the network.
func (r *remoteFlags) invoker(workspace *op.Workspace, auditor op.Auditor) (op.Invoker, error) {
	keepPrivate(workspace, r.tokenFile)
	keepPrivate(workspace, r.tls.Key)
	local := op.Audited(auditor, op.Invoke)
	if r.address == "" {
		return local, nil
	}
	tokenFile := cmp.Or(r.tokenFile, auth.TokenFile(workspace.Dir))
	client, err := server.NewClient(r.address, r.tls, func() (string, error) { return auth.ReadToken(tokenFile) })
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, operation *op.Operation, caller op.Caller, arguments *setting.Value) *op.Envelope {
		invoke := client.Invoke
		if !server.Needed(operation, arguments) {
			invoke = local
		} else if caller.Remote {
			invoke = op.Audited(auditor, invoke)
		}
		return invoke(ctx, operation, caller, arguments)
	}, nil
}

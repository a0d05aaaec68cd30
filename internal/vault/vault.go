// Package vault reads secrets from HashiCorp Vault's KV version 2 engine.
package vault

import (
	"context"

	"github.com/penstock-io/penstock/fault"
)

// Read returns one field of a secret.
func Read(_ context.Context, path, field string) (string, *fault.Error) {
	return "", fault.New(fault.ConfigUnresolved, "${vault:%s#%s} cannot be resolved by this build", path, field)
}

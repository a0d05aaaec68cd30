// Package vault reads secrets from HashiCorp Vault's KV version 2 engine.
package vault

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/vault/api"

	"github.com/penstock-io/penstock/fault"
)

// patience is shorter than the client's own minute, after which an MCP client has given up on the call.
const patience = 20 * time.Second

// Reader reads each secret once, so that its fields are all of one version. The zero value is ready, for one goroutine.
type Reader struct {
	client *api.Client
	// down is why no secret can be read. It spares each further directive the same wait.
	down *fault.Error
	// mounts holds the paths of the engines found so far, each ending in a slash.
	mounts  []string
	secrets map[string]map[string]any
}

// Field returns one field of a secret: text as it is, and anything else as JSON.
func (r *Reader) Field(ctx context.Context, path, name string) (string, *fault.Error) {
	fields, err := r.secret(ctx, strings.Trim(path, "/"))
	if err != nil {
		return "", fault.New(err.Code, "cannot read ${vault:%s#%s}: %s", path, name, err.Message).Suggest("%s", err.Suggestion)
	}
	switch value := fields[name].(type) {
	case string:
		return value, nil
	case nil:
		delete(fields, name)
		return "", fault.New(fault.VaultField, "Vault's secret %s has no value in the field %s", path, fault.Quote(name)).
			Suggest("%s", fault.Choose(name, slices.Sorted(maps.Keys(fields))))
	default:
		var text strings.Builder
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(value) // it came from JSON
		return strings.TrimSpace(text.String()), nil
	}
}

func (r *Reader) secret(ctx context.Context, path string) (map[string]any, *fault.Error) {
	if slices.ContainsFunc(strings.Split(path, "/"), func(part string) bool { return part == "" || part == "." || part == ".." }) {
		return nil, fault.New(fault.FieldInvalid, "its path has a part that is empty, . or ..").Suggest("Write the mount and the secret's name, such as secret/shop.")
	}
	if r.client == nil && r.down == nil {
		r.client, r.down = connect()
		r.secrets = map[string]map[string]any{}
	}
	if r.down != nil {
		return nil, r.down
	}
	mount, err := r.mountOf(ctx, path)
	if err != nil {
		return nil, err
	}
	name, named := strings.CutPrefix(path, mount)
	if !named {
		return nil, fault.New(fault.VaultNotFound, "its path names no secret under the mount %s", mount).Suggest("Write a path such as %sshop; a namespace goes in VAULT_NAMESPACE.", mount)
	}
	name = strings.TrimPrefix(name, "data/")
	if fields, read := r.secrets[mount+name]; read {
		return fields, nil
	}
	switch secret, err := r.client.KVv2(strings.TrimSuffix(mount, "/")).Get(ctx, name); {
	case errors.Is(err, api.ErrSecretNotFound):
		return nil, fault.New(fault.VaultNotFound, "the mount %s has no secret %s", mount, name).Suggest("Look it up with: vault kv list %s", mount)
	case err != nil:
		return nil, r.explain(ctx, err, "the token may not read "+mount+"data/"+name)
	case secret.Data == nil:
		return nil, fault.New(fault.VaultNotFound, "its latest version is deleted or destroyed").Suggest("Write a new version, or bring it back with vault kv undelete.")
	default:
		r.secrets[mount+name] = secret.Data
		return secret.Data, nil
	}
}

// connect takes its settings from the variables that Vault's own command takes. It never falls back on that
// command's default address, where the token would go to whoever listens.
func connect() (*api.Client, *fault.Error) {
	if os.Getenv(api.EnvVaultAddress) == "" && os.Getenv(api.EnvVaultAgentAddr) == "" {
		return nil, fault.New(fault.ConfigUnresolved, "VAULT_ADDR is not set").Suggest("Set VAULT_ADDR and VAULT_TOKEN where Penstock is started.")
	}
	config := api.DefaultConfig()
	if os.Getenv(api.EnvVaultClientTimeout) == "" {
		config.Timeout = patience
	}
	// Nothing would close an idle connection once the load is over.
	config.HttpClient.Transport.(*http.Transport).DisableKeepAlives = true
	client, err := api.NewClient(config)
	if err != nil {
		problem := err.Error()
		if _, quotesAddress := errors.AsType[*url.Error](err); quotesAddress {
			problem = "an address is not a URL such as https://vault.example.com:8200"
		}
		return nil, fault.New(fault.ConfigUnresolved, "the VAULT_* variables are not usable: %s", problem).Suggest("Mend them where Penstock is started; vault status tries them.")
	}
	return client, nil
}

// mountOf asks Vault where the mount ends, as its own command does, since a mount may have slashes.
// Any token that may use something under the mount may ask.
func (r *Reader) mountOf(ctx context.Context, path string) (string, *fault.Error) {
	for _, mount := range r.mounts {
		if strings.HasPrefix(path, mount) {
			return mount, nil
		}
	}
	answer, err := r.client.Logical().ReadWithContext(ctx, "sys/internal/ui/mounts/"+path)
	if err != nil {
		return "", r.explain(ctx, err, "the token is not valid, or there is no mount at this path that it may use")
	}
	if answer == nil {
		return "", fault.New(fault.VaultNotFound, "the server knows no such mount or namespace").Suggest("Check the path, VAULT_NAMESPACE, and that VAULT_ADDR is Vault's.")
	}
	mount, _ := answer.Data["path"].(string)
	if options, _ := answer.Data["options"].(map[string]any); options["version"] != "2" {
		return "", fault.New(fault.VaultNotFound, "the mount %s is not a KV engine of version 2", mount).Suggest("Use another mount, or upgrade a KV one with vault kv enable-versioning.")
	}
	r.mounts = append(r.mounts, mount)
	return mount, nil
}

// explain shows nothing of an answer but its status, since a proxy's page or a half-read secret could be in it.
func (r *Reader) explain(ctx context.Context, err error, denial string) *fault.Error {
	answer, answered := errors.AsType[*api.ResponseError](err)
	transport, unanswered := errors.AsType[*url.Error](err)
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
		r.down = fault.From(ctx.Err(), fault.Cancelled)
	case errors.Is(err, context.DeadlineExceeded):
		r.down = fault.New(fault.VaultUnreachable, "Vault did not answer in time").Suggest("Check VAULT_ADDR, or raise VAULT_CLIENT_TIMEOUT.")
	case unanswered:
		r.down = fault.New(fault.VaultUnreachable, "Vault cannot be reached: %v", transport.Err)
	case strings.ContainsFunc(r.client.Token(), func(c rune) bool { return c < ' ' }):
		r.down = fault.New(fault.VaultDenied, "VAULT_TOKEN has a line end or another control character in it").Suggest("Set it to the token alone.")
	case !answered:
		r.down = fault.New(fault.VaultUnreachable, "the answer is not one of Vault's")
	case answer.StatusCode == http.StatusServiceUnavailable && strings.Contains(strings.Join(answer.Errors, ""), "sealed"):
		r.down = fault.New(fault.VaultSealed, "Vault is sealed")
	case answer.StatusCode == http.StatusForbidden && r.client.Token() == "":
		r.down = fault.New(fault.VaultDenied, "VAULT_TOKEN is not set").Suggest("Set it where Penstock is started; vault print token shows that of your login.")
	case answer.StatusCode == http.StatusForbidden:
		return fault.New(fault.VaultDenied, "%s", denial)
	default:
		r.down = fault.New(fault.VaultUnreachable, "the server answered %d %s", answer.StatusCode, http.StatusText(answer.StatusCode)).
			Suggest("Check the scheme and port in VAULT_ADDR, and Vault's own log.")
	}
	return r.down
}

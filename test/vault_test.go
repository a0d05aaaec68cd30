package test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/vault/api"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/testtool"
)

const vaultToken = "root-token-of-the-test"

// unusedAddress returns a loopback address that the system has just handed to this test, and on which nothing listens.
func (w *workspace) unusedAddress() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	w.must(err)
	w.must(listener.Close())
	return listener.Addr().String()
}

// useVault points the binary at this address, whatever the developer's own variables say.
func (w *workspace) useVault(address string) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "VAULT_") {
			w.env = append(w.env, name+"=")
		}
	}
	w.env = append(w.env, "VAULT_ADDR="+address, "VAULT_TOKEN="+vaultToken, "VAULT_MAX_RETRIES=0")
}

type vaultServer struct {
	*workspace
	client *api.Client
	// audit is the file in which it logs each request.
	audit string
}

// vault starts a server in dev mode, with TLS and a certificate authority of its own.
func (w *workspace) vault() vaultServer {
	program, home, address := testtool.Need(w, "vault"), w.TempDir(), w.unusedAddress()
	authority, settings := filepath.Join(home, "vault-ca.pem"), filepath.Join(home, "settings.hcl")
	v := vaultServer{workspace: w, audit: filepath.Join(home, "audit.log")}
	w.must(os.WriteFile(settings, []byte("disable_clustering = true\n"), 0o600))
	server := exec.CommandContext(w.Context(), program, "server", "-dev-tls", "-dev-tls-cert-dir="+home, "-dev-no-store-token",
		"-dev-root-token-id="+vaultToken, "-dev-listen-address="+address, "-config="+settings)
	server.Env = []string{"HOME=" + home}
	w.must(server.Start())
	w.Cleanup(func() { _ = server.Wait() }) // the end of the test kills it
	w.useVault("https://" + address)
	w.env = append(w.env, "VAULT_CACERT="+authority)
	w.until("Vault is up", func() bool {
		config := &api.Config{Address: "https://" + address}
		var err error
		if err = config.ConfigureTLS(&api.TLSConfig{CACert: authority}); err == nil {
			v.client, err = api.NewClient(config)
		}
		if err == nil {
			v.client.SetToken(vaultToken)
			_, err = v.client.KVv2("secret").Put(w.Context(), "ready", arguments{})
		}
		return err == nil
	})
	w.must(v.client.Sys().EnableAuditWithOptions("file", &api.EnableAuditOptions{Type: "file", Options: map[string]string{"file_path": v.audit}}))
	return v
}

// keep waits for a new mount, which refuses writes at first.
func (v vaultServer) keep(mount, name string, fields arguments) {
	v.until(mount+" takes a secret", func() bool {
		_, err := v.client.KVv2(mount).Put(context.Background(), name, fields)
		return err == nil
	})
}

// withValues is a pipeline that writes one row to out.jsonl, with these directives as its columns a, b, c and so on.
func withValues(directives ...string) string {
	var columns []string
	for i, directive := range directives {
		columns = append(columns, fmt.Sprintf(`%c: '"%s"'`, 'a'+i, directive))
	}
	return pipeline("type: file, path: in.csv", "type: file, path: out.jsonl") + "transforms: [{type: set, columns: {" + strings.Join(columns, ", ") + "}}]\n"
}

func TestVault(t *testing.T) {
	w := newWorkspace(t)
	v := w.vault()
	w.put("in.csv", "id\n1\n")
	w.must(v.client.Sys().Mount("teams/eu", &api.MountInput{Type: "kv-v2"}))
	w.must(v.client.Sys().Mount("old", &api.MountInput{Type: "kv"}))
	v.keep("secret", "shop", arguments{"password": "outdated"})
	v.keep("secret", "shop", arguments{"password": "pa$$ ${env:X}", "port": 123456789012345, "tls": true, "more": arguments{"a": []any{"<", 1.5}}, "none": nil})
	v.keep("secret", "data/shop", arguments{"password": "under-data"})
	v.keep("teams/eu", "a b/c?", arguments{"the#key": "nested-mount"})
	v.keep("secret", "deleted", arguments{"password": "deleted-value"})
	v.keep("secret", "destroyed", arguments{"password": "destroyed-value"})
	w.must(v.client.KVv2("secret").Delete(t.Context(), "deleted"))
	w.must(v.client.KVv2("secret").Destroy(t.Context(), "destroyed", []int{1}))

	config := withValues("${vault:secret/shop#password}", "${vault:secret/data/shop#port}", "${vault:/secret/shop/#tls}", "${vault:secret/shop#more}",
		"${vault:secret/data/data/shop#password}", "${vault:teams/eu/a b/c?#the#key}")
	w.good(w.ask(config, "run", "-"))
	w.equal(w.get("out.jsonl"), `{"id":1,"a":"pa$$ ${env:X}","b":"123456789012345","c":"true","d":"{\"a\":[\"<\",1.5]}","e":"under-data","f":"nested-mount"}`+"\n")
	log, err := os.ReadFile(v.audit)
	w.must(err)
	reads := 0
	for line := range strings.Lines(string(log)) {
		if strings.Contains(line, `"type":"request"`) && strings.Contains(line, `"operation":"read"`) && strings.Contains(line, `"path":"secret/data/shop"`) {
			reads++
		}
	}
	w.equal(reads, 1)
	w.equal(string(w.good(w.ask(config, "preview", "-")).Result.Records), `[{"id":1,"a":"***","b":"***","c":"***","d":"***","e":"***","f":"***"}]`)

	fails := func(directive string, code fault.Code, words string, variables ...string) {
		t.Helper()
		other := &workspace{T: t, dir: w.dir, env: append(slices.Clip(w.env), variables...)}
		a := other.ask(withValues("${vault:"+directive+"}"), "run", "-")
		failure := w.refused(a, code)
		w.contains(failure.Message+" "+failure.Suggestion, words)
		w.equal(failure.ConfigPath, "/transforms/0/columns/a")
		for _, secret := range []string{vaultToken, "wrong-token", "pa$$", "-value", "hvs."} {
			if strings.Contains(a.text, secret) {
				t.Errorf("%s is in %s", secret, a.text)
			}
		}
	}
	fails("secret/shop#pasword", fault.VaultField, `Did you mean "password"?`)
	fails("secret/shop#none", fault.VaultField, "no value")
	fails("secret/shoe#password", fault.VaultNotFound, "no secret shoe")
	fails("secret#password", fault.VaultNotFound, "names no secret")
	fails("secret/deleted#password", fault.VaultNotFound, "deleted")
	fails("secret/destroyed#password", fault.VaultNotFound, "destroyed")
	fails("old/shop#password", fault.VaultNotFound, "version 2")
	fails("nowhere/shop#password", fault.VaultDenied, "no mount")
	fails("secret/../sys/health#version", fault.FieldInvalid, "..")
	fails("secret/shop", fault.FieldInvalid, "PATH#FIELD")
	fails("secret/shop#password", fault.VaultDenied, "not valid", "VAULT_TOKEN=wrong-token")
	fails("secret/shop#password", fault.VaultDenied, "line end", "VAULT_TOKEN=wrong-token\n")
	fails("secret/shop#password", fault.VaultDenied, "VAULT_TOKEN is not set", "VAULT_TOKEN=")
	fails("secret/shop#password", fault.VaultUnreachable, "certificate", "VAULT_CACERT=")
	fails("secret/shop#password", fault.ConfigUnresolved, "absent.pem", "VAULT_CACERT=absent.pem")
	fails("secret/shop#password", fault.VaultUnreachable, "refused", "VAULT_ADDR=http://me:wrong-token@"+w.unusedAddress())
	fails("secret/shop#password", fault.VaultUnreachable, "scheme", "VAULT_ADDR="+strings.Replace(v.client.Address(), "https", "http", 1))

	// A token needs no right but to read the one secret.
	w.must(v.client.Sys().PutPolicy("shop", `path "secret/data/shop" { capabilities = ["read"] }`))
	narrow, err := v.client.Auth().Token().Create(&api.TokenCreateRequest{Policies: []string{"shop"}, NoDefaultPolicy: true})
	w.must(err)
	w.env = append(w.env, "VAULT_TOKEN="+narrow.Auth.ClientToken)
	w.good(w.ask(withValues("${vault:secret/shop#password}"), "run", "-"))
	fails("secret/ready#password", fault.VaultDenied, "may not read secret/data/ready")

	// An agent gets to Vault only through a connection.
	v.keep("secret", "shop", arguments{"folder": w.dir})
	w.put("penstock.yaml", "connections: {drop: {type: file, root: '${vault:secret/shop#folder}'}}")
	agent, through := w.agent(), arguments{"config": pipeline("connection: drop, path: in.csv", "type: log")}
	w.refused(agent.call("preview", arguments{"config": pipeline("type: generator, rows: '${vault:secret/shop#port}'", "type: log")}), fault.TrustDirective)
	w.equal(string(w.good(agent.call("preview", through)).Result.Records), `[{"id":1}]`)

	w.must(v.client.Sys().Seal())
	fails("secret/shop#password", fault.VaultSealed, "sealed")
	w.contains(w.refused(agent.call("preview", through), fault.VaultSealed).Message, "drop", "sealed")
}

// Namespaces are not in Vault's free edition, so a stand-in hears the header. It also plays a proxy that repeats the request.
func TestVaultBehindAProxy(t *testing.T) {
	w := newWorkspace(t)
	namespaces := make(chan string, 10)
	proxy := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		namespaces <- request.Header.Get("X-Vault-Namespace")
		http.Error(reply, fmt.Sprint(request.Header), http.StatusBadGateway)
	}))
	defer proxy.Close()
	w.useVault(proxy.URL)
	w.env = append(w.env, "VAULT_NAMESPACE=shop/eu")
	config := withValues("${vault:secret/a#b}", "${vault:secret/c#d}")
	w.good(w.ask(config, "pipelines", "validate", "-"))
	w.equal(len(namespaces), 0)
	a := w.ask(config, "pipelines", "explain", "-")
	w.contains(w.refused(a, fault.VaultUnreachable).Message, "502")
	w.equal([]any{len(a.Result.Findings), len(namespaces), <-namespaces, strings.Contains(a.text, vaultToken)}, []any{2, 1, "shop/eu", false})
}

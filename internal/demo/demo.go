// Package demo fills a scratch workspace with made-up data, and with work for a person to look at.
package demo

import (
	"context"
	"crypto/rand"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/op"
)

//go:embed *.yaml
var files embed.FS

func text(name string) string {
	content, _ := files.ReadFile(name) // it is embedded
	return string(content)
}

// Demo is a workspace, and the tokens of an agent and two admins, since nobody approves a request of their own.
type Demo struct {
	Dir, AuthConfig                         string
	PersonToken, ColleagueToken, AgentToken string

	shop    shop
	stop    context.CancelFunc
	trading sync.WaitGroup
}

var (
	person    = access.Principal{Name: "you", Grant: access.Grant{Role: access.Admin}}
	colleague = access.Principal{Name: "colleague", Grant: access.Grant{Role: access.Admin}}
	agent     = access.Principal{Name: "agent", Grant: access.Grant{Role: access.Operator}}
)

// New makes the workspace. Close removes it.
func New() (*Demo, error) {
	dir, err := os.MkdirTemp("", "penstock-demo-*")
	if err != nil {
		return nil, err
	}
	d := &Demo{Dir: dir, AuthConfig: filepath.Join(dir, "auth.yaml"), shop: shop{path: filepath.Join(dir, "shop", "orders.jsonl")}}
	principals := []byte("principals:\n")
	admit := func(who access.Principal) string {
		token := rand.Text()
		principals = fmt.Appendf(principals, "  - {name: %s, role: %s, token_sha256: %q}\n", who.Name, who.Role, access.Digest(token))
		return token
	}
	d.PersonToken, d.ColleagueToken, d.AgentToken = admit(person), admit(colleague), admit(agent)
	write := func(name string, content []byte) error { return os.WriteFile(filepath.Join(dir, name), content, 0o600) }
	if err := errors.Join(os.Mkdir(filepath.Join(dir, "shop"), 0o700), os.Mkdir(filepath.Join(dir, "lake"), 0o700), write("auth.yaml", principals),
		write("penstock.yaml", []byte(text("penstock.yaml"))), write("shop/customers.csv", customerList()), d.shop.sell(1000)); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	trading, stop := context.WithCancel(context.Background())
	d.stop = stop
	d.trading.Go(func() { d.shop.trade(trading) })
	return d, nil
}

// Close comes after the server's.
func (d *Demo) Close() error {
	d.stop()
	d.trading.Wait()
	return os.RemoveAll(d.Dir)
}

type arguments struct {
	Config   string `json:"config,omitempty"`
	Pipeline string `json:"pipeline,omitempty"`
	Hash     string `json:"hash,omitempty"`
	Launch   bool   `json:"launch,omitempty"`
}

// Populate has the person deploy two pipelines and a template, and the agent ask for a change. The server must hold writes for approval.
func (d *Demo) Populate(ctx context.Context, registry *op.Registry, invoke op.Invoker) (err error) {
	call := func(caller op.Caller, name string, given arguments) (result arguments) {
		if err != nil {
			return result
		}
		parsed, _ := op.ParseArguments(op.Marshal(given)) // it is JSON
		envelope := invoke(ctx, registry.Find(name), caller, parsed)
		if err = json.Unmarshal(envelope.Result, &result); !envelope.OK {
			err = envelope.Error
		}
		return result
	}
	apply := func(caller op.Caller, name string) {
		call(caller, "apply", arguments{Config: text(name), Hash: call(caller, "deploy", arguments{Config: text(name)}).Hash})
	}
	atWorkspace := op.Caller{Principal: person, Door: access.Command, Trusted: true, Patience: time.Minute}
	apply(atWorkspace, "customers.yaml")
	call(atWorkspace, "run_pipeline", arguments{Pipeline: "customers"})
	apply(atWorkspace, "orders.yaml")
	call(atWorkspace, "register_template", arguments{Config: text("export.yaml"), Launch: true})
	apply(op.Caller{Principal: agent, Door: access.MCP, Remote: true}, "proposal.yaml")
	return err
}

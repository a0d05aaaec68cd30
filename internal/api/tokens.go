package api

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/store"
)

// These have no routes: an admin who could make a second admin's token could approve their own changes.

// Tokens lists those in the store.
func (s *Service) Tokens(ctx context.Context) ([]*access.Token, error) {
	_, records, err := s.runs(&op.Call{Caller: op.Caller{Trusted: true}})
	if err != nil {
		return nil, err
	}
	return records.Tokens(ctx)
}

type principalArgument struct {
	Name string `json:"name" required:"true" doc:"The principal's name."`
}

type createTokenArguments struct {
	principalArgument
	Role        access.Role `json:"role" default:"viewer" doc:"What it may do."`
	Tenant      string      `json:"tenant" doc:"Confine it to running registered templates, for this tenant."`
	Connections []string    `json:"connections" doc:"Limit it to these connections."`
	Expires     string      `json:"expires" default:"90d" doc:"How long it works, such as 90d or 12h, or never."`
}

type tokenView struct {
	*access.Token
	// State is valid, expired or revoked.
	State string `json:"state"`
	// Secret is the token itself, which only its making gives.
	Secret string `json:"token,omitempty"`
}

func viewOfToken(token *access.Token) *tokenView {
	view := &tokenView{Token: token, State: "valid"}
	if !token.RevokedAt.IsZero() {
		view.State = "revoked"
	} else if !token.Valid(time.Now()) {
		view.State = "expired"
	}
	return view
}

func (s *Service) createToken() *op.Operation {
	return op.New(op.About{
		Name: "create_token", Command: "tokens create", Title: "Make a token for an agent", CommandOnly: true, Writes: true,
		Scope:       access.WorkspaceAdmin,
		Description: "Prints a new token, once: the store keeps only its hash. The servers on that store take it within two seconds.",
		Positional:  []string{"name"}, Example: "penstock tokens create reporter --role operator --connections shop,warehouse --expires 30d",
	}, func(ctx context.Context, call *op.Call, in createTokenArguments) (*tokenView, error) {
		secret := "pst_" + strings.ToLower(rand.Text()+rand.Text())
		token := &access.Token{Digest: access.Digest(secret), CreatedAt: time.Now().UTC().Truncate(time.Millisecond),
			Principal: access.Principal{Name: in.Name, Grant: access.Grant{Role: in.Role, Tenant: in.Tenant, Connections: in.Connections}}}
		if err := s.checkToken(ctx, call, token, in.Expires); err != nil {
			return nil, err
		}
		err := s.changeToken(ctx, call, in.Name, func(tx *store.Tx, valid *access.Token) error {
			if valid != nil {
				return fault.New(fault.InvalidArgument, "%s has a valid token already", in.Name).Suggest("Revoke that first, or use another name.")
			}
			return tx.PutToken(token)
		})
		if err != nil {
			return nil, err
		}
		return &tokenView{token, "valid", secret}, nil
	})
}

// checkToken also sets its expiry.
func (s *Service) checkToken(ctx context.Context, call *op.Call, token *access.Token, expires string) error {
	others, err := s.Tokens(ctx)
	if err != nil {
		return err
	}
	invalid := token.Check()
	for _, other := range others {
		invalid = cmp.Or(invalid, token.CheckBeside(&other.Principal))
	}
	if invalid != nil {
		return fault.New(fault.InvalidArgument, "%s", invalid.Message).Suggest("%s", invalid.Suggestion)
	}
	// A script's unset variable must not lift the limit.
	if (call.Gave("tenant") && token.Tenant == "") || (call.Gave("connections") && len(token.Connections) == 0) {
		return fault.New(fault.InvalidArgument, "tenant or connections is empty").Suggest("Give it a value, or leave it out.")
	}
	for _, name := range token.Connections {
		if _, err := s.named(call, name); err != nil {
			return err
		}
	}
	if expires == "never" {
		return nil
	}
	life, err := lengthOfTime("expires", expires)
	token.ExpiresAt = token.CreatedAt.Add(life)
	return err
}

// changeToken gives change the principal's valid token, or nil.
func (s *Service) changeToken(ctx context.Context, call *op.Call, name string, change func(*store.Tx, *access.Token) error) error {
	_, records, err := s.runs(call)
	if err != nil {
		return err
	}
	return records.Change(ctx, func(tx *store.Tx) error {
		tokens, err := tx.Tokens()
		if err != nil {
			return err
		}
		return change(tx, cmp.Or(slices.DeleteFunc(tokens, func(t *access.Token) bool { return t.Name != name || !t.Valid(time.Now()) })...))
	})
}

func (s *Service) revokeToken() *op.Operation {
	return op.New(op.About{
		Name: "revoke_token", Command: "tokens revoke", Title: "Revoke a token", CommandOnly: true, Writes: true,
		Scope:       access.WorkspaceAdmin,
		Description: "The servers on the store refuse it within two seconds. Runs that it has started go on.",
		Positional:  []string{"name"}, Example: "penstock tokens revoke reporter",
	}, func(ctx context.Context, call *op.Call, in principalArgument) (view *tokenView, _ error) {
		err := s.changeToken(ctx, call, in.Name, func(tx *store.Tx, valid *access.Token) error {
			if valid == nil {
				return fault.New(fault.NotFound, "the store has no valid token of that name").Suggest("penstock tokens list shows them. One in an auth config goes when it is taken out of that file.")
			}
			valid.RevokedAt = tx.Now.Truncate(time.Millisecond)
			view = viewOfToken(valid)
			return tx.PutToken(valid)
		})
		if err != nil {
			return nil, err
		}
		return view, nil
	})
}

func (v *tokenView) Summary() any {
	return struct {
		Name  string `json:"name"`
		State string `json:"state"`
	}{v.Name, v.State}
}

// Show leaves nothing on stdout but a new token, so that it can be sent to a file.
func (v *tokenView) Show(screen *op.Screen) {
	if v.Secret == "" {
		screen.Line("The token of %s is %s.", v.Name, v.State)
		return
	}
	screen.Line("%s", v.Secret)
	(&op.Screen{Out: screen.Err}).Line("This is the token of %s (%s), and it is not shown again. Expires: %s", v.Name, v.Role, v.expiry())
}

func (v *tokenView) expiry() string {
	if v.ExpiresAt.IsZero() {
		return "never"
	}
	return clockText(v.ExpiresAt)
}

type tokenList struct {
	Tokens    []*tokenView `json:"tokens"`
	Truncated bool         `json:"truncated,omitempty"`
	Cursor    string       `json:"cursor,omitempty"`
}

func (s *Service) listTokens() *op.Operation {
	return op.New(op.About{
		Name: "list_tokens", Command: "tokens list", Title: "List tokens", CommandOnly: true,
		Scope:       access.WorkspaceAdmin,
		Description: "Lists whose tokens the store has, with their roles and expiry.", Example: "penstock tokens list",
	}, func(ctx context.Context, _ *op.Call, in cursorArgument) (*tokenList, error) {
		first, err := pageStart(in.Cursor, 0)
		if err != nil {
			return nil, err
		}
		tokens, err := s.Tokens(ctx)
		if err != nil {
			return nil, err
		}
		list := &tokenList{}
		for _, token := range tokens[min(int(first), len(tokens)):] {
			list.Tokens = append(list.Tokens, viewOfToken(token))
		}
		if list.Tokens, list.Truncated = op.Fit(list.Tokens, op.ResultBytes); list.Truncated {
			list.Cursor = strconv.Itoa(int(first) + max(len(list.Tokens), 1))
		}
		return list, nil
	})
}

func (l *tokenList) Summary() any {
	return struct {
		Tokens int `json:"tokens"`
	}{len(l.Tokens)}
}

func (l *tokenList) Show(screen *op.Screen) {
	if len(l.Tokens) == 0 {
		screen.Line("No tokens. Make one with: penstock tokens create NAME")
		return
	}
	rows := [][]string{{"NAME", "ROLE", "TENANT", "CONNECTIONS", "STATE", "CREATED", "EXPIRES"}}
	for _, t := range l.Tokens {
		rows = append(rows, []string{t.Name, string(t.Role), t.Tenant, strings.Join(t.Connections, ","), t.State, clockText(t.CreatedAt), t.expiry()})
	}
	screen.Table(rows)
	showMore(screen, l.Cursor)
}

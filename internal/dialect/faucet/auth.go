package faucet

import (
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/dialect"
)

// logIn translates a web connector's auth, inline or by ref, and its headers.
func (k *keys) logIn(native dialect.Block) {
	headers := dialect.NewBlock(k.where("headers"))
	headers.Entries = append(headers.Entries, entriesOf(k.mapping("headers"))...)
	if auth := k.provider(); auth != nil {
		native.Set("auth", auth.login(headers))
	}
	native.Set("headers", unlessEmpty(headers))
}

// provider is nil without auth.
func (k *keys) provider() *keys {
	if k.value("auth") == nil {
		return nil
	}
	auth := k.block("auth")
	if auth.value("ref") == nil {
		return auth
	}
	ref := auth.word("ref")
	if shared := k.providers.Get(textOf(ref)); shared != nil {
		return k.open(k.bind(shared, scope{}))
	}
	var names []string
	for _, entry := range entriesOf(k.providers) {
		names = append(names, entry.Key)
	}
	k.invalid(auth.where("ref"), "auth has no provider %s", fault.Quote(textOf(ref))).Suggest("%s", fault.Choose(textOf(ref), names))
	return nil
}

func (k *keys) login(headers dialect.Block) *setting.Value {
	kind := k.variant([]string{"none", "bearer", "basic", "api_key", "api_key_query", "custom", "static", "oauth2", "oauth2_refresh"}, "token_endpoint", "oauth1", "flow", "google_service_account")
	if k.value("config"); kind == "" || kind == "none" {
		return nil
	}
	config := k.block("config")
	if kind == "static" {
		if kind = "bearer"; hasAny(config.at, "header") {
			kind = "api_key"
		} else if hasAny(config.at, "username") {
			kind = "basic"
		}
	}
	copied := func(nativeKind string, names ...string) dialect.Block {
		config.need(names...)
		login := typed(k.at, nativeKind)
		for _, name := range names {
			login.Set(name, config.text(name))
		}
		return login
	}
	switch kind {
	case "bearer":
		return copied(kind, "token").Value
	case "basic":
		return copied(kind, "username", "password").Value
	case "api_key":
		return copied(kind, "header", "value").Value
	case "api_key_query":
		return copied("api_key", "param", "value").Value
	case "custom":
		config.need("headers")
		given := entriesOf(config.mapping("headers"))
		if len(given) == 0 {
			return nil
		}
		for _, header := range given[1:] {
			headers.Set(header.Key, header.Value)
		}
		// As a login, the first is known for a secret whatever its name.
		return typed(k.at, "api_key").SetText("header", dialect.Literal(given[0].Key)).Set("value", given[0].Value).Value
	}
	config.tuning("expiry_ratio")
	names := []string{"token_url", "client_id", "client_secret"}
	if kind == "oauth2_refresh" {
		names = append(names, "refresh_token")
		config.unusual([]string{"persist"}, func(_ string, v *setting.Value) {
			k.differs(v, "a refresh token that is replaced is kept in Penstock's store, and the one in this folder is not read").Suggest("Give the latest one as refresh_token.")
		})
	}
	return copied("oauth2", names...).Set("scopes", listOf(config.where("scopes"), config.texts("scopes"))).Value
}

// clientCertificate translates the block tls.
func (k *keys) clientCertificate(native dialect.Block) {
	tls := k.block("tls")
	tls.refuse("Give client_cert and client_key in PEM.", "client_identity_pkcs12", "pkcs12_password")
	tls.refuse(removeIt, "min_version=1.2")
	native.Set("client_cert", tls.text("client_cert")).Set("client_key", tls.text("client_key"))
}

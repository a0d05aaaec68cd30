package cli

import (
	"cmp"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/pflag"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/op"
)

// foreignFlags are Conduit's and faucet's, which help does not show.
type foreignFlags struct {
	history, processorsPath          string
	dbType, badger, sqlite, postgres string
}

// idleFlags have no counterpart, and are only warned of.
var idleFlags = strings.Fields(`config.path db.postgres.table db.sqlite.table api.enabled api.http.address api.grpc.address
	pipelines.exit-on-degraded pipelines.error-recovery.min-delay pipelines.error-recovery.max-delay pipelines.error-recovery.backoff-factor
	pipelines.error-recovery.max-retries pipelines.error-recovery.max-retries-window schema-registry.type schema-registry.confluent.connection-string`)

func (f *foreignFlags) add(to *pflag.FlagSet) {
	var flags pflag.FlagSet
	for name, value := range map[string]*string{"history": &f.history, "processors.path": &f.processorsPath, "db.type": &f.dbType,
		"db.badger.path": &f.badger, "db.sqlite.path": &f.sqlite, "db.postgres.connection-string": &f.postgres} {
		flags.StringVar(value, name, "", "")
	}
	for _, name := range idleFlags {
		if name == "api.enabled" || name == "pipelines.exit-on-degraded" {
			flags.Bool(name, false, "")
		} else {
			flags.String(name, "", "")
		}
	}
	flags.VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
	to.AddFlagSet(&flags)
}

// apply takes an absolute workspace. Stored says that --store was given, and not only its variable.
func (f *foreignFlags) apply(flags *pflag.FlagSet, workspace *op.Workspace, stored bool) error {
	idle := func(name string) {
		if flags.Changed(name) {
			slog.Warn("--" + name + " has no effect here")
		}
	}
	for _, name := range idleFlags {
		idle(name)
	}
	var store string
	kind := cmp.Or(f.dbType, "badger")
	switch kind {
	case "badger":
		store = sqliteAt(workspace.Dir, f.badger)
	case "sqlite":
		store = sqliteAt(workspace.Dir, f.sqlite)
	case "inmemory":
		store = "memory"
	case "postgres":
		if store = postgresURL(f.postgres); store == "" {
			return fault.New(fault.InvalidArgument, "--db.type postgres needs --db.postgres.connection-string").Suggest("Give a URL, or keywords with their values.")
		}
	default:
		return fault.New(fault.InvalidArgument, "--db.type cannot be %s", fault.Quote(kind)).Suggest("Use sqlite, postgres, inmemory or badger.")
	}
	for _, name := range []string{"db.badger.path", "db.sqlite.path", "db.postgres.connection-string"} {
		if !strings.HasPrefix(name, "db."+kind) {
			idle(name)
		}
	}
	if (store != "" && f.history != "") || (store+f.history != "" && stored) {
		return fault.New(fault.InvalidArgument, "--store, --history and --db.type each name the store").Suggest("Give one of them.")
	}
	workspace.Store = cmp.Or(store, f.history, workspace.Store)
	return nil
}

// sqliteAt keeps out of the way of Conduit's own files, whose path is a folder.
func sqliteAt(workspace, path string) string {
	if path == "" {
		return ""
	} else if !filepath.IsAbs(path) {
		path = filepath.Join(workspace, path)
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, "penstock.db")
	}
	return "sqlite:" + path
}

// postgresURL also takes libpq's keywords, which a URL may have in its query. It is "" for other text.
func postgresURL(text string) string {
	if strings.HasPrefix(text, "postgres://") || strings.HasPrefix(text, "postgresql://") {
		return text
	}
	pair, escape := regexp.MustCompile(`(\w+)\s*=\s*(?:'((?:\\.|[^'\\])*)'|((?:\\.|[^\s'\\])*))`), regexp.MustCompile(`\\(.)`)
	query := url.Values{}
	for _, match := range pair.FindAllStringSubmatch(text, -1) {
		query.Set(match[1], escape.ReplaceAllString(match[2]+match[3], "$1"))
	}
	if len(query) == 0 || strings.TrimSpace(pair.ReplaceAllString(text, "")) != "" {
		return ""
	}
	return "postgres:///?" + strings.ReplaceAll(query.Encode(), "+", "%20")
}

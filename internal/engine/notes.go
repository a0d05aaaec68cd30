package engine

import (
	"context"
	"strings"

	"github.com/penstock-io/penstock/connector"
)

// Notes returns the source's own part of a pipeline's notes.
func (r *Reader) Notes(all connector.Notes) connector.Notes { return r.NotesIn(r.Scope, all) }

// NotesIn is Notes for any Scope.
func (r *Reader) NotesIn(scope string, all connector.Notes) connector.Notes {
	if scope != "" {
		all = prefixed{all, scopePrefix + scope + "/"}
	}
	if r.ID == "" {
		return all
	}
	return prefixed{all, "source/" + r.ID + "/"}
}

const scopePrefix = "for/"

// ScopeOf returns that of a note, by its key.
func ScopeOf(key string) (scope string) {
	if rest, scoped := strings.CutPrefix(key, scopePrefix); scoped {
		scope, _, _ = strings.Cut(rest, "/")
	}
	return scope
}

type prefixed struct {
	notes  connector.Notes
	prefix string
}

func (p prefixed) Get(ctx context.Context, key string) (string, error) {
	return p.notes.Get(ctx, p.prefix+key)
}

func (p prefixed) Put(ctx context.Context, key, value string) error {
	return p.notes.Put(ctx, p.prefix+key, value)
}

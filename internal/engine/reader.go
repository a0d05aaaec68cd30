package engine

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/governance"
	"github.com/penstock-io/penstock/internal/trust"
	"github.com/penstock-io/penstock/record"
)

// Reader is a source in its place. The lanes that it feeds share it, and so share its reads.
type Reader struct {
	Source connector.Source
	// ID is "" unless the pipeline lists its sources.
	ID   string
	Site Site
	// Scope, if set, keeps its notes apart from those that it has for other destinations.
	Scope string
	// Veil is set for one that is reached through a connection.
	Veil *trust.Veil
	// Members holds the readers of the named streams whose one log this reads.
	Members []*Reader
	// Labels holds the policy's that its columns can have.
	Labels governance.Labels

	mu sync.Mutex
	// only is what the source calls its one stream, once that is known.
	only string
}

// explained is an error that has been placed and veiled already.
type explained struct{ error }

func (e explained) Unwrap() error { return e.error }

// Error is the way out for all that the source says: it codes the error, veils it and places it.
func (r *Reader) Error(err error) *fault.Error {
	if _, done := errors.AsType[explained](err); done {
		return new(*fault.From(err, fault.SourceFailed))
	}
	return r.Site.Place(r.Veil.Hide(fault.From(err, fault.SourceFailed)))
}

// Read is how the source is read.
func (r *Reader) Read() connector.ReadMode { return connector.ReadModeOf(r.Source) }

// KeepsLog reports whether the source keeps changes for the pipeline's sake.
func (r *Reader) KeepsLog() bool {
	_, lodges := r.Source.(connector.Lodger)
	return lodges && r.OneLog()
}

// OneLog reports whether the changes of all the source's streams are in one log, which one read follows.
func (r *Reader) OneLog() bool {
	_, rereadable := r.Source.(connector.Rereadable)
	return r.Read() == connector.CDC && !rereadable
}

// onlyStream returns the source's own name for the one stream that its settings pick. They may spell it otherwise.
func (r *Reader) onlyStream(ctx context.Context) (string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.only != "" {
		return r.only, nil
	}
	objects, err := r.Objects(ctx, true)
	if err == nil && len(objects) == 1 {
		r.only = objects[0].Name
		return r.only, nil
	}
	// What is wrong with a stream comes again when it is read, and is no obstacle to the others of its log.
	if err != nil && (ctx.Err() != nil || fault.From(err, fault.Internal).Code.Transient()) {
		return "", err
	}
	return r.Source.Streams()[0], nil
}

// nameMembers spares most members a question of their own.
func (r *Reader) nameMembers(ctx context.Context) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.Members) < 2 || r.only != "" {
		return
	}
	objects, _ := r.Objects(ctx, true) // each member that is left asks for itself
	for _, member := range r.Members {
		member.mu.Lock()
		if written := member.Source.Streams()[0]; slices.ContainsFunc(objects, func(o record.Object) bool { return o.Name == written }) {
			member.only, r.only = written, written
		}
		member.mu.Unlock()
	}
}

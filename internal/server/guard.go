package server

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/op"
)

// guard stands before every route that needs a token. Nothing behind it sees a request that it refuses.
type guard struct {
	*Listener
	Site
	next     *http.ServeMux
	lockouts lockouts
	rates    rates
	repeats  repeats
	sessions sessions
}

func newGuard(l *Listener, site Site, next *http.ServeMux) *guard {
	return &guard{Listener: l, Site: site, next: next, rates: rates{perMinute: l.options.RateLimit}}
}

type callerKey struct{}

// callerOf is for a request that has passed the guard. Its configs are untrusted, and by default it does not wait for a run.
func callerOf(ctx context.Context) op.Caller { return ctx.Value(callerKey{}).(op.Caller) }

func (g *guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	address, now := g.clientOf(r), time.Now()
	caller := op.Caller{Door: doorOf(r), Address: address.String(), Remote: true}
	refusal, wait := g.admit(r, address, now, &caller)
	if refusal == nil {
		g.next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, caller)))
		return
	}
	outcome := map[fault.Code]string{fault.TrustToken: "unauthorized", fault.TrustOrigin: "forbidden", fault.TrustLockedOut: "locked_out", fault.TrustRate: "rate_limited"}[refusal.Code]
	// The route stands for the path, in which a client may have put its token.
	_, pattern := g.next.Handler(r)
	slog.Warn("refused a request", "method", fault.Cut(r.Method, 20), "path", pattern[strings.IndexByte(pattern, ' ')+1:], "remote_addr", r.RemoteAddr, "client", caller.Address, "outcome", outcome)
	entry := caller.Entry(access.Request, access.Denied)
	entry.Code = refusal.Code
	if g.Service.Count(entry); (refusal.Code == fault.TrustToken && !inSession(r)) || g.repeats.first(cmp.Or(caller.Name, networkOf(address).String()), refusal.Code, now) {
		op.Record(g.Service, entry)
	}
	if refusal.Code == fault.TrustToken {
		w.Header().Set("WWW-Authenticate", "Bearer")
	} else if wait > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(wait.Seconds()))))
	}
	// net/http reads on to the end of the body, for as long as a stranger cares to take.
	_ = http.NewResponseController(w).SetReadDeadline(now.Add(headerTime)) // every protocol here has deadlines
	refuse(w, r, refusal)
}

// admit fills in the caller's principal.
func (g *guard) admit(r *http.Request, address netip.Addr, now time.Time, caller *op.Caller) (refusal *fault.Error, wait time.Duration) {
	// It comes first, or any page could lock its reader's address out.
	if refusal := g.checkOrigin(r); refusal != nil {
		return refusal, 0
	}
	var known bool
	// A session cannot be guessed, and a page whose own has ended must not lock its reader out.
	if inSession(r) {
		caller.Principal, known = g.Identify(g.sessions.tokenOf(r, now))
	} else {
		wait = g.lockouts.attempt(address, now, func() bool {
			caller.Principal, known = g.Identify(bearerOf(r))
			return known
		})
	}
	if wait > 0 {
		return fault.New(fault.TrustLockedOut, "this address is locked out after %d requests without a valid token", mostFailures), wait
	} else if !known {
		return fault.New(fault.TrustToken, "the request has no token that this server knows"), 0
	}
	if wait = g.rates.wait(caller.Name, now); wait > 0 {
		return fault.New(fault.TrustRate, "%s has made more than %d requests a minute", caller.Name, g.rates.perMinute), wait
	}
	return nil, 0
}

func bearerOf(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

func inSession(r *http.Request) bool {
	return doorOf(r) == access.Console && bearerOf(r) == "" && r.Header.Get(proofHeader) != ""
}

func doorOf(r *http.Request) access.Door {
	switch {
	case r.URL.Path == mcpPath:
		return access.MCP
	case strings.HasPrefix(r.URL.Path, grpcService):
		return access.GRPC
	case r.URL.Path == sessionPath || r.Header.Get(proofHeader) != "":
		return access.Console
	}
	return access.REST
}

package server

import (
	"crypto/rand"
	"crypto/subtle"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/op"
)

// A console's session has two halves. The cookie is out of any script's reach. The proof is in the page's own storage and sent as a
// header, so another site cannot make a request with it, and a server on another port of this host, which gets the cookie, cannot use that.
const (
	proofHeader = "Penstock-Session"
	sessionPath = "/session"
	sessionTime = 12 * time.Hour
	// mostSessions is for each principal, so that none can sign another out.
	mostSessions = 20
)

type session struct {
	id, proof, principal string
	// token is identified anew for each request, so a session ends with it.
	token   string
	expires time.Time
}

type sessions struct {
	mu sync.Mutex
	// all is oldest first.
	all []session
}

func (s *sessions) begin(principal, token string, now time.Time) session {
	s.mu.Lock()
	defer s.mu.Unlock()
	own := 0
	for i, other := range slices.Backward(s.all) {
		if other.principal == principal {
			own++
		}
		if now.After(other.expires) || (other.principal == principal && own >= mostSessions) {
			s.all = slices.Delete(s.all, i, i+1)
		}
	}
	s.all = append(s.all, session{rand.Text(), rand.Text(), principal, token, now.Add(sessionTime)})
	return s.all[len(s.all)-1]
}

func (s session) isOf(r *http.Request) bool {
	same := func(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }
	return same(s.proof, r.Header.Get(proofHeader)) && slices.ContainsFunc(r.CookiesNamed(cookieName(r)), func(c *http.Cookie) bool { return same(s.id, c.Value) })
}

// tokenOf is "" for a request without a live session.
func (s *sessions) tokenOf(r *http.Request, now time.Time) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.all, func(own session) bool { return own.isOf(r) && now.Before(own.expires) }); i >= 0 {
		return s.all[i].token
	}
	return ""
}

func (s *sessions) end(r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all = slices.DeleteFunc(s.all, func(own session) bool { return own.isOf(r) })
}

// cookieName has the port, since servers on one host share their cookies.
func cookieName(r *http.Request) string {
	return strings.TrimSuffix("penstock_session_"+(&url.URL{Host: r.Host}).Port(), "_")
}

func setCookie(w http.ResponseWriter, r *http.Request, id string, life time.Duration) {
	http.SetCookie(w, &http.Cookie{Name: cookieName(r), Value: id, Path: "/", MaxAge: int(life.Seconds()), HttpOnly: true, SameSite: http.SameSiteStrictMode,
		Secure: r.TLS != nil || strings.HasPrefix(r.Header.Get("Origin"), "https:")})
}

// signedIn tells the console who it is, and the route of each operation that it may call.
type signedIn struct {
	access.Principal
	Version string            `json:"version"`
	Routes  map[string]string `json:"routes"`
	Proof   string            `json:"proof,omitempty"`
}

func (g *guard) addSessions(registry *op.Registry) {
	tell := func(w http.ResponseWriter, caller op.Caller, proof string) {
		who := signedIn{caller.Principal, g.Version, map[string]string{}, proof}
		for _, o := range registry.Operations {
			if o.Route != "" && o.OfferedTo(caller) {
				who.Routes[o.Name] = o.Route
			}
		}
		answer(w, op.Success(struct{}{}, who))
	}
	g.next.HandleFunc("GET "+sessionPath, func(w http.ResponseWriter, r *http.Request) { tell(w, callerOf(r.Context()), "") })
	g.next.HandleFunc("POST "+sessionPath, func(w http.ResponseWriter, r *http.Request) {
		caller, token := callerOf(r.Context()), bearerOf(r)
		if token == "" {
			answer(w, op.Failure(fault.New(fault.TrustToken, "a session cannot be renewed without its token")))
			return
		}
		op.Record(g.Service, caller.Entry("sign_in", access.OK))
		begun := g.sessions.begin(caller.Name, token, time.Now())
		setCookie(w, r, begun.id, sessionTime)
		tell(w, caller, begun.proof)
	})
	g.next.HandleFunc("DELETE "+sessionPath, func(w http.ResponseWriter, r *http.Request) {
		g.sessions.end(r)
		setCookie(w, r, "", -time.Second)
		tell(w, callerOf(r.Context()), "")
	})
}

package trust

import (
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync/atomic"
	"testing"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
)

func allowing(t *testing.T, policy Policy, hosts ...string) *Policy {
	t.Helper()
	for _, host := range hosts {
		rule, valid := ParseHostRule(host)
		if !valid {
			t.Fatalf("%s is refused as a rule", host)
		}
		policy.Allow.Hosts = append(policy.Allow.Hosts, rule)
	}
	return &policy
}

func codeOf(refusal *fault.Error) fault.Code {
	if refusal == nil {
		return ""
	}
	return refusal.Code
}

// Nothing is dialed here: only the decision is asked for.
func TestWhichAddressesACallerMayReach(t *testing.T) {
	local, remote := &Policy{}, &Policy{Remote: true}
	opened := allowing(t, Policy{Remote: true}, "DB.example.", "10.1.0.0/16", "127.0.0.1:5432", "169.254.0.0/16")
	for _, c := range []struct {
		policy         *Policy
		host, ip, port string
		unverified     bool
		want           fault.Code
	}{
		{&Policy{Trusted: true}, "a", "169.254.169.254", "80", true, ""},
		{local, "a", "169.254.169.254", "80", false, fault.TrustHost},
		{local, "a", "::ffff:169.254.169.254", "80", false, fault.TrustHost},
		{local, "a", "64:ff9b::a9fe:a9fe", "80", false, fault.TrustHost},
		{local, "a", "fe80::1%eth0", "80", false, fault.TrustHost},
		{local, "a", "fd00:ec2::254", "80", false, fault.TrustHost},
		{local, "a", "224.0.0.1", "80", false, fault.TrustHost},
		{local, "a", "127.0.0.1", "80", true, ""},
		{local, "localhost", "", "80", true, ""},
		{local, "localhost", "10.0.0.1", "80", true, fault.TrustTLS},
		{local, "a", "10.0.0.1", "80", false, ""},
		{local, "a", "", "80", true, fault.TrustTLS},
		{remote, "LocalHost.", "", "80", false, fault.TrustHost},
		{remote, "a", "::1", "80", false, fault.TrustHost},
		{remote, "a", "0.0.0.0", "80", false, fault.TrustHost},
		{remote, "a", "192.168.1.1", "80", false, fault.TrustHost},
		{remote, "a", "::ffff:10.0.0.1", "80", false, fault.TrustHost},
		{remote, "a", "fc00::1", "80", false, fault.TrustHost},
		{remote, "a", "", "80", false, ""},
		{remote, "a", "93.184.216.34", "443", false, ""},
		{opened, "db.example", "10.9.9.9", "1", true, ""},
		{opened, "db.example", "169.254.169.254", "1", true, fault.TrustHost},
		{opened, "a", "10.1.2.3", "1", true, ""},
		{opened, "a", "10.2.2.3", "1", false, fault.TrustHost},
		{opened, "a", "127.0.0.1", "5432", true, ""},
		{opened, "a", "127.0.0.1", "5433", true, fault.TrustHost},
	} {
		ip, _ := netip.ParseAddr(c.ip)
		if got := codeOf(c.policy.Peer(connector.Peer{Host: c.host, IP: ip, Port: c.port, Unverified: c.unverified})); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestAHostRuleIsNoURLOrGlob(t *testing.T) {
	for _, text := range []string{"", "*.example.org", "https://example.org", "example.org:http", "me@example.org"} {
		if _, valid := ParseHostRule(text); valid {
			t.Errorf("%q is taken as a rule", text)
		}
	}
}

func TestEachRedirectIsJudged(t *testing.T) {
	var reached atomic.Int32
	hidden := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Add(1) }))
	defer hidden.Close()
	front := httptest.NewServer(http.RedirectHandler(hidden.URL, http.StatusFound))
	defer front.Close()
	get := func(hosts ...string) error {
		transport := (&connector.Env{Screen: allowing(t, Policy{Remote: true}, hosts...)}).HTTPTransport()
		defer transport.CloseIdleConnections()
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, front.URL, nil)
		reply, err := (&http.Client{Transport: transport}).Do(request)
		if err != nil {
			return err
		}
		return reply.Body.Close()
	}
	if refusal, _ := errors.AsType[*fault.Error](get(front.Listener.Addr().String())); codeOf(refusal) != fault.TrustHost || reached.Load() != 0 {
		t.Errorf("got %v, and %d requests arrived", refusal, reached.Load())
	}
	if err := get(front.Listener.Addr().String(), hidden.Listener.Addr().String()); err != nil || reached.Load() != 1 {
		t.Errorf("got %v, and %d requests arrived", err, reached.Load())
	}
}

// onceResolved has no objection to a name, so only the check of the dialed address can refuse.
type onceResolved struct{ *Policy }

func (s onceResolved) Peer(peer connector.Peer) *fault.Error {
	if !peer.IP.IsValid() {
		return nil
	}
	return s.Policy.Peer(peer)
}

func TestTheAddressIsJudgedAfterDNS(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	_, port, _ := net.SplitHostPort(server.Listener.Addr().String())
	env := &connector.Env{Screen: onceResolved{&Policy{Remote: true}}}
	_, err := env.Dial(t.Context(), "tcp", "localhost:"+port)
	if refusal, _ := errors.AsType[*fault.Error](err); codeOf(refusal) != fault.TrustHost {
		t.Errorf("got %v", err)
	}
}

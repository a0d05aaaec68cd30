package rest

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
)

const mostRedirects = 10

// attempt makes the call once, with credentials that are good now, and follows redirects.
func (e *endpoint) attempt(ctx context.Context, c *call, refusedToken string) (r *reply, token string, err error) {
	credential := e.login
	if e.grant != nil {
		if token, err = e.grant.token(ctx, refusedToken, e.timeout); err != nil {
			return nil, "", err
		}
		credential = login{header: "Authorization", value: "Bearer " + token}
	}
	ctx, cancel := context.WithTimeout(ctx, e.timeout)
	defer cancel()
	hop, foreign := *c, false
	for range mostRedirects + 1 {
		// Another server must not send a request back here with our credentials.
		foreign = foreign || originOf(hop.address) != originOf(e.base)
		if r, err = e.send(ctx, &hop, credential, foreign); err != nil {
			return nil, token, err
		}
		location := r.headers.Get("Location")
		if r.status/100 != 3 || location == "" {
			return r, token, nil
		}
		if r.status != http.StatusTemporaryRedirect && r.status != http.StatusPermanentRedirect && hop.method != http.MethodGet {
			if r.status != http.StatusSeeOther || e.side == sinkSide {
				return nil, token, e.answered(e.side.failed, c, r).At("url").Suggest("Following this redirect would drop the request's body. Give the address that it leads to.")
			}
			hop.method, hop.body = http.MethodGet, nil
		}
		if hop.address, err = e.follow(c, r, location); err != nil {
			return nil, token, err
		}
	}
	return nil, token, fault.New(e.side.failed, "%s: more than %d redirects", c.label, mostRedirects).At("url")
}

// follow resolves an address that a reply gives.
func (e *endpoint) follow(c *call, r *reply, link string) (*url.URL, error) {
	next, err := r.address.Parse(strings.TrimSpace(link))
	if err != nil || !isWeb(next) {
		return nil, fault.New(e.side.failed, "%s leads to something that is no http or https URL", c.label)
	} else if next.Scheme == "http" && r.address.Scheme == "https" {
		return nil, fault.New(fault.TrustTLS, "%s leads from https to http", c.label).
			Suggest("The server, or a proxy before it, builds its links wrongly. Page by cursor, page or offset instead.")
	}
	next.User, next.Fragment, next.RawQuery = nil, "", sendable(next.RawQuery)
	return next, nil
}

func (e *endpoint) send(ctx context.Context, c *call, credential login, foreign bool) (*reply, error) {
	request, err := http.NewRequestWithContext(ctx, c.method, c.address.String(), bytes.NewReader(c.body))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"User-Agent": {"penstock"}, "Accept": {"application/json"}}
	transport := e.transport
	if foreign {
		if c.body != nil {
			return nil, fault.New(fault.TrustHost, "%s leads to another origin, which is not sent the request's body", c.label).At("url").Suggest("Give that address as url.")
		}
		e.unsign(request.URL, credential)
		transport = transportTo(request.URL, e.env.Elsewhere(), verifying(e.roots))
		defer transport.CloseIdleConnections()
	} else {
		if c.body != nil {
			request.Header.Set("Content-Type", "application/json")
		}
		maps.Copy(request.Header, e.headers)
		maps.Copy(request.Header, c.headers)
		request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
		e.sign(request, credential)
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }() // it was only read
	r := &reply{status: response.StatusCode, headers: response.Header, address: c.address, foreign: foreign}
	limit := c.limit
	if !r.ok() {
		limit = explanationBytes
	} else if r.cut = response.ContentLength > limit; r.cut {
		return r, nil
	}
	r.body, err = io.ReadAll(io.LimitReader(response.Body, limit+1))
	r.cut = int64(len(r.body)) > limit
	return r, err
}

// sign also puts back the keys of url that a link has left out.
func (e *endpoint) sign(request *http.Request, credential login) {
	present := parametersOf(request.URL)
	for _, own := range parametersOf(e.base) {
		if setting.NamesSecret(own.name) && !slices.ContainsFunc(present, func(p parameter) bool { return p.name == own.name }) {
			addQuery(request.URL, own.spelt)
		}
	}
	credential.sign(request)
}

// unsign takes out the keys that a link has carried over.
func (e *endpoint) unsign(address *url.URL, credential login) {
	secrets := []string{strings.TrimPrefix(credential.value, "Bearer ")}
	for _, own := range parametersOf(e.base) {
		if setting.NamesSecret(own.name) {
			secrets = append(secrets, own.value)
		}
	}
	dropParameters(address, func(p parameter) bool { return p.value != "" && slices.Contains(secrets, p.value) })
}

// A processor has no network, and is half the size without this.

//go:build !wasip1

package connector

import (
	"net/http"
	"time"
)

// HTTPTransport dials through the Env, so the target of each redirect is screened too.
// It uses the process's proxy only for a config with OwnCredentials, since a proxy dials unseen.
func (e *Env) HTTPTransport() *http.Transport {
	transport := &http.Transport{DialContext: e.Dial, ForceAttemptHTTP2: true, TLSHandshakeTimeout: 10 * time.Second, IdleConnTimeout: 90 * time.Second}
	if e.Permit(OwnCredentials) == nil {
		transport.Proxy = http.ProxyFromEnvironment
	}
	return transport
}

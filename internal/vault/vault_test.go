package vault

import (
	"strings"
	"testing"

	"github.com/penstock-io/penstock/fault"
)

// connect dials nothing, so no default address is tried even if this fails. Package test has the reads, against a real server.
func TestUnusableAddresses(t *testing.T) {
	t.Setenv("VAULT_AGENT_ADDR", "")
	for address, words := range map[string]string{"": "VAULT_ADDR is not set", "http://me:hunter2@127.0.0.1:port": "not a URL"} {
		t.Setenv("VAULT_ADDR", address)
		if _, err := connect(); err == nil || err.Code != fault.ConfigUnresolved || !strings.Contains(err.Message, words) || strings.Contains(err.Message, "hunter2") {
			t.Errorf("%q: %v", address, err)
		}
	}
}

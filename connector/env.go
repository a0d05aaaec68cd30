package connector

import (
	"context"
	"io"
	"net"
	"path/filepath"
	"time"

	"github.com/penstock-io/penstock/fault"
)

// Env is a connector's way to the world outside, so that one place decides what a config may reach.
type Env struct {
	// Workspace is where relative paths start.
	Workspace string
	// Trusted is false for a config that may use neither local files nor the process's own credentials.
	Trusted bool
	// Stdin and Stdout are nil unless a command lends them to the run.
	Stdin  io.Reader
	Stdout io.Writer
	// Log takes the text that the operator reads.
	Log io.Writer
}

// Path returns the absolute form of a path from the settings, if the config may use it.
func (e *Env) Path(path string) (string, error) {
	if !e.Trusted {
		return "", RefusePath()
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path), nil
	}
	return filepath.Join(e.Workspace, path), nil
}

// RefusePath is the error for a local path in an untrusted config.
func RefusePath() *fault.Error {
	return fault.New(fault.TrustPath, "a read-only server does not open local paths").
		Suggest("Ask the operator to start it with --allow-mutations. validate still checks the text.")
}

// Dial connects to an address from the settings, if the config may reach it.
func (e *Env) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	if network == "unix" && !e.Trusted {
		return nil, RefusePath()
	}
	dialer := net.Dialer{Timeout: 15 * time.Second}
	return dialer.DialContext(ctx, network, address)
}

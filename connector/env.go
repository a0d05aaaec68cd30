package connector

import (
	"context"
	"io"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// Env is a connector's only way to files and the network, so that one Screen decides what a config may reach.
// Each connector has its own.
type Env struct {
	// Workspace is where relative paths start.
	Workspace string
	// Screen is nil if nothing is refused.
	Screen Screen
	// Beyond, if set, judges in the Screen's place the servers that the settings do not name.
	Beyond Screen
	// Offered is a connection's streams, for a connector whose system cannot list its own. The Screen still decides.
	Offered []string
	// Stdin and Stdout are nil unless a command lends them to the run.
	Stdin  io.Reader
	Stdout io.Writer
	// Log takes the text that the operator reads.
	Log io.Writer
	// Conceal, if set, keeps a secret that the connector has learnt out of every output.
	Conceal func(secret string)
	// Credentials, if set, keeps such secrets sealed, for all pipelines. A key must be one that only their owner can make.
	Credentials Notes
	// Shared, if set, is the same for all the connectors of one pipeline, those of each parent row too.
	Shared *sync.Map
}

// Elsewhere returns the Env for a server that another has named, as in a redirect.
func (e *Env) Elsewhere() *Env {
	if e.Beyond == nil {
		return e
	}
	return &Env{Screen: e.Beyond}
}

// Hide calls Conceal, if there is one.
func (e *Env) Hide(secrets ...string) {
	for i := 0; e.Conceal != nil && i < len(secrets); i++ {
		e.Conceal(secrets[i])
	}
}

// Screen makes the decisions that an Env enforces. Each method returns nil or the refusal.
type Screen interface {
	// Path judges an absolute path without links. Unless root is "", no use of the path may leave that folder.
	Path(path string) (root string, refusal *fault.Error)
	Peer(peer Peer) *fault.Error
	Privilege(privilege Privilege) *fault.Error
	Object(object record.Object) *fault.Error
	// Cursor judges a column whose values would order or choose an object's rows.
	Cursor(object record.Object, column string) *fault.Error
	// Masked returns a column's values as the config may see them.
	Masked(object record.Object, column string, values *record.Column) record.Column
}

// Peer is a server that a connector wants to reach.
type Peer struct {
	Host, Port string
	// IP is invalid while the host has not been looked up.
	IP netip.Addr
	// Unverified says that no certificate will prove who the server is.
	Unverified bool
}

// Privilege is something that only some configs may use.
type Privilege uint8

// The privileges.
const (
	// OwnCredentials is whatever logs the process in without the config saying how: variables, files in its home, Unix sockets.
	OwnCredentials Privilege = iota
	// AnyQuery is SQL that may call any function and run for any time.
	AnyQuery
	// Subprocess is starting a program.
	Subprocess
)

// Permit returns nil if the config has the privilege, or else the refusal.
func (e *Env) Permit(privilege Privilege) *fault.Error {
	if e.Screen == nil {
		return nil
	}
	return e.Screen.Privilege(privilege)
}

// Admit returns nil if the config may know of the table or file, or else the refusal. A connector asks before it
// reads or writes one, and leaves the others out of every glob, list and suggestion.
func (e *Env) Admit(object record.Object) *fault.Error {
	if e.Screen == nil {
		return nil
	}
	return e.Screen.Object(object)
}

// AdmitCursor returns nil if the column's values may order or choose the object's rows, or else the refusal.
func (e *Env) AdmitCursor(object record.Object, column string) *fault.Error {
	if e.Screen == nil {
		return nil
	}
	return e.Screen.Cursor(object, column)
}

// Masked returns a column's values as the config may see them, for a source that keeps something made of them.
// It emits them as they are: the engine masks what is read.
func (e *Env) Masked(object record.Object, column string, values *record.Column) record.Column {
	if e.Screen == nil {
		return *values
	}
	return e.Screen.Masked(object, column, values)
}

// Masks reports whether the Screen masks any column, so that a source can hold back what it adds to the rows.
func (e *Env) Masks() bool {
	screen, able := e.Screen.(interface{ Masks() bool })
	return able && screen.Masks()
}

// CheckPeer refuses what Dial surely would, without I/O, so that a constructor can report it.
func (e *Env) CheckPeer(peer Peer) *fault.Error {
	if e.Screen == nil {
		return nil
	}
	if !peer.IP.IsValid() {
		peer.IP, _ = netip.ParseAddr(peer.Host) // stays invalid for a name
	}
	return e.Screen.Peer(peer)
}

// Dial connects to a server whose certificate the caller will verify. Each address that the host resolves to is screened.
func (e *Env) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return e.dial(ctx, network, address, false)
}

// DialUnverified is Dial for a connection without TLS, or with any certificate accepted.
func (e *Env) DialUnverified(ctx context.Context, network, address string) (net.Conn, error) {
	return e.dial(ctx, network, address, true)
}

func (e *Env) dial(ctx context.Context, network, address string, unverified bool) (net.Conn, error) {
	dialer := net.Dialer{Timeout: 15 * time.Second}
	if network == "unix" {
		if refusal := e.Permit(OwnCredentials); refusal != nil {
			return nil, refusal
		}
		return dialer.DialContext(ctx, network, address)
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	if refusal := e.CheckPeer(Peer{Host: host, Port: port, Unverified: unverified}); refusal != nil {
		return nil, refusal
	}
	// This sees the very address that is connected to, so a name cannot resolve one way for the check and another for the dial.
	dialer.Control = func(_, resolved string, _ syscall.RawConn) error {
		target, err := netip.ParseAddrPort(resolved)
		if err != nil {
			return err
		}
		if refusal := e.CheckPeer(Peer{Host: host, Port: port, IP: target.Addr(), Unverified: unverified}); refusal != nil {
			return refusal
		}
		return nil
	}
	return dialer.DialContext(ctx, network, address)
}

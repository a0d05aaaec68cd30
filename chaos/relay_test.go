//go:build linux

package chaos

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// relay stands between Penstock and one server.
type relay struct {
	address string
	mu      sync.Mutex
	open    map[*link]bool
}

type link struct {
	client, server net.Conn
	muted          atomic.Bool
}

// Write passes on the server's bytes.
func (l *link) Write(data []byte) (int, error) {
	if l.muted.Load() {
		return len(data), nil
	}
	return l.client.Write(data)
}

func (l *link) close() { _, _ = l.client.Close(), l.server.Close() } // either may be closed already

func newRelay(t *testing.T, server string) *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	context.AfterFunc(t.Context(), func() { _ = listener.Close() }) // which ends the loop
	r := &relay{address: listener.Addr().String(), open: map[*link]bool{}}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go r.pass(client, server)
		}
	}()
	return r
}

func (r *relay) pass(client net.Conn, address string) {
	server, err := net.Dial("tcp", address)
	if err != nil {
		_ = client.Close() // that tells it
		return
	}
	l := &link{client: client, server: server}
	r.mu.Lock()
	r.open[l] = true
	r.mu.Unlock()
	go func() {
		_, _ = io.Copy(server, client) // any end is the end
		l.close()
	}()
	_, _ = io.Copy(l, server)
	l.close()
	r.mu.Lock()
	delete(r.open, l)
	r.mu.Unlock()
}

// cut loses the replies on the open connections for a while, so that a commit can go unanswered, then breaks them. It returns their number.
func (r *relay) cut(silence time.Duration) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	for l := range r.open {
		l.muted.Store(true)
	}
	time.Sleep(silence)
	for l := range r.open {
		l.close()
	}
	return len(r.open)
}

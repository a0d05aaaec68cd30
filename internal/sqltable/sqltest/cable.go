package sqltest

import (
	"net"
	"net/url"
	"sync"
	"testing"

	"github.com/penstock-io/penstock/connector/connectortest"
)

// cable carries connections to the test's server, and can be cut at a request or at its reply.
type cable struct {
	ends func(reply []byte) bool
	mu   sync.Mutex
	// step is where to cut: twice the number of requests that are still to be answered, plus one to lose the next one's reply.
	step          int
	armed, struck bool
}

// Cable returns a URL by which a server is reached over a new cable. Ends reports whether these bytes end a reply.
func Cable(t testing.TB, direct string, ends func(reply []byte) bool) (string, connectortest.Sabotage) {
	address, err := url.Parse(direct)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	c, server := &cable{ends: ends}, address.Host
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", server)
			if err != nil {
				_ = near.Close()
				continue
			}
			go c.carry(near, far, false)
			go c.carry(far, near, true)
		}
	}()
	address.Host = listener.Addr().String()
	return address.String(), c.sabotage
}

func (c *cable) carry(from, to net.Conn, replies bool) {
	defer func() { _, _ = from.Close(), to.Close() }()
	for buffer := make([]byte, 1<<16); ; {
		n, err := from.Read(buffer)
		if err != nil || c.cuts(buffer[:n], replies) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

func (c *cable) cuts(data []byte, reply bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	ready := reply && c.ends(data)
	if c.armed && ((!reply && c.step == 0) || (ready && c.step == 1)) {
		c.armed, c.struck = false, true
		return true
	}
	if ready {
		c.step -= 2
	}
	return false
}

func (c *cable) sabotage(step int) func() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.step, c.armed, c.struck = step, true, false
	return func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.armed = false
		return c.struck
	}
}

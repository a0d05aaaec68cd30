package postgres

import (
	"bytes"
	"net"
	"net/url"
	"strconv"
	"sync"
	"testing"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable/sqltest"
)

// cable carries connections to the test's server, and can be cut at a request or at its reply.
type cable struct {
	mu sync.Mutex
	// step is where to cut: twice the number of requests that are still to be answered, plus one to lose the next one's reply.
	step          int
	armed, struck bool
}

// through returns the database as it is reached over a new cable.
func (d database) through() database {
	address, err := url.Parse(d.url)
	if err != nil {
		d.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		d.Fatal(err)
	}
	c, server := &cable{}, address.Host
	d.Cleanup(func() { _ = listener.Close() })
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
	reached := d.at(address.String())
	reached.Sabotage = c.sabotage
	return reached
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
	ready := reply && bytes.HasSuffix(data[:len(data)-1], []byte("Z\x00\x00\x00\x05"))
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

func TestAFullAppendLearnsWhatBecameOfItsCommit(t *testing.T) {
	d := newDatabase(t, "create table t (id int)").through()
	stored := 0
	for step, struck := 0, true; struck; step++ {
		writer, err := d.NewSink(appending).Open(t.Context(), connector.OpenRequest{})
		if err != nil {
			t.Fatal(err)
		}
		if err := writer.Write(t.Context(), d.Rows("id:int | 1")[0], nil); err != nil {
			t.Fatal(err)
		}
		mend := d.Sabotage(step)
		err = writer.Commit(t.Context())
		if struck = mend(); err == nil {
			stored++
		} else {
			sqltest.WantError(t, err, fault.SinkUnreachable)
		}
		_ = writer.Close()
		d.Want("select count(*) from t", strconv.Itoa(stored))
	}
	if stored != 2 {
		t.Errorf("%d commits succeeded, want the one that lost its reply and the one that was left alone", stored)
	}
}

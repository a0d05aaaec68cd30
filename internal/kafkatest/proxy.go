package kafkatest

import (
	"encoding/binary"
	"io"
	"net"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Fate is what becomes of a request.
type Fate int

// The fates. The last two also cut the connection.
const (
	Pass Fate = iota
	Drop
	LoseReply
)

// Proxy stands before each of a cluster's brokers, and names itself in their place.
type Proxy struct {
	cluster *Cluster
	meddler atomic.Pointer[func(kmsg.Key) Fate]
	serving sync.WaitGroup

	mu     sync.Mutex
	fronts map[string]*net.TCPAddr
	open   []io.Closer
	closed bool
}

// Proxy lasts as long as the test.
func (c *Cluster) Proxy() *Proxy {
	p := &Proxy{cluster: c, fronts: map[string]*net.TCPAddr{}}
	p.Meddle(nil)
	c.Cleanup(func() {
		p.mu.Lock()
		p.closed = true
		for _, open := range p.open {
			open.Close()
		}
		p.mu.Unlock()
		p.serving.Wait()
	})
	return p
}

// Settings is as a Cluster's.
func (p *Proxy) Settings() string { return Settings([]string{p.front(p.cluster.Brokers[0]).String()}) }

// Meddle has each later request judged, from any goroutine. Nil passes them all.
func (p *Proxy) Meddle(judge func(kmsg.Key) Fate) {
	if judge == nil {
		judge = func(kmsg.Key) Fate { return Pass }
	}
	p.meddler.Store(&judge)
}

// keep reports false once the test has ended.
func (p *Proxy) keep(open io.Closer) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open = append(p.open, open); p.closed {
		open.Close()
	}
	return !p.closed
}

func (p *Proxy) front(broker string) *net.TCPAddr {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.fronts[broker] != nil || p.closed {
		return p.fronts[broker]
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	p.fronts[broker], p.open = listener.Addr().(*net.TCPAddr), append(p.open, listener)
	p.serving.Go(func() {
		for client, err := listener.Accept(); err == nil && p.keep(client); client, err = listener.Accept() {
			p.serving.Go(func() { p.serve(client, broker) })
		}
	})
	return p.fronts[broker]
}

func readFrame(from io.Reader) ([]byte, bool) {
	var size uint32
	if binary.Read(from, binary.BigEndian, &size) != nil {
		return nil, false
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(from, frame)
	return frame, err == nil
}

func writeFrame(to io.Writer, frame []byte) bool {
	_, err := to.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...))
	return err == nil
}

func (p *Proxy) serve(client io.ReadWriteCloser, broker string) {
	defer client.Close()
	server, err := net.Dial("tcp", broker)
	if err != nil || !p.keep(server) {
		return
	}
	defer func() { _ = server.Close() }() // nothing more is wanted of it
	for {
		request, ok := readFrame(client)
		if !ok {
			return
		}
		key, version := kmsg.Key(binary.BigEndian.Uint16(request)), int16(binary.BigEndian.Uint16(request[2:]))
		fate := (*p.meddler.Load())(key)
		if fate == Drop || !writeFrame(server, request) {
			return
		}
		if reply, ok := readFrame(server); !ok || fate == LoseReply || !writeFrame(client, p.rewritten(key, version, reply)) {
			return
		}
	}
}

// rewritten is a reply with the proxy's addresses for the brokers'.
func (p *Proxy) rewritten(key kmsg.Key, version int16, frame []byte) []byte {
	if key != kmsg.Metadata && key != kmsg.FindCoordinator {
		return frame
	}
	reply, header := key.Response(), 4
	if reply.SetVersion(version); reply.IsFlexible() {
		header++
	}
	if reply.ReadFrom(frame[header:]) != nil {
		return frame
	}
	replace := func(host *string, port *int32) {
		if *host == "" {
			return
		} else if front := p.front(net.JoinHostPort(*host, strconv.Itoa(int(*port)))); front != nil {
			*host, *port = front.IP.String(), int32(front.Port)
		}
	}
	switch reply := reply.(type) {
	case *kmsg.MetadataResponse:
		for i := range reply.Brokers {
			replace(&reply.Brokers[i].Host, &reply.Brokers[i].Port)
		}
	case *kmsg.FindCoordinatorResponse:
		replace(&reply.Host, &reply.Port)
		for i := range reply.Coordinators {
			replace(&reply.Coordinators[i].Host, &reply.Coordinators[i].Port)
		}
	}
	return reply.AppendTo(frame[:header:header])
}

package trust

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"code.dny.dev/ssrf"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
)

// HostRule is a name or a range of addresses, on one port or any.
type HostRule struct {
	name, port string
	addresses  netip.Prefix
}

// ParseHostRule reads HOST, HOST:PORT or a range such as 10.1.0.0/16.
func ParseHostRule(text string) (HostRule, bool) {
	if addresses, err := netip.ParsePrefix(text); err == nil {
		return HostRule{addresses: addresses}, true
	}
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host = strings.Trim(text, "[]")
	} else if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return HostRule{}, false
	}
	if ip, err := netip.ParseAddr(host); err == nil {
		ip = plainAddress(ip)
		return HostRule{port: port, addresses: netip.PrefixFrom(ip, ip.BitLen())}, true
	}
	return HostRule{name: plainName(host), port: port}, host != "" && !strings.ContainsAny(host, "/:*@ ")
}

func (r HostRule) allows(peer connector.Peer) bool {
	return (r.port == "" || r.port == peer.Port) && ((r.name != "" && r.name == peer.Host) || r.addresses.Contains(peer.IP))
}

func plainName(host string) string { return strings.TrimSuffix(strings.ToLower(host), ".") }

// plainAddress undoes the ways to write an IPv4 address as an IPv6 one.
func plainAddress(ip netip.Addr) netip.Addr {
	if ip = ip.WithZone(""); ssrf.IPv6NAT64Prefix.Contains(ip) {
		return netip.AddrFrom4([4]byte(ip.AsSlice()[12:]))
	}
	return ip.Unmap()
}

// metadataServices are the clouds' that do not have a link-local address: AWS's and Google's over IPv6, and Alibaba's.
var metadataServices = []string{"fd00:ec2::254", "fd20:ce::254", "100.100.100.200"}

// Peer is asked before a name is looked up, and again for each of its addresses.
func (p *Policy) Peer(peer connector.Peer) *fault.Error {
	if p.Trusted {
		return nil
	}
	resolved := peer.IP.IsValid()
	peer.Host, peer.IP = plainName(peer.Host), plainAddress(peer.IP)
	loopback := peer.IP.IsLoopback() || (!resolved && peer.Host == "localhost")
	switch {
	case peer.IP.IsLinkLocalUnicast() || peer.IP.IsMulticast() || slices.Contains(metadataServices, peer.IP.String()):
		return fault.New(fault.TrustHost, "the host has a link-local or metadata address, which this caller may never reach").
			Suggest("Ask the operator to name a connection in penstock.yaml; --allow-host does not open these.")
	case slices.ContainsFunc(p.Allow.Hosts, func(rule HostRule) bool { return rule.allows(peer) }):
		return nil
	case p.Remote && (loopback || (resolved && ssrf.New().SafeAddr(peer.IP) != nil)):
		return fault.New(fault.TrustHost, "the host has a loopback or private address, which a caller over the network may not reach").
			Suggest("Ask the operator to allow it with --allow-host HOST %s", orConnection)
	case peer.Unverified && !loopback:
		return fault.New(fault.TrustTLS, "this caller may not connect to another machine without verifying its certificate").
			Suggest("Verify it, or ask the operator to allow the host with --allow-host HOST %s", orConnection)
	}
	return nil
}

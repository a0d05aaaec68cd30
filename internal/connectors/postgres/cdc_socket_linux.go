package postgres

import (
	"crypto/tls"
	"net"
	"syscall"
)

// wakeAt keeps a blocked read asleep until so many bytes are waiting. It only saves work, so a failure does not matter.
func wakeAt(socket net.Conn, bytes int) {
	if secured, is := socket.(*tls.Conn); is {
		socket = secured.NetConn()
	}
	if tcp, is := socket.(*net.TCPConn); is {
		if raw, err := tcp.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, bytes) })
		}
	}
}

// narrowIfLocal keeps the window small for a server on this machine, which pays for both ends of each packet and sends one
// for each change unless the window is full. Over a network it would limit the rate, and under TLS a read is short whatever is waiting.
func narrowIfLocal(socket net.Conn) bool {
	const window = 128 << 10
	tcp, plain := socket.(*net.TCPConn)
	address, known := socket.RemoteAddr().(*net.TCPAddr)
	return plain && known && address.IP.IsLoopback() && tcp.SetReadBuffer(window) == nil
}

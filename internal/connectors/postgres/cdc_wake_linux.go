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

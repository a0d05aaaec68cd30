//go:build !linux

package postgres

import "net"

func wakeAt(net.Conn, int) {}

//go:build !linux

package postgres

import "net"

func wakeAt(net.Conn, int) {}

func narrowIfLocal(net.Conn) bool { return false }

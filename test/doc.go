// Package test drives the built binary as people and agents do, against real servers and clients.
package test

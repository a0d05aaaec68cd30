// Package chaos breaks the built binary, its servers and its disk at random moments, and compares each destination with the truth.
// The truth is a seeded history, and no code of Penstock's reads a destination.
package chaos

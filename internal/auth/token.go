package auth

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/op"
)

// TokenFile is where a server that is given no token keeps its own.
func TokenFile(workspace string) string { return filepath.Join(workspace, ".penstock", "token") }

// ReadToken refuses a blank file.
func ReadToken(path string) (string, error) {
	text, err := op.ReadConfigFile(path)
	if err != nil {
		return "", fault.New(fault.TrustToken, "cannot read a token: %w", err).Suggest("Start penstock serve in this workspace, or name its token's file with --api-token-file.")
	}
	return CheckToken(text, path)
}

// CheckToken returns the token in a text from that origin.
func CheckToken(text, origin string) (string, error) {
	token := strings.TrimSpace(text)
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fault.New(fault.InvalidArgument, "%s does not hold a token", origin).Suggest("A token is one word of printable ASCII.")
	}
	return token, nil
}

// OwnTokenFile is TokenFile, which it makes if there is none. Servers that start together get the same token.
func OwnTokenFile(workspace string) (string, error) {
	path := TokenFile(workspace)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := writeToken(path); err != nil && !errors.Is(err, fs.ErrExist) {
			return "", fault.New(fault.Unavailable, "cannot write a token: %w", err).Suggest("Make the workspace writable, or give --auth-token.")
		}
	}
	return path, nil
}

func writeToken(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), "token-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }() // it is private, like the token
	_, err = file.WriteString(rand.Text() + "\n")
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Link(file.Name(), path)
}

package server

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"io/fs"
	"log/slog"
	"net/http"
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
	file, err := os.Open(path)
	var text string
	if err == nil {
		text, err = op.ReadConfig(file)
		_ = file.Close()
	}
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

// OwnToken returns the workspace's, and makes it if there is none. Servers that start together get the same.
func OwnToken(workspace string) (string, error) {
	path := TokenFile(workspace)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := writeToken(path); err != nil && !errors.Is(err, fs.ErrExist) {
			return "", fault.New(fault.Unavailable, "cannot write a token: %w", err).Suggest("Make the workspace writable, or give --auth-token.")
		}
	}
	return ReadToken(path)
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

func authenticate(token string, next http.Handler) http.Handler {
	// Hashes have one length, so the comparison does not tell the token's either.
	want := sha256.Sum256([]byte(token))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if got := sha256.Sum256([]byte(given)); subtle.ConstantTimeCompare(got[:], want[:]) == 1 && strings.EqualFold(scheme, "Bearer") {
			next.ServeHTTP(w, r)
			return
		}
		slog.Warn("refused a request", "method", r.Method, "path", fault.Cut(r.URL.Path, 200), "remote_addr", r.RemoteAddr, "outcome", "unauthorized")
		w.Header().Set("WWW-Authenticate", "Bearer")
		refuse(w, r, fault.New(fault.TrustToken, "the request has no token that this server knows"))
	})
}

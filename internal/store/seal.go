package store

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/penstock-io/penstock/fault"
)

// KeyVariable holds the store key. Without it the key is in a private file beside the store.
const KeyVariable = "PENSTOCK_STORE_KEY"

const (
	keySuffix = ".key"
	// sealVersion is the first byte of what is sealed. AES-256-GCM follows, under the SHA-256 of the key's text.
	sealVersion = 1
)

// seal binds the text to its owner's name. It makes the key if there is none.
func (s *Store) seal(owner string, text []byte) ([]byte, error) {
	if err := s.loadKey(true); err != nil {
		return nil, err
	}
	return s.key.Seal([]byte{sealVersion}, nil, text, []byte(owner)), nil
}

func (s *Store) unseal(owner string, sealed []byte) ([]byte, error) {
	if len(sealed) == 0 || sealed[0] != sealVersion {
		return nil, fault.New(fault.StoreNewer, "the store holds something sealed in a way that this release does not know")
	}
	if err := s.loadKey(false); err != nil {
		return nil, err
	}
	text, err := s.key.Open(nil, nil, sealed[1:], []byte(owner))
	if err != nil {
		return nil, wrongKey("is not the one that it was sealed with")
	}
	return text, nil
}

func wrongKey(why string) error {
	return fault.New(fault.StoreKey, "a sealed config or dead letter cannot be opened: the store key %s", why)
}

func (s *Store) loadKey(create bool) error {
	s.keyMu.Lock()
	defer s.keyMu.Unlock()
	if s.key != nil {
		return nil
	}
	text, err := s.keyText(create)
	if errors.Is(err, fs.ErrNotExist) && !create {
		return wrongKey("is missing")
	}
	if err != nil {
		return err
	}
	sum := sha256.Sum256([]byte(strings.TrimSpace(text)))
	block, err := aes.NewCipher(sum[:])
	if err == nil {
		s.key, err = cipher.NewGCMWithRandomNonce(block)
	}
	return err
}

func (s *Store) keyText(create bool) (string, error) {
	if text := os.Getenv(KeyVariable); text != "" {
		return text, nil
	}
	if s.keyPath == "" {
		return rand.Text(), nil
	}
	text, err := os.ReadFile(s.keyPath)
	if errors.Is(err, fs.ErrNotExist) && create {
		return s.makeKey()
	}
	return string(text), err
}

// makeKey returns another process's, if that was first.
func (s *Store) makeKey() (string, error) {
	text, name := rand.Text()+rand.Text()+"\n", s.keyPath
	unlock, err := lockFile(context.Background(), name+".lock")
	if err != nil {
		return "", err
	}
	defer unlock()
	if made, err := os.ReadFile(name); !errors.Is(err, fs.ErrNotExist) {
		return string(made), err
	}
	file, err := os.OpenFile(name+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return "", err
	}
	_, err = file.WriteString(text)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return "", err
	}
	if err := os.Rename(file.Name(), name); err != nil {
		return "", err
	}
	if folder, err := os.Open(filepath.Dir(name)); err == nil {
		_, _ = folder.Sync(), folder.Close() // not every system can sync a folder
	}
	return text, nil
}

func (s *Store) sealJSON(owner string, value any) ([]byte, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return s.seal(owner, text)
}

func (s *Store) unsealJSON(owner string, sealed []byte, into any) error {
	text, err := s.unseal(owner, sealed)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}

package child

import (
	"bytes"
	"strings"
	"sync"
)

const shownBytes, keptBytes = 1500, 8 << 10

// Tail keeps the end of what is written to it.
type Tail struct {
	mu   sync.Mutex
	text []byte
	cut  bool
}

func (t *Tail) Write(more []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.text = append(t.text, more...); len(t.text) > keptBytes {
		t.text, t.cut = t.text[len(t.text)-keptBytes:], true
	}
	return len(more), nil
}

// String starts between lines, or at least between words, since half a secret would not be known for one.
func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	text, partial := bytes.TrimSpace(t.text), t.cut
	for partial || len(text) > shownBytes {
		_, rest, found := bytes.Cut(text, []byte("\n"))
		if !found {
			break
		}
		text, partial = rest, false
	}
	if partial {
		_, rest, _ := bytes.Cut(text[max(len(text)-shownBytes, 0):], []byte(" "))
		text = append([]byte("…"), rest...)
	}
	return strings.ToValidUTF8(string(text), "?")
}

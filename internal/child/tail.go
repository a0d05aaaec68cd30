package child

import (
	"bytes"
	"strings"
	"sync"
)

const tailBytes = 1500

// Tail keeps the end of what is written to it.
type Tail struct {
	mu   sync.Mutex
	text []byte
	cut  bool
}

func (t *Tail) Write(more []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.text = append(t.text, more...); len(t.text) > tailBytes {
		t.text, t.cut = t.text[len(t.text)-tailBytes:], true
	}
	return len(more), nil
}

// String starts between lines, or at least between words, since half a secret would not be known for one.
func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	text := bytes.TrimSpace(t.text)
	if _, rest, found := bytes.Cut(text, []byte("\n")); t.cut && found {
		text = rest
	} else if t.cut {
		_, text, _ = bytes.Cut(text, []byte(" "))
	}
	return strings.ToValidUTF8(string(text), "?")
}

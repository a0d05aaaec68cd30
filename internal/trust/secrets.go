package trust

import (
	"cmp"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/penstock-io/penstock/fault"
)

// Mask stands where a secret was.
const Mask = "***"

// shortestSecret is in bytes. Shorter text turns up everywhere by chance, and hiding it would only show what it is.
const shortestSecret = 4

// Secrets is the values that one config resolved to. The zero value holds none.
type Secrets struct {
	mu sync.Mutex
	// whole is hidden where all of it stands, and readable also where a message was cut in the middle of it.
	whole, readable needles
}

// Add hides a value in each of its spellings, and any password inside it on its own.
func (s *Secrets) Add(value string) { s.add(&s.whole, value) }

// AddReadable also hides the start of the value before an ellipsis. That tells whoever can put text into an answer
// whether a start is right, and so the value letter by letter: it is for values that the config's author may use anyway.
func (s *Secrets) AddReadable(value string) { s.add(&s.readable, value) }

func (s *Secrets) add(to *needles, value string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A child stream's settings are resolved again for each parent row.
	if to.given[value] {
		return
	} else if to.given == nil {
		to.given = map[string]bool{}
	}
	to.given[value] = true
	for _, secret := range append(passwordsIn(value), value, strings.TrimSpace(value)) {
		if len(secret) >= shortestSecret {
			to.add(spellings(secret))
		}
	}
}

// Redact masks every secret in text, and keeps the rest byte for byte.
func (s *Secrets) Redact(text string) string {
	// A URL in a JSON value in a quoted message has three layers of escapes.
	const layers = 3
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.whole.texts)+len(s.readable.texts) == 0 {
		return text
	}
	found := s.find(text, layers)
	if len(found) == 0 {
		return text
	}
	slices.SortFunc(found, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	var shown strings.Builder
	done := 0
	for i, secret := range found {
		if i == 0 || secret.from > done {
			shown.WriteString(text[done:secret.from] + Mask)
		}
		done = max(done, secret.to)
	}
	return shown.String() + text[done:]
}

type span struct{ from, to int }

func (s *Secrets) find(text string, layers int) []span {
	found := append(s.whole.find(text, false), s.readable.find(text, true)...)
	for _, escaping := range escapings {
		if layers == 0 || !strings.Contains(text, escaping.lead) {
			continue
		}
		if plain := escaping.undo(text); plain != text {
			found = append(found, escaping.trace(text, s.find(plain, layers-1))...)
		}
	}
	return found
}

// needles finds many texts in one pass.
type needles struct {
	given  map[string]bool
	texts  []string
	sorted bool
	// starts has a bit for each text's first two bytes.
	starts *[1 << 10]uint64
}

func startBit(text string) (word int, bit uint64) {
	pair := int(text[0])<<8 | int(text[1])
	return pair >> 6, 1 << (pair & 63)
}

// add takes a long text in pieces, which bounds the work at each place of a search.
func (n *needles) add(texts []string) {
	const longest = 256
	if n.sorted = false; n.starts == nil {
		n.starts = new([1 << 10]uint64)
	}
	for _, text := range texts {
		for at := 0; at < len(text); at += longest {
			end := min(at+longest, len(text))
			piece := text[max(end-longest, 0):end]
			word, bit := startBit(piece)
			n.texts, n.starts[word] = append(n.texts, piece), n.starts[word]|bit
		}
	}
}

func (n *needles) find(text string, alsoCut bool) (found []span) {
	if !n.sorted {
		slices.Sort(n.texts)
		n.texts, n.sorted = slices.Compact(n.texts), true
	}
	for at := 0; n.starts != nil && at+shortestSecret <= len(text); at++ {
		if word, bit := startBit(text[at:]); n.starts[word]&bit == 0 {
			continue
		}
		length := n.longestAt(text[at:])
		if alsoCut {
			length = max(length, n.cutAt(text[at:]))
		}
		if length > 0 {
			found = append(found, span{at, at + length})
		}
	}
	return found
}

// longestAt returns the length of the longest needle that text starts with, or 0.
func (n *needles) longestAt(text string) int {
	for len(text) >= shortestSecret {
		place, exact := slices.BinarySearch(n.texts, text)
		if exact {
			return len(text)
		}
		if place == 0 {
			break
		}
		// A needle that starts text also starts the last needle that sorts before it.
		text = text[:sharedStart(text, n.texts[place-1])]
	}
	return 0
}

// ellipsis is Penstock's mark of a cut, or PostgreSQL's, after what the cut may have left of an escape.
var ellipsis = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:%[[:xdigit:]]?|\\+(?:u[[:xdigit:]]{0,3})?)?(?:…|\.\.\.)`)
})

// cutAt returns the length of the start of a needle that stands before an ellipsis at the start of text, or 0.
func (n *needles) cutAt(text string) int {
	place, _ := slices.BinarySearch(n.texts, text)
	shared := 0
	for _, neighbour := range n.texts[max(place-1, 0):min(place+1, len(n.texts))] {
		shared = max(shared, sharedStart(text, neighbour))
	}
	// The needle may go on with the very bytes that the ellipsis starts with.
	for length := shared; length >= max(shared-len("…"), shortestSecret); length-- {
		if ellipsis().MatchString(text[length:min(length+16, len(text))]) {
			return length
		}
	}
	return 0
}

func sharedStart(a, b string) (length int) {
	for length < min(len(a), len(b)) && a[length] == b[length] {
		length++
	}
	return length
}

// RedactError returns a copy of err without secrets.
func (s *Secrets) RedactError(err *fault.Error) *fault.Error { return err.Redacted(s.Redact) }

// Writer redacts a log, each of whose writes is whole lines.
func (s *Secrets) Writer(log io.Writer) io.Writer { return redactingWriter{s, log} }

type redactingWriter struct {
	secrets *Secrets
	log     io.Writer
}

func (w redactingWriter) Write(lines []byte) (int, error) {
	_, err := io.WriteString(w.log, w.secrets.Redact(string(lines)))
	return len(lines), err
}

package trust

import (
	"cmp"
	"io"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/penstock-io/penstock/fault"
)

// Mask stands where a secret was.
const Mask = "***"

// Secrets is the values that one config resolved to. The zero value holds none.
type Secrets struct {
	mu       sync.Mutex
	values   map[string]bool
	replacer *strings.Replacer
}

// Add hides a value, in the forms that an error is likely to give it. Of a URL, the password is hidden on its own too.
func (s *Secrets) Add(value string) {
	// Shorter text turns up everywhere by chance, and hiding it would only show what it is.
	const shortest = 4
	if len(value) < shortest {
		return
	}
	if address, err := url.Parse(value); err == nil && address.Scheme != "" {
		password, _ := address.User.Password()
		s.Add(password)
		s.Add(address.Query().Get("password"))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.values == nil {
		s.values = map[string]bool{}
	}
	quoted := strconv.Quote(value)
	for _, form := range []string{value, quoted[1 : len(quoted)-1], url.QueryEscape(value), url.PathEscape(value), strings.ReplaceAll(url.QueryEscape(value), "+", "%20")} {
		s.values[form] = true
	}
	s.replacer = nil
}

// Redact masks every secret in text.
func (s *Secrets) Redact(text string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.replacer == nil {
		var pairs []string
		for _, value := range slices.SortedFunc(maps.Keys(s.values), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
			pairs = append(pairs, value, Mask)
		}
		s.replacer = strings.NewReplacer(pairs...)
	}
	return s.replacer.Replace(text)
}

// RedactError returns a copy of err without secrets.
func (s *Secrets) RedactError(err *fault.Error) *fault.Error {
	shown := *err
	for _, text := range []*string{&shown.Message, &shown.Suggestion, &shown.File, &shown.Stream, &shown.Field} {
		*text = s.Redact(*text)
	}
	return &shown
}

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

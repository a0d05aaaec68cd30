package op

import (
	"bytes"
	"encoding/json"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
)

// Envelope is every operation's answer, the same through every front door.
type Envelope struct {
	OK      bool            `json:"ok"`
	Summary json.RawMessage `json:"summary"`
	Result  json.RawMessage `json:"result"`
	Error   *fault.Error    `json:"error"`
	// Hide, if set, takes the secrets out of a line of the config.
	Hide func(line string) string `json:"-"`

	subject access.Subject
	denied  bool
}

var nothing = json.RawMessage("{}")

// Failure is the envelope of a call that got no further than err.
func Failure(err error) *Envelope {
	first := *fault.From(err, fault.Internal)
	first.Severity = ""
	return &Envelope{Summary: nothing, Result: nothing, Error: &first}
}

// Success is the envelope of an answer that no operation has given.
func Success(summary, result any) *Envelope {
	return &Envelope{OK: true, Summary: Marshal(summary), Result: Marshal(result)}
}

// JSON returns the envelope on one line.
func (e *Envelope) JSON() []byte { return Marshal(e) }

// Marshal is JSON without HTML's escapes. It is for values that cannot fail to marshal.
func Marshal(value any) json.RawMessage {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return bytes.TrimSpace(text.Bytes())
}

// Show writes an envelope's result for a person.
func (o *Operation) Show(screen *Screen, envelope *Envelope) error {
	if bytes.Equal(envelope.Result, nothing) {
		return nil
	}
	if held := o.heldIn(envelope); held != nil {
		held.Show(screen)
		return nil
	}
	return o.show(screen, envelope.Result)
}

// ResultBytes is what a result may take, leaving room in a 24 KB envelope for its summary and error.
const ResultBytes = 18_000

// Fit returns the first items that fit into so many bytes of JSON, and whether that left any out. It never returns nil.
func Fit[T any](items []T, budget int) (kept []T, truncated bool) {
	for i, item := range items {
		if budget -= len(Marshal(item)) + 1; budget < 0 {
			return items[:i:i], true
		}
	}
	return append([]T{}, items...), false
}

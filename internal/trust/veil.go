package trust

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// Veil stands between a connection's connector and the rest of a pipeline. A nil one hides nothing.
type Veil struct {
	connection *Connection
	rules      []maskRule
	address    *Secrets
	// catalog is nil for a sink, or a source that cannot list its streams.
	catalog connector.Discoverer
	// memory holds how many columns each rule has hidden in each stream.
	memory connector.Notes
	// chosen is the path that the config picks, if any.
	chosen string

	mu    sync.Mutex
	bound map[string]*Masking
	// watches holds those of the sparse streams.
	watches map[string]*keyWatch
	sought  map[string]bool
	// linkFreeAt holds, by rule, the source's look after which no link stood in the rule's way.
	linkFreeAt map[string]int64
}

// NewVeil takes the connection's paths, which no message may show.
func NewVeil(connection *Connection, paths []string, chosen string, catalog connector.Discoverer, memory connector.Notes) *Veil {
	v := &Veil{connection: connection, rules: connection.maskRules(), address: &Secrets{}, catalog: catalog, memory: memory, chosen: chosen,
		bound: map[string]*Masking{}, watches: map[string]*keyWatch{}, sought: map[string]bool{}, linkFreeAt: map[string]int64{}}
	for _, path := range paths {
		v.address.Add(path)
	}
	return v
}

// Hide returns a copy of the connector's error without the connection's address or, where it has masks, any value.
func (v *Veil) Hide(err *fault.Error) *fault.Error {
	if v == nil {
		return err
	}
	shown := *err
	if reason := v.reasonToWithhold(err.Code); reason != "" {
		// A row that cannot be parsed has no columns yet, so nobody knows which part of it is masked.
		shown = fault.Error{Code: err.Code, Severity: err.Severity, ConfigPath: err.ConfigPath, Stream: err.Stream, Message: cmp.Or(strings.TrimPrefix(err.Code.Describe().Meaning, "A warning: "), "The plugin has reported a problem.") +
			" The details are withheld, because the connection " + v.connection.Name + " " + reason}
		if shown.Suggestion = err.Code.Describe().Remedy + " The operator can see them by reading it without the connection."; err.File != "" {
			shown.InFile(err.File, err.Line, err.Column)
		}
	}
	shown.Message, shown.Suggestion, shown.File = v.address.Redact(shown.Message), v.address.Redact(shown.Suggestion), v.address.Redact(shown.File)
	if key, _, _ := strings.Cut(strings.TrimPrefix(shown.ConfigPath, "/"), "/"); slices.Contains(v.connection.Own, key) {
		shown.ConfigPath, shown.Fix = "/connection", nil
	}
	return &shown
}

// HideText takes the connection's address out of the connector's words.
func (v *Veil) HideText(text string) string {
	if v == nil {
		return text
	}
	return v.address.Redact(text)
}

// HideEffect is Hide for what a sink would do.
func (v *Veil) HideEffect(effect connector.Effect) connector.Effect {
	effect.Message, effect.Target = v.HideText(effect.Message), v.HideText(effect.Target)
	return effect
}

// Masks reports whether the connection has any.
func (v *Veil) Masks() bool { return v != nil && len(v.rules) > 0 }

// Method returns how the object's column is masked, or "".
func (v *Veil) Method(object *record.Object, column string) string {
	if v == nil {
		return ""
	}
	return methodFor(v.rules, object, column)
}

// Blurs reports whether the object's column is masked in a way that gives different values the same text.
func (v *Veil) Blurs(object *record.Object, column string) bool {
	return v != nil && object != nil && !slices.Contains([]string{"", "hash"}, methodFor(v.rules, object, column))
}

// Blind reports whether a sink must keep quiet about the values that it holds: whether a
// guess matches a stored key would otherwise reveal what the caller may not read.
func (v *Veil) Blind() bool { return v != nil && (v.Masks() || !v.connection.Access.Includes(Read)) }

func (v *Veil) reasonToWithhold(code fault.Code) string {
	switch {
	case v.Masks() && mayQuoteRows(code):
		return "has masks"
	// A sink reads a file before it adds to it.
	case v.Blind() && slices.Contains([]fault.Code{fault.DataMalformed, fault.DataEncoding, fault.DataAmbiguous}, code):
		return "may not be read"
	}
	return ""
}

func mayQuoteRows(code fault.Code) bool {
	// Nobody knows what a plugin prints, or says under a code of its own.
	return strings.HasPrefix(string(code), "data.") || strings.HasPrefix(string(code), "plugin.") || code.Describe().Meaning == "" ||
		slices.Contains([]fault.Code{fault.SourceFailed, fault.SourceQuery, fault.SinkFailed, fault.SinkRejected, fault.Internal}, code)
}

// Describe returns the stream as a pipeline would see it, and the method that masks each of its fields.
func (v *Veil) Describe(stream connector.Stream) (_ connector.Stream, methods []string) {
	if v == nil {
		return stream, make([]string, len(stream.Fields))
	}
	stream.Fields, stream.Key, methods = masked(v.rules, &stream.Object, stream.Fields, stream.Key)
	stream.Cursors = slices.DeleteFunc(slices.Clone(stream.Cursors), func(column string) bool { return methodFor(v.rules, &stream.Object, column) != "" })
	if len(stream.Cursors) == 0 && stream.Kind != "file" && stream.Kind != "stream" {
		stream.Reads = slices.DeleteFunc(slices.Clone(stream.Reads), func(read string) bool { return read == "incremental" })
	}
	if stream.Problem != nil {
		stream.Problem = v.Hide(stream.Problem)
	}
	return stream, methods
}

package trust

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/transform"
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

	mu     sync.Mutex
	bound  map[string]*maskedSchema
	sought map[string]bool
}

// NewVeil takes the connection's paths, which no message may show.
func NewVeil(connection *Connection, paths []string, catalog connector.Discoverer, memory connector.Notes) *Veil {
	v := &Veil{connection: connection, rules: connection.maskRules(), address: &Secrets{}, catalog: catalog, memory: memory,
		bound: map[string]*maskedSchema{}, sought: map[string]bool{}}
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
		shown = fault.Error{Code: err.Code, Severity: err.Severity, ConfigPath: err.ConfigPath, Stream: err.Stream, Message: cmp.Or(err.Code.Describe().Meaning, "The plugin has reported a problem.") +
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

type maskedSchema struct {
	input, output *record.Schema
	methods       []string
}

// Mask returns the batch with its masked columns replaced. Several goroutines may call it at once.
func (v *Veil) Mask(ctx context.Context, batch *record.Batch) (*record.Batch, error) {
	if v == nil || len(v.rules) == 0 || len(batch.Schema.Fields) == 0 {
		return batch, nil
	}
	object := batch.Origin.Object
	if object == nil {
		object = &record.Object{Name: batch.Stream}
	}
	bound, err := v.bind(ctx, object, batch)
	if err != nil {
		return nil, err
	}
	columns := slices.Clone(batch.Columns)
	for i, method := range bound.methods {
		if method == "" {
			continue
		}
		// The files of one stream share their columns, so one that lacks this column may have it under another name.
		if batch.Origin.File != "" && !object.Sparse && lacks(batch, i) {
			return nil, v.unmatched(object, batch.Schema.Fields[i].Name)
		}
		columns[i] = transform.Mask(&batch.Columns[i], method, v.connection.MaskKey)
	}
	return batch.With(bound.output, columns), nil
}

func lacks(batch *record.Batch, column int) bool {
	for row := range batch.Rows {
		if !batch.Columns[column].IsAbsent(row) {
			return false
		}
	}
	return batch.Rows > 0
}

func (v *Veil) bind(ctx context.Context, object *record.Object, batch *record.Batch) (*maskedSchema, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	identity := strings.Join(object.Names(), "\x00")
	if bound := v.bound[identity]; bound != nil && bound.input.Equal(batch.Schema) {
		return bound, nil
	}
	if err := v.check(ctx, object, batch.Schema.Fields); err != nil {
		return nil, err
	}
	var own []record.Field
	for i, field := range batch.Schema.Fields {
		// An empty file's batch has the columns of its stream's other files.
		if !lacks(batch, i) && (batch.Rows > 0 || batch.Origin.File == "") {
			own = append(own, field)
		}
	}
	if err := v.remember(ctx, object, own); err != nil {
		return nil, err
	}
	fields, key, methods := masked(v.rules, object, batch.Schema.Fields, batch.Schema.Key)
	output, err := record.NewSchema(fields, key...)
	if err != nil {
		return nil, err
	}
	output.Open = batch.Schema.Open
	v.bound[identity] = &maskedSchema{batch.Schema, output, methods}
	return v.bound[identity], nil
}

// Check returns the error that reading the stream would stop with, if a masked column seems to be gone.
// With remember, it counts as a read of the stream's object, against which later ones are compared.
func (v *Veil) Check(ctx context.Context, stream *connector.Stream, remember bool) error {
	if v == nil || len(stream.Fields) == 0 {
		return nil
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if err := v.check(ctx, &stream.Object, stream.Fields); err != nil || !remember {
		return err
	}
	return v.remember(ctx, &stream.Object, stream.Fields)
}

func (v *Veil) check(ctx context.Context, object *record.Object, fields []record.Field) error {
	for _, rule := range v.rules {
		before, err := v.hiddenBefore(ctx, rule, object)
		if err != nil {
			return err
		}
		now := 0
		for _, field := range fields {
			if rule.hides(object, field.Name) {
				now++
			}
		}
		holds := now >= before && (now > 0 || !rule.names(object))
		if holds && now == 0 && !object.Sparse && namedByARow(fields) {
			holds = slices.ContainsFunc(v.rules, func(other maskRule) bool { return other.hidesAny(object, fields) })
		}
		if holds && now == 0 {
			if holds, err = v.meantForAnother(ctx, rule, fields); err != nil {
				return err
			}
		}
		if !holds {
			return v.unmatched(object, rule.written)
		}
	}
	return nil
}

// meantForAnother reports whether a rule that hides none of these fields has a reason: its column is in another stream.
func (v *Veil) meantForAnother(ctx context.Context, rule maskRule, fields []record.Field) (bool, error) {
	table, column, named := rule.table()
	if named {
		// If that table is gone, this may be it under a new name. Then it would still have the column.
		suspect := slices.ContainsFunc(fields, func(field record.Field) bool { return Matches(column, strings.ToLower(field.Name)) })
		listed := v.connection.Streams == nil || slices.ContainsFunc(v.connection.Streams, func(pattern string) bool { return Matches(strings.ToLower(pattern), table) })
		if !suspect || !listed {
			return true, nil
		}
	}
	found, sought := v.sought[rule.pattern]
	if sought || v.catalog == nil {
		return found, nil
	}
	request := connector.DiscoverRequest{Wanted: func(object record.Object) bool { return !named || rule.names(&object) }}
	err := v.catalog.Discover(ctx, request, func(stream connector.Stream) bool {
		found = named || rule.hidesAny(&stream.Object, stream.Fields)
		return !found
	})
	if err != nil {
		return false, v.Hide(fault.From(err, fault.SourceFailed))
	}
	v.sought[rule.pattern] = found
	return found, nil
}

// memoryKey changes with any edit of the rules, which is how an operator says that a column is gone for good.
func (v *Veil) memoryKey(rule maskRule, object *record.Object) string {
	return fmt.Sprintf("mask/v1/%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q", v.connection.Mask.Keys(), rule.written, object.Name)))
}

func (v *Veil) hiddenBefore(ctx context.Context, rule maskRule, object *record.Object) (int, error) {
	note, err := v.memory.Get(ctx, v.memoryKey(rule, object))
	count, _ := strconv.Atoi(note) // 0 if there is none
	return count, err
}

// remember lets a later read notice a rename, even though the rule still matches in some other stream.
func (v *Veil) remember(ctx context.Context, object *record.Object, fields []record.Field) error {
	for _, rule := range v.rules {
		count := 0
		for _, field := range fields {
			if rule.hides(object, field.Name) {
				count++
			}
		}
		if count > 0 {
			if err := v.memory.Put(ctx, v.memoryKey(rule, object), strconv.Itoa(count)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (v *Veil) unmatched(object *record.Object, pattern string) *fault.Error {
	return fault.New(fault.TrustMask, "%s is not read: the connection %s masks %s, and such a column is gone, perhaps under a new name",
		object.Name, v.connection.Name, fault.Quote(pattern)).At("connection").
		Suggest("Ask the operator to bring the connection's mask in penstock.yaml up to date: add the new name, and narrow or remove the old one.")
}

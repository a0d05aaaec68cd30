// Package fault is Penstock's one error type: a stable code, a cause in words,
// where it happened and what to do about it.
package fault

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Error is a coded error. With a Severity it is a finding.
type Error struct {
	Code       Code     `json:"code"`
	Severity   Severity `json:"severity,omitempty"`
	Message    string   `json:"message"`
	Suggestion string   `json:"suggestion,omitempty"`
	// ConfigPath is a JSON Pointer. Connectors and transforms give it relative
	// to their own settings ("/path"), and the loader puts it in place.
	ConfigPath string `json:"configPath,omitempty"`
	Stream     string `json:"stream,omitempty"`
	// File names a data file. Line and Column count from 1, in that file if
	// there is one and otherwise in the pipeline file.
	File   string `json:"file,omitempty"`
	Line   int64  `json:"line,omitempty"`
	Column int    `json:"column,omitempty"`
	// Field names the data column at fault.
	Field string `json:"field,omitempty"`
	Fix   *Fix   `json:"fix,omitempty"`

	cause error
}

// Severity says whether a finding stops a pipeline from running.
type Severity string

// The severities.
const (
	SeverityError   Severity = "error"
	SeverityWarning Severity = "warning"
)

// Fix is an edit to the pipeline file that mends a finding. It is offered only when sure.
type Fix struct {
	Op         FixOp  `json:"op"`
	ConfigPath string `json:"configPath"`
	Value      string `json:"value,omitempty"`
}

// FixOp is what a Fix does at its path.
type FixOp string

// The edits.
const (
	FixSet    FixOp = "set"
	FixRemove FixOp = "remove"
	FixRename FixOp = "rename"
)

// New makes an error. A %w verb keeps the cause for errors.Is and errors.As.
func New(code Code, format string, args ...any) *Error {
	cause := fmt.Errorf(format, args...)
	return &Error{Code: code, Message: cause.Error(), cause: cause}
}

func (e *Error) Error() string { return e.Message }

func (e *Error) Unwrap() error { return e.cause }

// Suggest sets what the reader should do, and returns e.
func (e *Error) Suggest(format string, args ...any) *Error {
	e.Suggestion = fmt.Sprintf(format, args...)
	return e
}

// At sets the setting at fault from its keys, and returns e.
func (e *Error) At(keys ...string) *Error {
	e.ConfigPath = Pointer(keys...)
	return e
}

// InField sets the data column at fault, and returns e.
func (e *Error) InField(name string) *Error {
	e.Field = name
	return e
}

// InFile places e in a data file, in its message too, and returns e. Zero means unknown.
func (e *Error) InFile(file string, line int64, column int) *Error {
	e.File, e.Line, e.Column = file, line, column
	place := file
	if line > 0 {
		place += fmt.Sprintf(", line %d", line)
	}
	if column > 0 {
		place += fmt.Sprintf(", column %d", column)
	}
	e.Message = place + ": " + e.Message
	return e
}

// WithFix offers an edit at e's own ConfigPath, and returns e.
func (e *Error) WithFix(op FixOp, value string) *Error {
	e.Fix = &Fix{Op: op, ConfigPath: e.ConfigPath, Value: value}
	return e
}

// Under moves a relative ConfigPath below prefix, and returns e.
func (e *Error) Under(prefix string) *Error {
	e.ConfigPath = prefix + e.ConfigPath
	if e.Fix != nil {
		e.Fix.ConfigPath = prefix + e.Fix.ConfigPath
	}
	return e
}

// Same reports whether both say the same of the same place.
func (e *Error) Same(other *Error) bool {
	return e.Code == other.Code && e.Message == other.Message && e.ConfigPath == other.ConfigPath && e.Line == other.Line
}

// From returns the coded error in err's chain. An uncoded one gets the fallback code.
func From(err error, fallback Code) *Error {
	if coded, ok := errors.AsType[*Error](err); ok {
		return coded
	}
	if errors.Is(err, context.Canceled) {
		return New(Cancelled, "stopped before the end: %w", err)
	}
	return New(fallback, "%w", err)
}

// List is several errors found at once.
type List []*Error

// Add appends every coded error in err; an uncoded one gets the fallback code.
func (l *List) Add(err error, fallback Code) {
	if many, ok := errors.AsType[List](err); ok {
		*l = append(*l, many...)
	} else if err != nil {
		*l = append(*l, From(err, fallback))
	}
}

// Err returns all but the warnings as an error, or nil if there is nothing else.
func (l List) Err() error {
	if errs := l.Errors(); len(errs) > 0 {
		return errs
	}
	return nil
}

// Errors returns all but the warnings.
func (l List) Errors() List {
	return slices.DeleteFunc(slices.Clone(l), func(e *Error) bool { return e.Severity == SeverityWarning })
}

func (l List) Error() string {
	messages := make([]string, len(l))
	for i, e := range l {
		messages[i] = e.Message
	}
	return strings.Join(messages, "; ")
}

// Unwrap lets errors.As find the first entry.
func (l List) Unwrap() []error {
	errs := make([]error, len(l))
	for i, e := range l {
		errs[i] = e
	}
	return errs
}

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

// Pointer joins keys into a JSON Pointer (RFC 6901).
func Pointer(keys ...string) string {
	var pointer strings.Builder
	for _, key := range keys {
		pointer.WriteString("/" + pointerEscaper.Replace(key))
	}
	return pointer.String()
}

// MarshalJSON gives an error without a suggestion its code's remedy, and cuts a message that quotes too much.
func (e *Error) MarshalJSON() ([]byte, error) {
	const longest = 2000
	type plain Error
	shown := plain(*e)
	shown.Message, shown.Suggestion = Cut(e.Message, longest), Cut(cmp.Or(e.Suggestion, e.Code.Describe().Remedy), longest)
	shown.ConfigPath, shown.Field = Cut(e.ConfigPath, longest), Cut(e.Field, longest)
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(shown)
	return text.Bytes(), err
}

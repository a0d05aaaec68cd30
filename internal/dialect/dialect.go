// Package dialect is what the translators of other tools' pipeline files share.
package dialect

import (
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
)

// Dialect is another tool's pipeline file. Its functions read nothing but their argument, and do not change it.
type Dialect struct {
	Name string
	// Recognises is false for every valid native file. The document is a map.
	Recognises func(document *setting.Value) bool
	// Translate gives findings their ConfigPath in the document. With an error among a pipeline's, its Native is not used.
	Translate func(document *setting.Value) ([]Pipeline, fault.List)
}

// Pipeline is one of those in a document.
type Pipeline struct {
	// Name is the one that it has in Native.
	Name string
	// Path points to its entry in the document, and is "" if it is all of it.
	Path string
	// Native is the same as Penstock spells it, with its directives unresolved and no Parts. Each value has the Position of the
	// value that it was made of, by which a later finding is traced back to the document.
	Native *setting.Value
}

// Unsupported is the error for something that cannot be honoured. Its Suggestion should say what to use instead.
func Unsupported(path, format string, args ...any) *fault.Error {
	return fault.New(fault.ConfigUnsupported, format, args...).Under(path)
}

// Differs is the warning for something that is not applied, or is met in another way, and changes no row.
func Differs(path, format string, args ...any) *fault.Error {
	warning := fault.New(fault.ConfigDiffers, format, args...).Under(path)
	warning.Severity = fault.SeverityWarning
	return warning
}

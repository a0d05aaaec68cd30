package op

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
)

// ParseArguments takes no text for no arguments.
func ParseArguments(text []byte) (*setting.Value, *fault.Error) {
	if len(text) == 0 {
		return &setting.Value{}, nil
	}
	if !utf8.Valid(text) {
		return nil, fault.New(fault.InvalidArgument, "the arguments are not UTF-8")
	}
	arguments, err := setting.ParseJSON(text)
	if err != nil {
		return nil, fault.New(fault.InvalidArgument, "the arguments cannot be read: %s", err.Message)
	}
	// Conduit's tools call it that.
	if i := slices.IndexFunc(arguments.Entries, func(e setting.Entry) bool { return e.Key == "pipelineId" }); i >= 0 && arguments.Get("pipeline") == nil {
		arguments.Entries[i].Key = "pipeline"
	}
	return arguments, nil
}

// Word makes an argument of a word from a flag or a URL, which Invoke then checks as it checks any other. The field may be nil.
func Word(field *setting.Field, text string) *setting.Value {
	value := &setting.Value{Shape: setting.Text, Text: text}
	if field != nil && field.Kind == setting.KindBool {
		value.Shape = setting.Bool
	} else if field != nil && (field.Kind == setting.KindInt || field.Kind == setting.KindFloat) {
		value.Shape = setting.Number
	}
	return value
}

// refuseBinary finds an argument that a store could not look up. A config has a parser, which says where the fault is.
func refuseBinary(arguments *setting.Value) *fault.Error {
	for _, entry := range arguments.Entries {
		if entry.Key != "config" && (strings.ContainsRune(entry.Value.Text, 0) || !utf8.ValidString(entry.Value.Text)) {
			return fault.New(fault.InvalidArgument, "the argument %s has a NUL, or is not UTF-8", fault.Quote(entry.Key))
		}
	}
	return nil
}

func invalidArguments(findings fault.List) error {
	err := fault.New(fault.InvalidArgument, "%s", strings.ReplaceAll(findings.Error(), "unknown key", "unknown argument"))
	err.Suggestion = findings[0].Suggestion
	return err
}

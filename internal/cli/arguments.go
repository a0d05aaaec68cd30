package cli

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/op"
)

// configArgument is text to a tool, and the name of a file to a command.
const configArgument = "config"

func flagName(argument string) string {
	if argument == "params" {
		return "param"
	}
	return strings.ReplaceAll(argument, "_", "-")
}

func flagOf(operation *op.Operation, argument string) string {
	return cmp.Or(operation.Flags[argument], flagName(argument))
}

func placeholder(argument string) string {
	if argument == configArgument {
		return "FILE"
	}
	return strings.ToUpper(argument)
}

// flagFields lists the arguments that have flags. An object's members stand in its place.
func flagFields(operation *op.Operation) (fields []setting.Field) {
	for _, field := range operation.Arguments().Fields {
		if field.Kind == setting.KindObject {
			fields = append(fields, field.Fields...)
		} else if field.Name != operation.VerbArgument {
			fields = append(fields, field)
		}
	}
	return fields
}

// addFlags gives every argument a flag. Their values stay text here, and Invoke checks them as it checks a tool's.
func (a *App) addFlags(command *cobra.Command, operation *op.Operation) {
	flags := command.Flags()
	for _, field := range flagFields(operation) {
		name, usage := flagOf(operation, field.Name), a.registry.InCommandWords(field.Doc)
		if field.Choices != nil {
			usage += " One of: " + strings.Join(field.Choices, ", ") + "."
		}
		switch {
		case flags.Lookup(name) != nil:
			continue // another form has it too
		case field.Name == configArgument:
			flags.String(name, "", "The pipeline `file`, or - for stdin.")
		case field.Kind == setting.KindBool:
			flags.Bool(name, false, usage)
		case field.Kind == setting.KindList:
			flags.StringSlice(name, nil, usage)
			flags.Lookup(name).NoOptDefVal = field.All
		case field.Kind == setting.KindMap:
			flags.StringArray(name, nil, usage+" Give it once for each `NAME=VALUE`.")
		case field.Kind == setting.KindString || field.Kind == setting.KindAny:
			flags.String(name, field.Default, usage)
		default:
			flags.Var(&number{field.Default}, name, usage)
		}
		if field.Choices != nil {
			_ = command.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(field.Choices, cobra.ShellCompDirectiveNoFileComp)) // the flag is new
		}
	}
}

// number is a flag that help shows as a number.
type number struct{ text string }

func (n *number) String() string        { return n.text }
func (n *number) Set(text string) error { n.text = text; return nil }
func (*number) Type() string            { return "number" }

// hasFlagOf reports whether a flag was given that one form takes and the other does not.
func hasFlagOf(command *cobra.Command, form, other *op.Operation) bool {
	return slices.ContainsFunc(flagFields(form), func(field setting.Field) bool {
		return command.Flags().Changed(flagOf(form, field.Name)) && other.Arguments().Member(field.Name) == nil
	})
}

func mixedForms(form *op.Operation) error {
	return fault.New(fault.InvalidArgument, "these flags are for a run without a pipeline file, and cannot be used with one").
		Suggest("For example: %s", form.Example)
}

// gather makes the operation's arguments of a command's flags and words.
func gather(command *cobra.Command, operation *op.Operation, words []string) (*setting.Value, error) {
	arguments, err := flagValues(command, operation, operation.Arguments())
	if err != nil {
		return nil, err
	}
	for _, name := range operation.Positional {
		switch {
		case arguments.Get(name) != nil:
		case name == configArgument && len(words) == 0 && arguments.Get("pipeline") != nil && !slices.Contains(operation.Positional, "pipeline"):
		case len(words) > 0:
			arguments.Entries, words = append(arguments.Entries, setting.Entry{Key: name, Value: text(words[0])}), words[1:]
		case operation.Arguments().Member(name).Required:
			return nil, fault.New(fault.InvalidArgument, "%s is missing", placeholder(name)).Suggest("For example: %s", operation.Example)
		}
	}
	// A flag that may stand bare does not take the next word, so a word that is left over was meant for it.
	for _, entry := range arguments.Entries {
		if all := operation.Arguments().Member(entry.Key).All; all != "" && len(words) > 0 && len(entry.Value.Items) == 1 && entry.Value.Items[0].Text == all {
			entry.Value.Items = nil
			for name := range strings.SplitSeq(words[0], ",") {
				entry.Value.Items = append(entry.Value.Items, text(name))
			}
			words = words[1:]
		}
	}
	if len(words) > 0 {
		return nil, fault.New(fault.InvalidArgument, "%s is one argument too many", fault.Quote(words[0])).Suggest("Usage: %s", command.UseLine())
	}
	return arguments, nil
}

func flagValues(command *cobra.Command, operation *op.Operation, object *setting.Field) (*setting.Value, error) {
	values := &setting.Value{Shape: setting.Map}
	for _, field := range object.Fields {
		var value *setting.Value
		var err error
		switch flag := command.Flags().Lookup(flagOf(operation, field.Name)); {
		case field.Name == operation.VerbArgument:
			value = text(command.Name())
		case field.Kind == setting.KindObject:
			value, err = flagValues(command, operation, &field)
		case flag.Changed:
			value, err = valueOf(&field, flag)
		}
		if err != nil {
			return nil, err
		} else if value != nil && (field.Kind != setting.KindObject || len(value.Entries) > 0) {
			values.Entries = append(values.Entries, setting.Entry{Key: field.Name, Value: value})
		}
	}
	return values, nil
}

func text(value string) *setting.Value { return &setting.Value{Shape: setting.Text, Text: value} }

func valueOf(field *setting.Field, flag *pflag.Flag) (*setting.Value, error) {
	many, isMany := flag.Value.(pflag.SliceValue)
	if !isMany {
		return op.Word(field, flag.Value.String()), nil
	}
	value := &setting.Value{Shape: setting.List}
	for _, item := range many.GetSlice() {
		if field.Kind == setting.KindList {
			value.Items = append(value.Items, text(item))
			continue
		}
		key, given, paired := strings.Cut(item, "=")
		if !paired || value.Get(key) != nil {
			return nil, fault.New(fault.InvalidArgument, "--%s takes NAME=VALUE, once for each name", flag.Name)
		}
		value.Shape, value.Entries = setting.Map, append(value.Entries, setting.Entry{Key: key, Value: text(given)})
	}
	return value, nil
}

func (a *App) readConfig(name string) (string, error) {
	if name == "-" {
		return op.ReadConfig(a.Stdin)
	}
	text, err := op.ReadConfigFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fault.New(fault.NotFound, "the pipeline file %s does not exist", name).Suggest(`Check the path, or draft one with "penstock init".`)
	}
	return text, err
}

func completeArguments(operation *op.Operation) cobra.CompletionFunc {
	return func(_ *cobra.Command, words []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(words) >= len(operation.Positional) {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		name := operation.Positional[len(words)]
		if name == configArgument {
			return []string{"yaml", "yml", "json"}, cobra.ShellCompDirectiveFilterFileExt
		}
		if operation.Complete != nil {
			if choices := operation.Complete(words); choices != nil {
				return choices, cobra.ShellCompDirectiveNoFileComp
			}
		}
		return operation.Arguments().Member(name).Choices, cobra.ShellCompDirectiveNoFileComp
	}
}

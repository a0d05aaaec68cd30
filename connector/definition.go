package connector

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
)

// Info introduces a connector or transform.
type Info struct {
	// Name is its type in a pipeline file.
	Name string `json:"name"`
	// Description is one sentence.
	Description string `json:"description"`
	Tier        Tier   `json:"tier"`
	// Plugin is set by the engine, for one that is not built in.
	Plugin bool `json:"plugin,omitempty"`
}

// Tier says how far a connector has been tested.
type Tier string

// The tiers.
const (
	// Certified connectors pass the shared suite, crash cases included, against the real system.
	Certified Tier = "certified"
	// Tested connectors pass what applies to them of that suite, against a stand-in.
	Tested Tier = "tested"
	// Experimental is any other.
	Experimental Tier = "experimental"
)

// Definition is a kind of Source, Transform or Sink: its settings, and how to make one from them.
type Definition[T any] struct {
	Info
	// Settings returns the field tree.
	Settings func() *setting.Field

	// problem is nil for one that is built in.
	problem func() *fault.Error
	// build returns what decoding found apart from the constructor's error.
	build func(decoder setting.Decoder, fields *setting.Field, settings *setting.Value, env *Env) (T, fault.List, error)
}

// Define declares a connector by its settings struct S and its constructor.
//
// The constructor is also the validator. It does no I/O, and may return a
// fault.List. It runs even when some settings are missing or invalid, and so
// zero, or hold unresolved directives; what it says of those is dropped.
func Define[S, T any](info Info, construct func(settings S, env *Env) (T, error)) Definition[T] {
	return Definition[T]{
		Info:     info,
		Settings: sync.OnceValue(func() *setting.Field { return new(setting.Describe[S]()) }),
		build: func(decoder setting.Decoder, fields *setting.Field, value *setting.Value, env *Env) (T, fault.List, error) {
			var settings S
			decoded := decoder.Decode(fields, value, &settings)
			built, err := construct(settings, env)
			return built, decoded, err
		},
	}
}

// DefineElsewhere is Define for a connector in another program, which has to be asked for its field tree and may fail to give it.
// The constructor gets the settings as they were written.
func DefineElsewhere[T any](info Info, describe func() (*setting.Field, *fault.Error), construct func(settings *setting.Value, env *Env) (T, error)) Definition[T] {
	describe = sync.OnceValues(describe)
	return Definition[T]{
		Info: info,
		Settings: func() *setting.Field {
			fields, _ := describe()
			return cmp.Or(fields, &setting.Field{Kind: setting.KindObject})
		},
		problem: func() *fault.Error {
			_, problem := describe()
			return problem
		},
		build: func(decoder setting.Decoder, fields *setting.Field, settings *setting.Value, env *Env) (T, fault.List, error) {
			decoded := decoder.Check(fields, settings)
			built, err := construct(settings, env)
			return built, decoded, err
		},
	}
}

// Problem says why it cannot be used at all, if it cannot.
func (d Definition[T]) Problem() *fault.Error {
	if d.problem == nil || d.problem() == nil {
		return nil
	}
	return new(*d.problem())
}

// Build makes a connector from its settings. It is usable only if there are no findings.
func (d Definition[T]) Build(decoder setting.Decoder, settings *setting.Value, env *Env) (built T, _ fault.List) {
	if problem := d.Problem(); problem != nil {
		return built, fault.List{settings.Locate(problem)}
	}
	var constructed fault.List
	built, decoded, err := d.build(decoder, d.Settings(), settings, env)
	constructed.Add(err, fault.FieldInvalid)

	findings := slices.Clone(decoded)
	for _, finding := range constructed {
		// The constructor knows a misspelt key by its right name.
		for _, earlier := range decoded {
			if earlier.Fix != nil && earlier.Fix.Op == fault.FixRename && finding.ConfigPath == fault.Pointer(earlier.Fix.Value) {
				finding.ConfigPath, finding.Fix = earlier.ConfigPath, nil
			}
		}
		if !slices.ContainsFunc(decoded, func(earlier *fault.Error) bool { return explains(earlier, finding) }) && !d.unresolved(settings, finding) {
			findings = append(findings, settings.Locate(finding))
		}
	}
	return built, findings
}

// explains reports whether later is only an echo of a value that could not be decoded.
func explains(earlier, later *fault.Error) bool {
	if earlier.Code == fault.FieldUnknown || earlier.Code == fault.FieldRenamed {
		return false
	}
	inside := func(a, b string) bool { return strings.HasPrefix(a+"/", b+"/") }
	return inside(later.ConfigPath, earlier.ConfigPath) || inside(earlier.ConfigPath, later.ConfigPath)
}

// unresolved reports whether the finding is about a value that is not known yet.
// In SQL and expressions a directive is a placeholder, and the text around it can still be judged.
func (d Definition[T]) unresolved(settings *setting.Value, finding *fault.Error) bool {
	value, _ := settings.Find(finding.ConfigPath) // one that stands for a list of one is found in its item's place
	if !value.Pending() {
		return false
	}
	key, _, _ := strings.Cut(strings.TrimPrefix(finding.ConfigPath, "/"), "/")
	field := d.Settings().Member(key)
	for field != nil && field.Item != nil {
		field = field.Item
	}
	return field == nil || (field.Role != setting.RoleSQL && field.Role != setting.RoleExpression)
}

// Catalog is the connectors and transforms that a binary has.
type Catalog struct {
	Sources    []Definition[Source]
	Transforms []Definition[Transform]
	Sinks      []Definition[Sink]
}

// Find returns the definition with this name.
func Find[T any](definitions []Definition[T], name string) (Definition[T], bool) {
	i := slices.IndexFunc(definitions, func(d Definition[T]) bool { return d.Name == name })
	if i < 0 {
		return Definition[T]{}, false
	}
	return definitions[i], true
}

// Names lists the definitions' names.
func Names[T any](definitions []Definition[T]) []string {
	names := make([]string, len(definitions))
	for i, d := range definitions {
		names[i] = d.Name
	}
	return names
}

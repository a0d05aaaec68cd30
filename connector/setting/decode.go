package setting

import (
	"cmp"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// Decoder fills a struct from a Value and reports every fault at once.
type Decoder struct {
	// Strict wants each scalar in its JSON type. Otherwise its text decides, as
	// YAML's authors expect, and one item stands for a list of one.
	Strict bool
	// Beside has the keys that the caller took from the same map, to be suggested too.
	Beside []Field
	// Visit sees each scalar and its resolved text before it is stored, and may refuse it.
	Visit func(field *Field, text string) *fault.Error
}

// Decode fills target, a pointer to the struct that root describes. Whatever can
// be decoded is, so that the caller can go on to find more faults.
func (d Decoder) Decode(root *Field, value *Value, target any) fault.List {
	run := decoding{Decoder: d}
	run.decode(root, value, reflect.ValueOf(target).Elem(), "")
	return run.findings
}

type decoding struct {
	Decoder
	findings fault.List
}

func (d *decoding) report(path string, at Position, err *fault.Error) {
	d.findings = append(d.findings, at.Mark(err.Under(path)))
}

// label names the setting at path in a message.
func label(path string) string {
	if path == "" {
		return "the value"
	}
	return pointerUnescaper.Replace(strings.ReplaceAll(path[1:], "/", "."))
}

func (d *decoding) decode(f *Field, v *Value, target reflect.Value, path string) {
	if f.Kind == KindAny {
		target.Set(reflect.ValueOf(v))
		return
	}
	if target.Kind() == reflect.Pointer {
		target.Set(reflect.New(target.Type().Elem()))
		target = target.Elem()
	}
	scalar := v.Shape == Text || v.Shape == Number || v.Shape == Bool
	switch {
	case f.Kind == KindObject && (v.Shape == Map || v.Shape == Null):
		d.object(f, v, target, path)
	case f.Kind == KindMap && v.Shape == Map:
		target.Set(reflect.MakeSlice(target.Type(), len(v.Entries), len(v.Entries)))
		for i, entry := range v.Entries {
			target.Index(i).Field(0).SetString(entry.Key)
			d.decode(f.Item, entry.Value, target.Index(i).Field(1), path+fault.Pointer(entry.Key))
		}
	case f.Kind == KindList && v.Shape == List:
		target.Set(reflect.MakeSlice(target.Type(), len(v.Items), len(v.Items)))
		for i, item := range v.Items {
			d.decode(f.Item, item, target.Index(i), path+"/"+strconv.Itoa(i))
		}
	case f.All != "" && v.Shape == Bool:
		if strings.EqualFold(v.Text, "true") {
			target.Set(reflect.ValueOf([]string{f.All}))
		}
	case f.Kind == KindList && f.Item.Kind == KindString && scalar && (!d.Strict || f.All != ""):
		target.Set(reflect.MakeSlice(target.Type(), 1, 1))
		d.decode(f.Item, v, target.Index(0), path)
	case scalar && f.shape() <= Bool && (!d.Strict || f.shape() == v.Shape):
		if err := d.scalar(f, v, target, label(path)); err != nil {
			d.report(path, v.Position, err)
		}
	case f.Kind == KindString && v.Shape == Null && v.Text != "":
		err := fault.New(fault.FieldInvalid, "%s must be text, and YAML reads %s as no value", label(path), v.Text).Suggest("Put it in quotes: %q.", v.Text)
		if f.Role == "" && f.Choices == nil {
			err.WithFix(fault.FixSet, v.Text)
		}
		d.report(path, v.Position, err)
	default:
		d.report(path, v.Position, fault.New(fault.FieldInvalid, "%s must be %s, not %s", label(path), f.shape(), v.Shape).
			Suggest("%s", f.advice()))
	}
}

func (f *Field) shape() Shape {
	switch f.Kind {
	case KindString:
		return Text
	case KindInt, KindFloat:
		return Number
	case KindBool:
		return Bool
	case KindList:
		return List
	default:
		return Map
	}
}

// advice says what a right value looks like.
func (f *Field) advice() string {
	switch {
	case f.Choices != nil:
		return fault.Choose("", f.Choices)
	case f.Example != "":
		return "For example, " + f.Name + ": " + f.Example
	}
	return strings.TrimSpace("Give " + f.shape().String() + ". " + f.Doc)
}

func (d *decoding) object(f *Field, v *Value, target reflect.Value, path string) {
	// A key that is only misspelt is decoded under its right name, which finds
	// the faults in its value and avoids a second finding that it is missing.
	meant, claimed := map[string]Entry{}, map[string]*fault.Error{}
	for _, entry := range v.Entries {
		name := entry.Key
		if f.Member(name) == nil {
			name = d.unknownKey(f, v, entry, path, claimed)
		}
		// YAML reads the choice in "on_error: null" as no value.
		if member := f.Member(name); member != nil && entry.Value.Shape == Null && slices.Contains(member.Choices, entry.Value.Text) {
			entry.Value = &Value{Shape: Text, Text: entry.Value.Text, Position: entry.Value.Position}
		}
		if name != "" && entry.Value.Shape != Null {
			meant[name] = entry
		}
	}
	for i := range f.Fields {
		member := &f.Fields[i]
		slot := target.FieldByIndex(member.index)
		switch entry, given := meant[member.Name]; {
		case given:
			d.decode(member, entry.Value, slot, path+fault.Pointer(entry.Key))
		case member.Required:
			at := path + fault.Pointer(member.Name)
			d.report(at, v.Position, fault.New(fault.FieldRequired, "%s is required", label(at)).Suggest("Add %s. %s", member.Name, member.advice()))
		case member.Default != "":
			defaults := decoding{}
			defaults.decode(member, member.defaultValue(), slot, "")
		}
	}
}

func (f *Field) defaultValue() *Value {
	if f.Kind == KindList {
		list := &Value{Shape: List}
		for _, item := range commaList(f.Default) {
			list.Items = append(list.Items, &Value{Shape: Text, Text: item})
		}
		return list
	}
	if f.Default == "${stream}" {
		return &Value{Shape: Text, Text: f.Default, Parts: []Part{{Kind: Stream}}}
	}
	return &Value{Shape: Text, Text: f.Default}
}

// unknownKey reports the key and returns the name that it surely stands for, if any.
// Claimed has the findings of the earlier keys, by the names that they stand for.
func (d *decoding) unknownKey(f *Field, v *Value, entry Entry, path string, claimed map[string]*fault.Error) string {
	if path == "" {
		f = &Field{Fields: slices.Concat(f.Fields, d.Beside)}
	}
	names := f.Names()
	err := fault.New(fault.FieldUnknown, "unknown key %s", fault.Quote(entry.Key)).Suggest("%s", fault.Choose(entry.Key, names))
	name := fault.Nearest(entry.Key, names)
	if i := slices.IndexFunc(f.Fields, func(m Field) bool { return slices.Contains(m.Formerly, entry.Key) }); i >= 0 {
		name = f.Fields[i].Name
		err = fault.New(fault.FieldRenamed, "%s is called %q here", fault.Quote(entry.Key), name).Suggest("Rename it to %q.", name)
	}
	d.report(path+fault.Pointer(entry.Key), entry.Position, err)
	switch rival := claimed[name]; {
	case name == "":
	case v.Get(name) != nil:
		err.Suggest("It seems to stand for %q, which is given too. Keep one of them.", name)
	case rival != nil:
		rival.Fix = nil
		rival.Suggest("%s", err.Suggest("It seems to stand for %q, and so does another key. Keep one of them, under that name.", name).Suggestion)
	default:
		claimed[name] = err.WithFix(fault.FixRename, name)
		return name
	}
	return ""
}

func (d *decoding) scalar(f *Field, v *Value, target reflect.Value, name string) *fault.Error {
	template := Template{v.Parts}
	if v.Parts == nil {
		template = Plain(v.Text)
	}
	text := template.For("${stream}")
	if f.Role == RoleURL {
		text = template.url()
	}
	if d.Visit != nil {
		if err := d.Visit(f, text); err != nil {
			return err
		}
	}
	switch {
	case f.Required && template.Empty() && !d.Strict:
		return fault.New(fault.FieldRequired, "%s is empty", name).Suggest("%s", f.advice())
	case target.Type() == templateType:
		target.Set(reflect.ValueOf(template))
		return nil
	case template.PerStream():
		return fault.New(fault.FieldInvalid, "%s cannot use ${stream}", name).
			Suggest("${stream} works in a sink's table or path, and in expressions. Write $${stream} for the text itself.")
	case template.Pending():
		if target.Kind() == reflect.String {
			target.SetString(text)
		}
		return nil
	}
	shown := fault.Quote(v.Text)
	if f.Secret {
		shown = "its value"
	}
	switch f.Kind {
	case KindString:
		return storeText(f, v, text, target, name, shown)
	case KindBool:
		if !strings.EqualFold(text, "true") && !strings.EqualFold(text, "false") {
			return fault.New(fault.FieldInvalid, "%s must be true or false, not %s", name, shown).Suggest("Write true or false.")
		}
		target.SetBool(strings.EqualFold(text, "true"))
		return nil
	default:
		return storeNumber(f, v, text, target, name, shown)
	}
}

func storeText(f *Field, v *Value, text string, target reflect.Value, name, shown string) *fault.Error {
	choice := slices.Index(f.Choices, text)
	switch {
	case f.MaxBytes > 0 && len(text) > f.MaxBytes:
		cut := strings.TrimRightFunc(strings.TrimSuffix(fault.Cut(text, f.MaxBytes), "…"), unicode.IsSpace)
		return f.clamped(v, cut, fault.New(fault.FieldTooLong, "%s has %d bytes; the limit is %d", name, len(text), f.MaxBytes).
			Suggest("Shorten it to %d bytes.", f.MaxBytes))
	case f.Choices != nil && choice < 0:
		err := fault.New(fault.FieldInvalid, "%s cannot be %s", name, shown).Suggest("%s", fault.Choose(v.Text, f.Choices))
		if meant := cmp.Or(fault.Nearest(v.Text, f.Choices), completion(v.Text, f.Choices)); meant != "" {
			err.Suggest("Did you mean %q?", meant).WithFix(fault.FixSet, meant)
		}
		return err
	case target.CanUint():
		target.SetUint(uint64(choice))
	default:
		target.SetString(text)
	}
	return nil
}

// completion returns the one choice that text is the start of, as stop is of stopped.
func completion(text string, choices []string) string {
	const shortest = 3
	choices = slices.DeleteFunc(slices.Clone(choices), func(choice string) bool { return !strings.HasPrefix(choice, strings.ToLower(text)) })
	if len(text) < shortest || len(choices) != 1 {
		return ""
	}
	return choices[0]
}

// clamped offers the value at the bound as err's fix, if the field allows that and no directive gave the value.
func (f *Field) clamped(v *Value, atBound string, err *fault.Error) *fault.Error {
	if f.Clamp && v.Parts == nil {
		err.WithFix(fault.FixSet, atBound)
	}
	return err
}

func storeNumber(f *Field, v *Value, text string, target reflect.Value, name, shown string) *fault.Error {
	number, wanted := record.NewColumn(record.Float, 1), "a number"
	if f.Kind == KindInt {
		number, wanted = record.NewColumn(record.Int, 1), "a whole number"
	}
	invalid := fault.New(fault.FieldInvalid, "%s must be %s, not %s", name, wanted, shown).Suggest("%s", f.advice())
	if number.AppendParsed([]byte(strings.ReplaceAll(text, "_", ""))) != nil {
		return invalid
	}
	var value float64
	if f.Kind == KindInt {
		value = float64(number.Ints[0])
	} else {
		value = number.Floats[0]
	}
	switch least, most := *cmp.Or(f.Min, new(-math.MaxFloat64)), *cmp.Or(f.Max, new(math.MaxFloat64)); {
	case math.IsNaN(value) || math.IsInf(value, 0):
		return invalid
	case value < least:
		limit := string(record.AppendFloat(nil, least))
		return f.clamped(v, limit, fault.New(fault.FieldInvalid, "%s is %s, below the least allowed", name, shown).Suggest("Give %s or more.", limit))
	case value > most:
		limit := string(record.AppendFloat(nil, most))
		return f.clamped(v, limit, fault.New(fault.FieldInvalid, "%s is %s, above the most allowed", name, shown).Suggest("Give %s or less.", limit))
	case f.Kind == KindInt:
		target.SetInt(number.Ints[0])
	default:
		target.SetFloat(value)
	}
	return nil
}

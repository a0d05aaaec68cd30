package dialect

import (
	"slices"
	"strconv"

	"github.com/penstock-io/penstock/connector/setting"
)

// Text makes a native text of the value from.
func Text(from *setting.Value, text string) *setting.Value {
	return &setting.Value{Shape: setting.Text, Text: text, Position: from.Position}
}

// List makes a native list of the value from.
func List(from *setting.Value, items ...*setting.Value) *setting.Value {
	return &setting.Value{Shape: setting.List, Items: items, Position: from.Position}
}

// Bool makes a native truth value of the value from.
func Bool(from *setting.Value, truth bool) *setting.Value {
	return &setting.Value{Shape: setting.Bool, Text: strconv.FormatBool(truth), Position: from.Position}
}

// Int makes a native whole number of the value from.
func Int[N int | int64](from *setting.Value, n N) *setting.Value {
	return &setting.Value{Shape: setting.Number, Text: strconv.FormatInt(int64(n), 10), Position: from.Position}
}

// Float makes a native number of the value from.
func Float(from *setting.Value, n float64) *setting.Value {
	return &setting.Value{Shape: setting.Number, Text: strconv.FormatFloat(n, 'f', -1, 64), Position: from.Position}
}

// Block is a native map that is being made.
type Block struct{ *setting.Value }

// NewBlock makes an empty one of the value from.
func NewBlock(from *setting.Value) Block {
	return Block{&setting.Value{Shape: setting.Map, Position: from.Position}}
}

// Set adds or replaces a key, unless the value is nil, and returns b.
func (b Block) Set(key string, value *setting.Value) Block {
	if value == nil {
		return b
	}
	entry := setting.Entry{Key: key, Value: value, Position: value.Position}
	if i := slices.IndexFunc(b.Entries, func(e setting.Entry) bool { return e.Key == key }); i >= 0 {
		b.Entries[i] = entry
	} else {
		b.Entries = append(b.Entries, entry)
	}
	return b
}

// SetText is Set for a text that follows from the block as a whole.
func (b Block) SetText(key, text string) Block { return b.Set(key, Text(b.Value, text)) }

// MostDeadLetters is the highest max that a native dlq takes.
const MostDeadLetters = 100_000

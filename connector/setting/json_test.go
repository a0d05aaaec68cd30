package setting

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"
)

func FuzzParseJSONAgreesWithTheStandardLibrary(f *testing.F) {
	f.Add([]byte(`{"a": [1.50, -0e+3, "\u00e9\n", null, true], "": {"b": "${x}"}}`))
	decoded := func(text []byte) (value any) {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		return []any{decoder.Decode(&value), value}
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		value, err := ParseJSON(text)
		if err == nil && !reflect.DeepEqual(decoded(value.JSON()), decoded(text)) {
			t.Errorf("it was read as %s", value.JSON())
		} else if err != nil && err.Line < 1 {
			t.Errorf("%v has no line", err)
		}
	})
}

package rawjson

import (
	"encoding/json"
	"reflect"
	"testing"
)

func FuzzCursorAgreesWithTheStandardLibrary(f *testing.F) {
	for _, seed := range []string{`[]`, ` { } `, `[1, "a\"]" ,[2,{"b":"\\"}] , null ]`, "{\"a\" :\t-1e3\n,\"b\":{\"c\":[ ]},\"\":true}"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if !json.Valid(text) {
			return
		}
		var elements, wantElements []json.RawMessage
		members, wantMembers := map[string]json.RawMessage{}, map[string]json.RawMessage{}
		switch text = Trim(text); text[0] {
		case '[':
			for items := Open(text); items.Next(); {
				elements = append(elements, items.Value)
			}
			if err := json.Unmarshal(text, &wantElements); err != nil || Count(text) != len(wantElements) ||
				(len(elements) > 0 && !reflect.DeepEqual(elements, wantElements)) {
				t.Fatalf("got %q, want %q (%v)", elements, wantElements, err)
			}
		case '{':
			for items := Open(text); items.Next(); {
				var name string
				if err := json.Unmarshal(items.Key, &name); err != nil {
					t.Fatal(err)
				}
				members[name] = items.Value
			}
			if err := json.Unmarshal(text, &wantMembers); err != nil || !reflect.DeepEqual(members, wantMembers) {
				t.Fatalf("got %q, want %q (%v)", members, wantMembers, err)
			}
		}
	})
}

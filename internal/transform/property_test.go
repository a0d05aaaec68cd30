package transform_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/internal/property"
)

func drawJSON(r *rapid.T, depth int) string {
	var items []string
	switch shape := rapid.IntRange(0, 3).Draw(r, "shape"); {
	case depth == 0 || (shape == 0 && depth < 3):
		return rapid.SampledFrom([]string{`null`, `true`, `1`, `2`, `9007199254740993`, `0.10`, `"7"`, `"[1]"`, `"long enough"`, `[]`, `{}`}).Draw(r, "leaf")
	case shape == 1:
		for range rapid.IntRange(0, 3).Draw(r, "length") {
			items = append(items, drawJSON(r, depth-1))
		}
		return "[" + strings.Join(items, ",") + "]"
	}
	for _, name := range []string{"a", "b"} {
		if rapid.Bool().Draw(r, "present") {
			items = append(items, fmt.Sprintf("%q:%s", name, drawJSON(r, rapid.IntRange(0, depth-1).Draw(r, "depth"))))
		}
	}
	return "{" + strings.Join(items, ",") + "}"
}

func drawRows(r *rapid.T) (drawn rows) {
	for id := range rapid.IntRange(1, 12).Draw(r, "rows") {
		drawn = append(drawn, []any{id, rapid.SampledFrom([]any{raw(drawJSON(r, 3)), raw(drawJSON(r, 3)), nil, absent}).Draw(r, "cell")})
	}
	return drawn
}

// objects decodes the rows, since the order of an open schema's columns follows the values.
func objects(r *rapid.T, o outcome) (decoded []map[string]any) {
	for _, line := range connectortest.Lines(o.batches...) {
		var object map[string]any
		decoder := json.NewDecoder(bytes.NewReader([]byte(line)))
		if decoder.UseNumber(); decoder.Decode(&object) != nil {
			r.Fatalf("%s is not JSON", line)
		}
		decoded = append(decoded, object)
	}
	return decoded
}

func TestBatchSizeChangesNoRow(t *testing.T) {
	const lenient = `, "ignore_missing": true}`
	steps := []string{
		`filter {"where": "$env?.j_a != nil"}`, `filter {"where": "$env?.j_a > 1"}`, `set {"columns": {"j_b": "$env?.j_a ?? 0"}}`,
		`set {"columns": {"n": "$env?.j_a + 1"}}`, `set {"columns": {"n": "len($env?.j_b)"}}`, `set {"columns": {"n": "$env?.j_b?.[0]"}}`,
		`select {"columns": ["j_a", "id"]` + lenient, `drop {"columns": ["j_b"]` + lenient, `rename {"columns": {"j_b": "c"}` + lenient,
		`cast {"columns": {"j_a": "int"}` + lenient, `cast {"columns": {"j_a": "string", "j_b": "decimal"}, "on_error": "null"` + lenient,
		`json_parse {"columns": ["j_a"]` + lenient, `json_encode {"columns": ["j_b"]` + lenient, `explode {"column": "j_a"` + lenient,
		`explode {"column": "j_b", "on_empty": "drop"` + lenient, `flatten {"separator": "."}`,
		`mask {"columns": ["j_a"], "method": "hash", "key": "k"` + lenient, `mask {"columns": ["j_b"], "method": "partial"` + lenient,
	}
	property.Check(t, func(r *rapid.T) {
		pipeline := []string{`flatten {"depth": 1}`}
		for _, step := range rapid.SliceOfNDistinct(rapid.SampledFrom(steps), 1, 4, rapid.ID).Draw(r, "steps") {
			pipeline = append(pipeline, step+rapid.SampledFrom([]string{"", "", " when id % 2 == 0", " when $env?.j_b != nil"}).Draw(r, "when"))
		}
		batch := connectortest.Batch(t, "id:int j:json", drawRows(r)...)
		small, large := run(t, strings.Join(pipeline, "\n"), batch, 1), run(t, strings.Join(pipeline, "\n"), batch, 1000)
		if small.err != nil || large.err != nil || !reflect.DeepEqual(objects(r, small), objects(r, large)) || !slices.Equal(small.rejected, large.rejected) {
			r.Fatalf("%s\nof %s\nat size 1 (%v, rejected %v):\n%s\nat size 1000 (%v, rejected %v):\n%s", strings.Join(pipeline, "\n"), connectortest.Lines(batch),
				small.err, small.rejected, small.lines(), large.err, large.rejected, large.lines())
		}
	})
}

func TestFlattenLosesNothing(t *testing.T) {
	property.Check(t, func(r *rapid.T) {
		batch := connectortest.Batch(t, "id:int j:json", drawRows(r)...)
		var rebuilt []map[string]any
		for _, flat := range objects(r, run(t, `flatten {}`, batch, 1000)) {
			row := map[string]any{}
			for name, value := range flat {
				object, path := row, strings.Split(name, "_")
				for _, key := range path[:len(path)-1] {
					inner, made := object[key].(map[string]any)
					if !made {
						inner = map[string]any{}
					}
					object[key], object = inner, inner
				}
				object[path[len(path)-1]] = value
			}
			rebuilt = append(rebuilt, row)
		}
		if want := objects(r, run(t, `filter {"where": "true"}`, batch, 1000)); !reflect.DeepEqual(rebuilt, want) {
			r.Fatalf("got %v, want %v", rebuilt, want)
		}
	})
}

package transform_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/transform"
	"github.com/penstock-io/penstock/record"
)

type raw = json.RawMessage

var absent = record.Missing{}

func try(t testing.TB, name, settings string) (connector.Transform, fault.List) {
	t.Helper()
	definition, known := connector.Find(transform.All(), name)
	if !known {
		t.Fatalf("there is no transform %q", name)
	}
	return connectortest.Try(t, definition, &connector.Env{}, settings)
}

// build reads one transform from each line: its type, its settings, and perhaps " when " and a condition.
func build(t testing.TB, steps string) []connector.Transform {
	t.Helper()
	var transforms []connector.Transform
	for line := range strings.Lines(steps) {
		step, condition, conditional := strings.Cut(strings.TrimSpace(line), " when ")
		name, settings, _ := strings.Cut(step, " ")
		built, findings := try(t, name, settings)
		err := findings.Err()
		if conditional && err == nil {
			built, err = transform.When(setting.Plain(condition), built)
		}
		if err != nil {
			t.Fatalf("%s: %v", line, err)
		}
		transforms = append(transforms, built)
	}
	return transforms
}

// outcome is what a run gave. rejected holds the positions of the rejected rows, and causes why.
type outcome struct {
	batches  []*record.Batch
	rejected []int64
	causes   fault.List
	err      error
}

func (o outcome) lines() string { return strings.Join(connectortest.Lines(o.batches...), "\n") }

// run sends an empty batch and then the rows through the steps, as the engine does, and holds each step to the contract.
func run(t testing.TB, steps string, input *record.Batch, size int) (o outcome) {
	t.Helper()
	transforms := build(t, steps)
	unmatched, batches := make([]connector.Unmatched, len(transforms)), []*record.Batch{input.Slice(0, 0)}
	for start := 0; start < input.Rows; start += size {
		batches = append(batches, input.Slice(start, min(start+size, input.Rows)))
	}
	for _, batch := range batches {
		for i, step := range transforms {
			binding, err := step.Bind(batch.Stream, batch.Schema)
			if err != nil {
				return outcome{err: err}
			}
			before := connectortest.Lines(batch)
			applied, err := binding.Apply(batch, func(row int, cause *fault.Error) error {
				o.rejected, o.causes = append(o.rejected, batch.Origin.Position(row)), append(o.causes, cause)
				return nil
			})
			if err != nil {
				return outcome{err: err}
			}
			if !slices.Equal(before, connectortest.Lines(batch)) {
				t.Fatalf("step %d changed its input", i)
			}
			checkContract(t, binding, batch, applied)
			unmatched[i].Saw(binding, batch.Rows)
			batch = applied.Batch
		}
		o.batches = append(o.batches, batch)
	}
	for i := range unmatched {
		if err := unmatched[i].Err(); err != nil {
			return outcome{err: err}
		}
	}
	slices.Sort(o.rejected)
	return o
}

func checkContract(t testing.TB, binding *connector.Binding, in *record.Batch, applied connector.Applied) {
	t.Helper()
	out := applied.Batch
	if err := new(connectortest.Collector).Emit(out); err != nil {
		t.Fatal(err)
	}
	if (in.Rows == 0 || !binding.Schema.Open) && !out.Schema.Equal(binding.Schema) {
		t.Fatalf("got the schema %+v, but was promised %+v", out.Schema, binding.Schema)
	}
	if (applied.From == nil && out.Rows != in.Rows) || (applied.From != nil && len(applied.From) != out.Rows) || !slices.IsSorted(applied.From) {
		t.Fatalf("From is %v for %d rows from %d", applied.From, out.Rows, in.Rows)
	}
	for row, from := range applied.From {
		if out.Origin.Position(row) != in.Origin.Position(from) {
			t.Fatalf("row %d has the origin %d, not %d", row, out.Origin.Position(row), in.Origin.Position(from))
		}
	}
	for _, name := range out.Schema.Names() {
		if inputs := binding.Inputs(name); slices.ContainsFunc(inputs, func(input string) bool { return in.Schema.Index(input) < 0 }) {
			t.Fatalf("%s is fed by %v, which are not all among %v", name, inputs, in.Schema.Names())
		}
	}
}

// describe shows a schema as connectortest.Batch reads it.
func describe(schema *record.Schema) string {
	var columns []string
	for _, field := range schema.Fields {
		column := field.Name + ":" + field.Type.String()
		if field.Mixed {
			column = field.Name + ":mixed"
		} else if field.Untyped {
			column = field.Name + ":untyped"
		}
		if slices.Contains(schema.Key, field.Name) {
			column = "*" + column
		}
		columns = append(columns, column)
	}
	return strings.Join(columns, " ")
}

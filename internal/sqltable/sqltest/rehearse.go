package sqltest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// Scenario is a run that is first rehearsed.
type Scenario struct {
	Name, Setup, Settings string
	// Batches are written as for Rows.
	Batches []string
	// Effects lists what the rehearsal reports, as Outcome.Summary has it.
	Effects string
	// Fails is the code with which both end, and Row the number of the row that both blame.
	Fails fault.Code
	Row   int64
}

// Rows makes batches from text such as "orders: *id:int name:string | 1,a | 2,". The stream is optional.
// An empty cell is NULL, and a dash is absent. Rows are numbered through all the batches.
func (d *Database) Rows(texts ...string) (batches []*record.Batch) {
	d.Helper()
	first := int64(1)
	for _, text := range texts {
		lines := strings.Split(text, " | ")
		stream, columns, named := strings.Cut(lines[0], ": ")
		if !named {
			stream, columns = "rows", stream
		}
		var rows [][]any
		for _, line := range lines[1:] {
			var row []any
			for cell := range strings.SplitSeq(line, ",") {
				special, isSpecial := map[string]any{"": nil, "-": absent}[cell]
				if row = append(row, cell); isSpecial {
					row[len(row)-1] = special
				}
			}
			rows = append(rows, row)
		}
		batch := d.Batch(columns, rows...)
		batch.Stream, batch.Origin = stream, record.Origin{File: stream, Lines: true, First: first}
		batches, first = append(batches, batch), first+int64(batch.Rows)
	}
	return batches
}

// Outcome is how a run or a rehearsal went.
type Outcome struct {
	Effects  []connector.Effect
	Warnings fault.List
	Err      error
}

// Summary has each effect's action, and then its column or its number of rows.
func (o *Outcome) Summary() string {
	var effects []string
	for _, effect := range o.Effects {
		text := strings.TrimSpace(string(effect.Action) + " " + effect.Column)
		if effect.Rows != nil {
			text += fmt.Sprint(" ", *effect.Rows)
		}
		effects = append(effects, text)
	}
	return strings.Join(effects, ", ")
}

// DDL lists the statements of all effects.
func (o *Outcome) DDL() (statements []string) {
	for _, effect := range o.Effects {
		statements = append(statements, effect.DDL...)
	}
	return statements
}

func (o *Outcome) code() fault.Code {
	if o.Err == nil {
		return ""
	}
	return fault.From(o.Err, "uncoded").Code
}

// play ends at the first row that is rejected, as a run does.
func (d *Database) play(o *Outcome, open func(context.Context, connector.OpenRequest) (connector.Writer, error), request connector.OpenRequest, batches []*record.Batch) {
	request.Warn = func(warning *fault.Error) { o.Warnings = append(o.Warnings, warning) }
	writer, err := open(d.Context(), request)
	if o.Err = err; err != nil {
		return
	}
	for i := 0; i < len(batches) && o.Err == nil; i++ {
		o.Err = writer.Write(d.Context(), batches[i], connectortest.Fail(batches[i]))
	}
	if o.Err == nil {
		o.Err = writer.Commit(d.Context())
	}
	if err := writer.Close(); err != nil {
		d.Error(err)
	}
}

// Rehearse rehearses a run, and fails the test if that changes anything.
func (d *Database) Rehearse(settings string, request connector.OpenRequest, batches ...*record.Batch) *Outcome {
	d.Helper()
	o, before := &Outcome{}, d.State()
	d.play(o, func(ctx context.Context, request connector.OpenRequest) (connector.Writer, error) {
		return d.NewSink(settings).(connector.Rehearser).Rehearse(ctx, request, func(effect connector.Effect) { o.Effects = append(o.Effects, effect) })
	}, request, batches)
	if d.State() != before {
		d.Error("the rehearsal changed the database")
	}
	return o
}

// Agree rehearses a run and then makes it, and fails the test unless both end with the code. It returns the rehearsal and the run.
func (d *Database) Agree(settings string, fails fault.Code, batches ...*record.Batch) (rehearsal, run *Outcome) {
	d.Helper()
	rehearsal, run = d.Rehearse(settings, connector.OpenRequest{}, batches...), &Outcome{}
	d.play(run, d.NewSink(settings).Open, connector.OpenRequest{}, batches)
	if rehearsal.code() != fails || run.code() != fails {
		d.Fatalf("want %q\nthe rehearsal gave %q: %v\nthe run gave %q: %v", fails, rehearsal.code(), rehearsal.Err, run.code(), run.Err)
	}
	return rehearsal, run
}

// Rehearse plays each scenario on a new database. The rehearsed DDL is then run on its twin, which must come out the same.
func Rehearse(t *testing.T, open func(testing.TB) *Database, scenarios ...Scenario) {
	for _, s := range scenarios {
		t.Run(s.Name, func(t *testing.T) {
			d := open(t)
			if slices.ContainsFunc(d.Lacks, func(sql string) bool { return strings.Contains(s.Setup, sql) }) {
				t.Skip("the database has no such table")
			} else if s.Setup != "" {
				d.Query(s.Setup)
			}
			rehearsal, run := d.Agree(s.Settings, s.Fails, d.Rows(s.Batches...)...)
			if got := rehearsal.Summary(); got != s.Effects {
				t.Errorf("reported %q, want %q", got, s.Effects)
			}
			for _, o := range []*Outcome{rehearsal, run} {
				if s.Row > 0 && fault.From(o.Err, "").Line != s.Row {
					t.Errorf("%v, want row %d", o.Err, s.Row)
				}
			}
			if ddl := rehearsal.DDL(); s.Fails == "" && ddl != nil {
				twin := open(t)
				twin.Query(strings.Join(slices.Concat([]string{s.Setup}, ddl), ";\n"))
				if got, want := twin.Definitions(), d.Definitions(); got != want {
					t.Errorf("%q gave:\n%s\nbut the run:\n%s", ddl, got, want)
				}
			}
		})
	}
}

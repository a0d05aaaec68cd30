package plugin

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/wire"
	"github.com/penstock-io/penstock/record"
)

// linger is how long an instance is kept without work. Nothing tells a transform that its run has ended.
const linger = 2 * time.Second

// transform gives each batch to an instance that no other is using.
type transform struct {
	*plugin
	setup     wire.Setup
	patience  time.Duration
	memoryMiB int

	mu   sync.Mutex
	idle []idleInstance
}

type idleInstance struct {
	*session
	expiry *time.Timer
}

func (p *plugin) newTransform(settings *setting.Value, _ *connector.Env) (connector.Transform, error) {
	var limits processorLimits
	var findings fault.List
	t := &transform{plugin: p, setup: p.part(wire.Transform, settings, &limits)}
	t.patience, t.memoryMiB = timeout(limits.Timeout, 5*time.Minute, &findings), cmp.Or(limits.MemoryMiB, usualMemoryMiB)
	// The constructor can reach nothing, so it may judge any text.
	s, err := t.take()
	if findings.Add(err, fault.FieldInvalid); err == nil {
		t.release(s)
	}
	return t, findings.Err()
}

func (t *transform) take() (*session, error) {
	t.mu.Lock()
	for len(t.idle) > 0 {
		last := t.idle[len(t.idle)-1]
		if t.idle = t.idle[:len(t.idle)-1]; last.expiry.Stop() {
			t.mu.Unlock()
			return last.session, nil
		}
	}
	t.mu.Unlock()
	s, err := t.open(t.memoryMiB)
	if err != nil {
		return nil, err
	}
	s.conn.Limit = t.memoryMiB << 20
	if _, err := s.ask(context.Background(), promptly, wire.New(wire.Build, t.setup), nil, nil); err != nil {
		return nil, s.fail(err)
	}
	return s, nil
}

func (t *transform) release(s *session) {
	if s.broken != nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.idle = append(t.idle, idleInstance{s, time.AfterFunc(linger, func() { _ = s.end() })}) // it has no work to fail at
}

// ask has judge look at the answer.
func (t *transform) ask(request wire.Frame, answer any, judge func(wire.Frame) error) error {
	s, err := t.take()
	if err != nil {
		return err
	}
	defer t.release(s)
	frame, err := s.ask(context.Background(), t.patience, request, answer, nil)
	if err != nil {
		return err
	} else if err := judge(frame); err != nil {
		return s.fail(err)
	}
	return nil
}

func (t *transform) Bind(stream string, input *record.Schema) (*connector.Binding, error) {
	var bound wire.Bound
	var schema *record.Schema
	err := t.ask(wire.New(wire.Bind, stream).With(record.NewBatch(stream, input, 0)), &bound, func(wire.Frame) (err error) {
		if schema, err = bound.Schema.Record(); err == nil && slices.Contains(bound.Missing, nil) {
			err = wire.Violate("a missing column without its error")
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	b := &binding{transform: t, Bound: bound, stream: stream, input: input}
	return &connector.Binding{Schema: b.vetted(schema), Inputs: b.inputs, Keeps: b.keeps, Reads: bound.Reads, Drops: bound.Drops, Multiplies: bound.Multiplies, Missing: bound.Missing, Apply: b.apply}, nil
}

type binding struct {
	*transform
	wire.Bound
	stream string
	input  *record.Schema
}

func (b *binding) keeps(column string) bool {
	return b.input.Index(column) >= 0 && slices.Contains(b.Keeps, column)
}

func (b *binding) inputs(column string) []string {
	if b.keeps(column) {
		return []string{column}
	} else if inputs, said := b.Inputs[column]; said {
		return inputs
	}
	return b.input.Names()
}

// vetted leaves a native type only on a column that is kept, since a sink writes that into its DDL.
func (b *binding) vetted(schema *record.Schema) *record.Schema {
	fields := slices.Clone(schema.Fields)
	for i := range fields {
		if fields[i].Native = (record.Native{}); b.keeps(fields[i].Name) {
			fields[i] = b.input.Fields[b.input.Index(fields[i].Name)]
		}
	}
	vetted, _ := record.NewSchema(fields, schema.Key...) // the names have passed that
	vetted.Open = schema.Open || b.input.Open
	return vetted
}

func (b *binding) apply(batch *record.Batch, reject connector.Reject) (connector.Applied, error) {
	var applied wire.Applied
	var made *record.Batch
	// What is known of the rows' origin stays here.
	rows := &record.Batch{Stream: batch.Stream, Schema: batch.Schema, Columns: batch.Columns, Rows: batch.Rows}
	err := b.ask(wire.New(wire.Apply, b.stream).With(rows), &applied, func(answer wire.Frame) error {
		made = answer.Batch
		if err := checkBatch(made); err != nil {
			return err
		}
		for _, field := range made.Schema.Fields {
			if b.keeps(field.Name) && field.Type != b.input.Fields[b.input.Index(field.Name)].Type {
				return wire.Violate("a column %q of another type, though its binding Keeps it", field.Name)
			}
		}
		if made.Rows == 0 && batch.Rows > 0 && applied.From == nil {
			applied.From = []int{}
		}
		return b.account(batch.Rows, made.Rows, applied)
	})
	slices.SortStableFunc(applied.Rejected, func(a, b wire.Rejection) int { return a.Row - b.Row })
	for i := 0; i < len(applied.Rejected) && err == nil; i++ {
		if rejection := applied.Rejected[i]; i == 0 || rejection.Row != applied.Rejected[i-1].Row {
			rejection.Cause.Code = cmp.Or(rejection.Cause.Code, fault.TransformFailed)
			err = reject(rejection.Row, &rejection.Cause)
		}
	}
	if err != nil {
		return connector.Applied{}, err
	}
	if applied.From != nil {
		batch = batch.Take(applied.From)
	}
	return connector.Applied{Batch: batch.With(b.vetted(made.Schema), made.Columns), From: applied.From}, nil
}

// account refuses a result in which a row has gone, or come twice, in a way that the binding did not announce.
func (b *binding) account(given, made int, applied wire.Applied) error {
	if applied.From == nil && made == given && len(applied.Rejected) == 0 {
		return nil
	} else if applied.From == nil || len(applied.From) != made || !slices.IsSorted(applied.From) || (made > 0 && (applied.From[0] < 0 || applied.From[made-1] >= given)) {
		return wire.Violate("%d rows for %d, without saying in order which each came from", made, given)
	}
	const rejected = -1
	copies := make([]int, given)
	for _, row := range applied.From {
		copies[row]++
	}
	for _, rejection := range applied.Rejected {
		if rejection.Row < 0 || rejection.Row >= given || copies[rejection.Row] > 0 {
			return wire.Violate("a rejection of a row that it was not given, or has passed on")
		}
		copies[rejection.Row] = rejected
	}
	if !b.Drops && slices.Contains(copies, 0) {
		return wire.Violate("nothing for a row that it has not rejected, and its binding has no Drops")
	} else if !b.Multiplies && slices.ContainsFunc(copies, func(count int) bool { return count > 1 }) {
		return wire.Violate("several rows for one, and its binding has no Multiplies")
	}
	return nil
}

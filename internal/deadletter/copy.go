package deadletter

import (
	"context"
	"errors"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/governance"
	"github.com/penstock-io/penstock/internal/spec"
	"github.com/penstock-io/penstock/internal/store"
	"github.com/penstock-io/penstock/record"
)

var copyFields = []record.Field{
	{Name: "id"}, {Name: "pipeline"}, {Name: "at", Type: record.TimestampTZ}, {Name: "code"}, {Name: "message"},
	{Name: "stream"}, {Name: "stage"}, {Name: "transform"}, {Name: "file"}, {Name: "line", Type: record.Int}, {Name: "op"}, {Name: "position"},
	{Name: "record", Type: record.JSON}, {Name: "text"}, {Name: "sink"},
}

// copyFieldsOf has the sink only where there are several, so that other pipelines' copies keep their columns.
func copyFieldsOf(lane *engine.Lane) []record.Field {
	if lane.SinkID == "" {
		return copyFields[:len(copyFields)-1]
	}
	return copyFields
}

// copyOut gives the dlq sink the letters that it lacks. The store has them, so a failure is only a warning, and the
// next new letter or the next run tries again.
func (k *Keeper) copyOut(ctx context.Context) {
	dlq := &k.pipeline.DLQ
	if dlq.Sink == nil || !k.uncopied {
		return
	}
	k.uncopied = false
	k.copying.Lock()
	defer k.copying.Unlock()
	warn := func(warning *fault.Error) { k.meter.Warn(ofCopy(dlq, warning)) }
	if err := k.copyTo(ctx, dlq.Sink, warn); err != nil {
		warn(fault.From(err, fault.SinkFailed))
	}
}

func ofCopy(dlq *spec.DLQ, warning *fault.Error) *fault.Error {
	shown := new(*dlq.Veil.Hide(warning)).Under(dlq.End.Path)
	shown.Message, shown.Stream, shown.Fix = "dlq sink: "+shown.Message, "", nil
	return shown
}

func copyRequest(pipeline *spec.Pipeline, records *store.Store, warn func(*fault.Error)) connector.OpenRequest {
	// No pipeline's name has a colon.
	name := "dlq:" + pipeline.Name
	return connector.OpenRequest{Pipeline: name, Adding: true, Notes: records.Notes(name), Streams: []string{spec.CopyStream}, Warn: warn}
}

// RehearseCopy tells what a first copy would do to the dlq sink. What would keep it from there is only a warning, as in a run.
func RehearseCopy(ctx context.Context, pipeline *spec.Pipeline, records *store.Store) (effects []connector.Effect, warnings fault.List) {
	const patience = 5 * time.Second
	dlq := &pipeline.DLQ
	sink, able := dlq.Sink.(connector.Rehearser)
	if !able {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	warn := func(warning *fault.Error) {
		warnings = append(warnings, ofCopy(dlq, warning))
		warnings[len(warnings)-1].Severity = fault.SeverityWarning
	}
	request := copyRequest(pipeline, records, warn)
	request.Blind = true
	writer, err := sink.Rehearse(ctx, request, func(effect connector.Effect) {
		effect = dlq.Veil.HideEffect(effect)
		effect.Sink, effect.Message = "dlq", "for the first dead letter, "+effect.Message
		effects = append(effects, effect)
	})
	if err == nil {
		schema, _ := record.NewSchema(copyFieldsOf(pipeline.Graph.Lanes[0]), "id") // the fields are distinct
		err = errors.Join(writer.Write(ctx, record.NewBatch(spec.CopyStream, schema, 0), nil), writer.Close())
	}
	if err != nil {
		warn(fault.From(err, fault.SinkFailed))
	}
	return effects, warnings
}

func (k *Keeper) copyTo(ctx context.Context, sink connector.Sink, warn func(*fault.Error)) (err error) {
	var letters []*Letter
	var ids []int64
	for _, l := range k.letters {
		if !l.copied {
			letters, ids = append(letters, l), append(ids, l.id)
		}
	}
	schema, err := record.NewSchema(copyFieldsOf(k.lane), "id")
	if err != nil || len(letters) == 0 {
		return err
	}
	tab, request := &governance.Tab{Purses: k.pipeline.DLQ.Purses}, copyRequest(k.pipeline, k.records, warn)
	defer tab.Settle(false)
	if err := tab.Spend(governance.Spending{Rows: int64(len(letters))}); err != nil {
		return err
	}
	tab.Watch(&request)
	writer, err := sink.Open(ctx, request)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, writer.Close()) }()
	batch := record.NewBatch(spec.CopyStream, schema, 0)
	for i, l := range letters {
		if k.appendCopy(batch, l); batch.Size() < record.BatchBytes && i < len(letters)-1 {
			continue
		}
		if err := writer.Write(ctx, batch, func(_ int, cause *fault.Error) error { return cause }); err != nil {
			return err
		}
		batch = record.NewBatch(spec.CopyStream, schema, 0)
	}
	if err := writer.Commit(ctx); err != nil {
		return err
	}
	tab.Settle(true)
	for _, l := range letters {
		l.copied = true
	}
	return k.stored.MarkCopied(context.WithoutCancel(ctx), ids)
}

func (k *Keeper) appendCopy(batch *record.Batch, l *Letter) {
	// The letter may be older than this dlq sink, or than the policy.
	l = new(*l)
	k.hideLabelled(l, k.pipeline.DLQ.Barred)
	where, object := l.Where(), ""
	if rows := l.ShownRows(); rows != nil {
		object = string(rows.AppendObject(nil, rows.Rows-1, (*record.Column).AppendJSON))
	}
	texts := map[string]string{
		"id": l.ID(), "pipeline": k.pipeline.Name, "code": string(l.Cause.Code), "message": l.Cause.Message, "stream": where.Stream, "stage": where.Stage,
		"transform": where.Transform, "file": where.File, "op": where.Op, "position": where.Position, "record": object, "text": l.ShownText(), "sink": l.Sink,
	}
	numbers := map[string]int64{"at": l.At.UnixMicro(), "line": l.Origin.Position}
	for i, field := range batch.Schema.Fields {
		switch column := &batch.Columns[i]; {
		case texts[field.Name] != "":
			column.AppendString(texts[field.Name])
		case numbers[field.Name] != 0:
			column.AppendInt(numbers[field.Name])
		default:
			column.AppendNull()
		}
	}
	batch.Rows++
}

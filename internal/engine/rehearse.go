package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/governance"
	"github.com/penstock-io/penstock/record"
)

// RehearsalRequest says how far to rehearse.
type RehearsalRequest struct {
	// Stream, if set, is the only stream to sample.
	Stream string
	// Sample is how many rows to read of each stream, and Keep how many of the first stream's to return.
	Sample int64
	Keep   int
	// Patience is how long the source may take, in all.
	Patience time.Duration
	// WithoutSink leaves the sink alone.
	WithoutSink bool
	Resync      []string
	Notes       connector.Notes
}

// Rehearsal is what a run would do.
type Rehearsal struct {
	Streams []RehearsedStream
	Effects []connector.Effect
	// Problems holds warnings, and each error that ended a part of the rehearsal or would end the run.
	Problems fault.List
	// First is the first stream's first rows. It has timed out if the rehearsal has.
	First Sample
}

// RehearsedStream is one stream's part in a Rehearsal.
type RehearsedStream struct {
	Lane *Lane
	Name string
	// Rows is how many the source has, or connector.UnknownRows. It is exact if the sample is Whole.
	Rows int64
	// Sampled rows were read, and Accepted ones passed the transforms and the sink.
	Sampled, Accepted int64
	// Tried is false if an earlier failure, or the time, kept the stream from being read.
	Tried, Whole bool

	spending governance.Spending
}

type rehearser struct {
	*Lane
	RehearsalRequest
	Rehearsal
	meter    Meter
	rejected refusedRows
	// writer is nil if the sink takes no part, or no further part.
	writer connector.Writer
	// from is where a run would go on, if that is known.
	from    connector.Positions
	history *columnHistory
}

// Rehearse sends a sample of each stream through the transforms to a writer that changes nothing.
// Its error is that of a caller who gave up, or who named a stream that there is not.
func (l *Lane) Rehearse(ctx context.Context, request RehearsalRequest) (*Rehearsal, error) {
	// The sink still has to judge what was read in time.
	const grace = 15 * time.Second
	r := &rehearser{Lane: l, RehearsalRequest: request}
	judging, stopJudging := context.WithTimeout(ctx, request.Patience+grace)
	defer stopJudging()
	reading, stopReading := context.WithTimeout(judging, request.Patience)
	defer stopReading()
	if err := fault.Guard(func() error { return r.rehearse(reading, judging) }); err != nil || ctx.Err() != nil {
		return nil, errors.Join(ctx.Err(), err)
	}
	for _, group := range r.rejected.groups {
		fate := "fail the run"
		if r.HasDLQ {
			fate, group.first.Severity = "become dead letters, up to dlq.max", fault.SeverityWarning
		}
		r.Effects, r.Problems = append(r.Effects, group.effect(fate)), append(r.Problems, group.first)
	}
	for i := range r.Effects {
		r.Effects[i].Sink = l.SinkID
	}
	r.Problems = append(r.Problems, r.meter.Reading().Warnings...)
	return &r.Rehearsal, nil
}

func (r *rehearser) rehearse(reading, judging context.Context) (err error) {
	if r.history, err = r.columnHistory(judging, r.Notes); err != nil {
		return err
	}
	if err := r.listStreams(reading); err != nil {
		return err
	}
	if r.openSink(judging); r.writer != nil {
		defer func(writer connector.Writer) { _ = writer.Close() }(r.writer) // it has nothing to lose
	}
	for i := 0; i < len(r.Streams) && reading.Err() == nil; i++ {
		r.sample(reading, judging, &r.Streams[i])
	}
	if slices.ContainsFunc(r.Streams, func(s RehearsedStream) bool { return !s.Tried }) {
		r.First.TimedOut = true
	}
	if r.writer != nil && len(r.Streams) > 0 {
		r.commit(judging)
	}
	return nil
}

// note records why a part ended. Running out of time is not a problem of the pipeline's.
func (r *rehearser) note(ctx context.Context, err error) {
	if ctx.Err() != nil {
		r.First.TimedOut = true
	} else {
		r.Problems.Add(err, fault.Internal)
	}
}

func (r *rehearser) listStreams(ctx context.Context) error {
	var names []string
	left := r.left()
	for _, feed := range r.Feeds {
		if feed.Idle {
			continue
		}
		streams, err := feed.Describe(ctx, connector.DiscoverRequest{Selected: true, Wanted: func(object record.Object) bool {
			name := feed.stream(object.Name)
			names = append(names, name)
			return (r.Stream == "" || name == r.Stream) && !slices.Contains(left, name)
		}})
		if err != nil {
			r.note(ctx, feed.SourceError(explained{err}))
			r.Streams = nil
			return nil //nolint:nilerr // it is among the rehearsal's problems
		}
		for _, stream := range streams {
			r.Streams = append(r.Streams, RehearsedStream{Lane: r.Lane, Name: feed.stream(stream.Name), Rows: stream.Rows})
		}
	}
	if len(r.Streams) == 0 && r.Stream != "" {
		return noStream(r.Stream, names)
	}
	return nil
}

func noStream(name string, choices []string) *fault.Error {
	return fault.New(fault.NotFound, "the source has no stream %s", fault.Quote(name)).Suggest("%s", fault.Choose(name, choices))
}

func (r *rehearser) openSink(ctx context.Context) {
	if r.WithoutSink {
		return
	}
	sink, able := r.Sink.(connector.Rehearser)
	if !able {
		r.Problems = append(r.Problems, r.SinkError(fault.New(fault.SinkUnrehearsed, "this sink cannot tell what a run would do")))
		return
	}
	request := r.OpenRequest(r.Notes, func(warning *fault.Error) { r.meter.Warn(r.SinkError(warning)) })
	request.Blind, request.Resync, request.Tolerant = r.SinkVeil.Blind(), r.plainAll(r.Resync), true
	writer, err := sink.Rehearse(ctx, request, func(effect connector.Effect) { r.Effects = append(r.Effects, r.SinkVeil.HideEffect(effect)) })
	if err != nil {
		r.note(ctx, r.SinkError(err))
		return
	}
	committer, err := r.newCommitter(ctx, writer, r.Notes)
	if err != nil {
		r.note(ctx, errors.Join(err, writer.Close()))
		return
	}
	r.writer, r.from = writer, committer.held
	for stream := range r.from {
		if r.answersToAny(stream, r.Resync) {
			delete(r.from, stream)
		}
	}
}

func (r *rehearser) sample(reading, judging context.Context, stream *RehearsedStream) {
	var meter Meter
	request := flowRequest{ReadRequest: connector.ReadRequest{Stream: stream.Name, Preview: true, From: r.from}, chain: r.newChain(true), limit: r.Sample}
	fromStart := func(stream string) bool { return r.from[stream] == "" }
	r.history.remind(&request.chain.seen, fromStart)
	request.deliver = func(e event) error {
		if e.unreadable != nil {
			r.rejected.add(refusedRow{cause: e.unreadable.Cause})
			return nil
		}
		for _, refused := range e.trail.Rejected {
			r.rejected.add(refusedRowOf(e.trail.At(refused.Stage), refused.Row, refused.Cause))
		}
		batch, err := r.ForSink(e.trail.Out)
		if err != nil {
			return err
		}
		r.keep(renamed(batch, stream.Name))
		accepted, cost := r.write(judging, stream.Name, batch), r.spendingOf(e.trail.Out)
		stream.Accepted, stream.spending = stream.Accepted+accepted, stream.spending.Plus(1, cost).Plus(-1, refusedPart(cost, int64(batch.Rows)-accepted))
		return nil
	}
	if r.from[stream.Name] != "" {
		stream.Rows = connector.UnknownRows // only the new ones are read
	}
	err := r.flow(reading, request, &meter)
	if err != nil && !errors.Is(err, errEnough) {
		r.note(reading, err)
	}
	wrong, doubtful := request.chain.misnamed(r.history, fromStart)
	if err != nil {
		wrong, doubtful = nil, append(wrong, doubtful...) // not every row was seen, so the column may yet come
	}
	r.Problems = append(r.Problems, wrong...)
	for _, missing := range doubtful {
		r.meter.Warn(missing)
	}
	seen := meter.Reading()
	for _, counts := range seen.Streams {
		stream.Sampled += counts.Read
	}
	for _, warning := range seen.Warnings {
		r.meter.Warn(warning)
	}
	if stream.Tried, stream.Whole = true, err == nil; stream.Whole {
		stream.Rows = stream.Sampled
	} else if stream.Rows < stream.Sampled {
		stream.Rows = connector.UnknownRows // the source's estimate is out of date
	}
}

func (r *rehearser) keep(batch *record.Batch) {
	if len(r.First.Batches) == 0 {
		r.First.Stream = batch.Stream
	}
	if batch.Stream == r.First.Stream {
		r.Keep = r.First.add(batch, r.Keep)
	}
}

// write returns how many of the rows the sink did not refuse.
func (r *rehearser) write(ctx context.Context, stream string, batch *record.Batch) int64 {
	if r.writer == nil || r.homeless(batch) {
		return int64(batch.Rows)
	}
	refused := map[int]bool{}
	err := r.writer.Write(ctx, batch, func(row int, cause *fault.Error) error {
		refused[row] = true
		r.rejected.add(refusedRowOf(batch, row, r.SinkError(renamed(batch, stream).Blame(row, cause))))
		return nil
	})
	if err != nil {
		r.note(ctx, r.SinkError(err))
		r.writer = nil
	}
	return int64(batch.Rows - len(refused))
}

func (r *rehearser) commit(ctx context.Context) {
	err := r.writer.Commit(ctx)
	// Rows past the sample may pass a filter that none in it did.
	if partial := slices.ContainsFunc(r.Streams, func(s RehearsedStream) bool { return !s.Whole }); err != nil && partial && r.SinkError(err).Code == fault.SinkEmpty {
		r.meter.Warn(r.SinkError(fault.New(fault.SinkEmpty, "no row of the sample reached the sink; if no later one does, the overwrite will be refused").At("allow_empty")))
	} else if err != nil {
		r.note(ctx, r.SinkError(err))
		return
	}
	for _, stream := range r.Streams {
		if stream.Whole || stream.Sampled > 0 {
			r.Effects = append(r.Effects, stream.effect(r.Write()))
		}
	}
}

func (s RehearsedStream) effect(mode connector.WriteMode) connector.Effect {
	effect := connector.Effect{Action: connector.WriteRows, Stream: s.Name, Estimated: !s.Whole}
	switch {
	case s.Whole:
		effect.Rows, effect.Message = &s.Accepted, fmt.Sprintf("writes (%s) all the rows that reach the sink", mode)
	case s.Rows == connector.UnknownRows:
		effect.Message = fmt.Sprintf("writes (%s) %d rows for the first %d that are read; the source cannot tell how many more it has", mode, s.Accepted, s.Sampled)
	default:
		effect.Rows = new(int64(float64(s.Rows) * float64(s.Accepted) / float64(s.Sampled)))
		effect.Message = fmt.Sprintf("writes (%s) %d rows for the first %d that are read, of about %d", mode, s.Accepted, s.Sampled, s.Rows)
	}
	return effect
}

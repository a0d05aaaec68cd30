package engine

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/verify"
	"github.com/penstock-io/penstock/record"
)

// VerifyRequest says what to verify.
type VerifyRequest struct {
	// Stream, if set, is the only stream wanted, with those that share its target.
	Stream string
	Notes  connector.Notes
	// Rows counts the rows read so far, at both ends, for others to watch.
	Rows *atomic.Int64
}

// Verified is one target, compared with the streams that go there.
type Verified struct {
	Lane    *Lane
	Streams []string
	Target  string
	// Outcome is never nil. With an Error it has no more than the first read told.
	*verify.Outcome
	// Rejected counts the source's rows that could not be read or transformed, and so were not looked for.
	Rejected int64
	Error    *fault.Error
	Warnings fault.List
}

// Verify compares what a run would write with what the sink holds, and changes nothing. A target that cannot be
// compared has an Error, and the others go on. When ctx ends, that is so of all that are left.
func (l *Lane) Verify(ctx context.Context, request VerifyRequest) ([]*Verified, error) {
	if err := l.refuseToVerify(); err != nil {
		return nil, err
	}
	verifiers, err := l.verifiers(ctx, request)
	for _, v := range verifiers {
		defer v.close()
	}
	if err == nil && request.Stream != "" {
		verifiers, err = verifierOf(request.Stream, verifiers)
	}
	if err != nil {
		return nil, err
	}
	var all []*Verified
	for _, v := range verifiers {
		if v.stored != nil {
			v.fail(ctx, fault.Guard(func() error { return v.compare(ctx) }))
			v.close()
		}
		v.Warnings = v.warned.Reading().Warnings
		all = append(all, &v.Verified)
	}
	return all, nil
}

func (l *Lane) refuseToVerify() error {
	_, able := l.Sink.(connector.ReadBacker)
	switch {
	case l.SinkVeil.Blind():
		// Even a count, or whether a guess matches, would tell of the values.
		return l.SinkSite.Place(fault.New(fault.TrustAccess, "the sink cannot be read back: its connection has masks, or may only be written").At("connection")).
			Suggest("Ask the operator to run penstock verify without the connection, or for one with access read-write and no mask.")
	case !able:
		return l.SinkSite.Place(fault.New(fault.VerifyUnsupported, "the %s sink cannot be read back", l.SinkType))
	case l.Spread != "":
		return l.SinkSite.Place(fault.New(fault.VerifyUnsupported, "%s has a target for each parent row, and those cannot be compared", l.Feeds[0].Name))
	case l.Read() == connector.CDC && l.Write() != connector.Upsert:
		return l.SinkSite.Place(fault.New(fault.VerifyUnsupported, "the sink is given a log of changes, which is no copy of the source's rows")).
			Suggest("Verify a pipeline that upserts the changes into a table.")
	}
	return nil
}

// verifier compares one target.
type verifier struct {
	*Lane
	VerifyRequest
	Verified
	// stored is nil if the target could not be looked at, and once it is closed.
	stored connector.Stored
	warned Meter
}

func (v *verifier) close() {
	if v.stored != nil {
		v.stored.Close()
		v.stored = nil
	}
}

// verifiers groups the streams by their targets. The caller closes those that it returns, also with an error.
func (l *Lane) verifiers(ctx context.Context, request VerifyRequest) (verifiers []*verifier, _ error) {
	objects, err := l.Objects(ctx)
	if err != nil {
		return nil, err
	}
	byTarget := map[string]*verifier{}
	for _, object := range objects {
		v := &verifier{Lane: l, VerifyRequest: request, Verified: Verified{Lane: l, Streams: []string{object.Name}, Outcome: &verify.Outcome{}}}
		stored, err := l.Sink.(connector.ReadBacker).ReadBack(ctx, l.OpenRequest(request.Notes, func(*fault.Error) {}), l.SinkObject(object.Name, &object))
		if err != nil {
			if v.fail(ctx, l.readBackError(err)); v.Error.Code.Transient() {
				return verifiers, v.Error
			}
		} else if first := byTarget[stored.Target().ID]; first != nil {
			first.Streams = append(first.Streams, object.Name)
			stored.Close()
			continue
		} else {
			v.stored, v.Target, byTarget[stored.Target().ID] = stored, l.SinkVeil.HideText(stored.Target().Name), v
		}
		verifiers = append(verifiers, v)
	}
	return verifiers, nil
}

// verifierOf narrows them to the one that has the stream.
func verifierOf(stream string, all []*verifier) ([]*verifier, error) {
	var names []string
	for _, v := range all {
		if slices.Contains(v.Streams, stream) {
			return []*verifier{v}, nil
		}
		names = append(names, v.Streams...)
	}
	return nil, noStream(stream, names)
}

func (v *verifier) fail(ctx context.Context, err error) {
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx) // however a connector words it
	}
	if err != nil {
		v.Error = ofStream(new(*fault.From(err, fault.Cancelled)), v.Streams[0])
	}
}

// readBackError blames the sink, though its connector may have read it as it reads a source.
func (l *Lane) readBackError(err error) *fault.Error {
	blamed := l.SinkError(err)
	if cause, ofSource := strings.CutPrefix(string(blamed.Code), "source."); ofSource {
		if blamed.Code = fault.Code("sink." + cause); blamed.Code.Describe().Meaning == "" {
			blamed.Code = fault.SinkFailed
		}
	}
	return blamed
}

func (v *verifier) rule() verify.Rule {
	switch write := v.Write(); {
	case write == connector.Delete:
		return verify.None
	case write == connector.Upsert:
		return verify.Last
	case v.Read().Resumes():
		return verify.Versions
	}
	return verify.Every
}

func (v *verifier) compare(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c := verify.New(verify.Ends{Target: v.stored.Target(), Rule: v.rule(), Source: v.source(nil), Sink: v.sink, Expect: v.expect})
	defer c.Close()
	suspect, err := c.Sum(ctx)
	if v.Outcome = c.Summed(); err != nil || !suspect {
		return err
	}
	outcome, err := v.narrow(ctx, c)
	if err == nil {
		v.Outcome = outcome
	}
	return err
}

func (v *verifier) expect(ctx context.Context, batch *record.Batch) (connector.Expected, error) {
	expected, err := v.stored.Expect(ctx, renamed(batch, v.plain(batch.Stream)))
	if err != nil {
		return expected, v.readBackError(err)
	}
	versioned := batch.Origin.Object != nil && batch.Origin.Object.Versioned
	expected.Distinct = expected.Distinct && !versioned && len(v.Streams) == 1 // a stream may be meant to overwrite another's rows
	return expected, nil
}

// source reads the streams as they stand or, from positions, what a run would send next of those that have one.
func (v *verifier) source(from connector.Positions) verify.Rows {
	return func(ctx context.Context, emit func(*record.Batch) error) error {
		var rejected int64
		for _, stream := range v.Streams {
			if from != nil && from[stream] == "" {
				continue
			}
			request := flowRequest{ReadRequest: connector.ReadRequest{Stream: stream, From: from}, chain: v.newChain(true), deliver: func(e event) error {
				if e.trail == nil {
					rejected++
					return nil
				}
				rejected += int64(len(e.trail.Rejected))
				v.Rows.Add(int64(e.trail.Read))
				return emit(e.trail.Out)
			}}
			if err := v.flow(ctx, request, &v.warned); err != nil {
				return err
			}
			if missing := request.chain.unmatched(); from == nil && len(missing) > 0 {
				return missing[0]
			}
		}
		if from == nil {
			v.Rejected = rejected
		}
		return nil
	}
}

func (v *verifier) sink(ctx context.Context, emit func(*record.Batch) error) error {
	out := &readBack{verifier: v, emit: emit}
	if err := v.stored.Read(ctx, out); out.err == nil && err != nil {
		return v.readBackError(err)
	}
	return out.err
}

// readBack is the sink's Output.
type readBack struct {
	*verifier
	emit func(*record.Batch) error
	// err is no fault of the sink's.
	err error
}

func (r *readBack) Emit(batch *record.Batch) error {
	r.Rows.Add(int64(batch.Rows))
	r.err = r.emit(batch)
	return r.err
}

func (*readBack) Progress(float64) {}

func (r *readBack) Warn(warning *fault.Error) { r.warned.Warn(r.readBackError(warning)) }

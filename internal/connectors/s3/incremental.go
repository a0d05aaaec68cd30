package s3

import (
	"context"
	"errors"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/files"
	"github.com/penstock-io/penstock/internal/format"
)

// follower is an incremental read.
type follower struct {
	*source
	ctx      context.Context
	bucket   *bucket
	out      *files.Increments
	position *position
	// reading holds the objects in hand, by name.
	reading map[string]object
}

func (s *source) readOn(ctx context.Context, b *bucket, request connector.ReadRequest, out connector.Output) error {
	at, err := parsePosition(request.From[s.stream()])
	if err != nil {
		return err
	}
	f := &follower{source: s, ctx: ctx, bucket: b, position: at, out: &files.Increments{Output: out, Request: request, Stream: s.stream(), Position: at.text}}
	return f.out.Run(ctx, s.poll, f.look)
}

func (f *follower) keyOf(name string) string { return digest(f.Prefix + name) }

// look sends what is new.
func (f *follower) look() error {
	found, err := f.find(f.ctx, f.bucket, f.out.Warn)
	// A folder may well be empty between deliveries, but a path that has never matched is more likely wrong.
	if errors.Is(err, errNoMatch) && (f.out.Follows() || f.out.Request.From[f.stream()] != "") {
		f.out.Warn(fault.From(err, fault.SourceNotFound))
	} else if err != nil {
		return err
	}
	pending, err := f.recognise(found.objects)
	if err == nil && len(pending) > 0 {
		err = f.bucket.withInputs(f.ctx, pending, f.Compression, func(inputs []*input) error { return f.sendNew(found.format, inputs) })
	}
	if err == nil && !f.out.Sent {
		err = f.sendColumns(found)
	}
	if errors.Is(err, errChanged) && f.out.Follows() {
		return nil // the next look judges what has become of it
	}
	return err
}

// recognise returns the objects that have rows to send.
func (f *follower) recognise(objects []object) (pending []object, _ error) {
	present := make(map[string]bool, len(objects))
	for _, o := range objects {
		key := f.keyOf(o.name)
		known := f.position.Objects[key]
		switch present[key] = true; {
		case known == nil:
		case known.Tag == tagOf(o):
			f.out.Moved, known.Gone = f.out.Moved || known.Gone > 0, 0
		case known.Gone > 0 || f.OnReplace == "read":
			delete(f.position.Objects, key)
			known, f.out.Moved = nil, true
		default:
			return nil, fault.New(fault.SourceReplaced, "%s has been replaced since it was read", o.name).At("path").
				Suggest("Set on_replace to read if all its rows are wanted again, or run with resync.")
		}
		if o.size > 0 && (known == nil || !known.Done) {
			pending = append(pending, o)
		}
	}
	left, unfinished := f.position.keepOnly(present)
	if f.out.Moved = f.out.Moved || left > 0; unfinished > 0 {
		f.out.Warn(fault.New(fault.DataSkipped, "objects have gone before they were read to their end: %d", unfinished).Suggest("Put them back as they were, and the next run reads the rest."))
	}
	return pending, nil
}

func (f *follower) resume(inputs []*input, reached func(string, format.Place, format.Rest) error) *format.Resume {
	resume := &format.Resume{From: map[string]format.Place{}, Guesses: f.position.Guesses, Reached: reached}
	for _, in := range inputs {
		if known := f.position.Objects[f.keyOf(in.name)]; known != nil {
			resume.From[in.name] = known.Place
		}
	}
	return resume
}

func (f *follower) sendNew(as format.Format, inputs []*input) error {
	f.reading = make(map[string]object, len(inputs))
	for _, in := range inputs {
		f.reading[in.name] = in.object
	}
	reading := f.start(f.ctx, as, inputs, f.out.Request, f.out)
	if !as.Textual {
		return reading.SendByRow(format.Inputs(inputs), f)
	}
	reading.Request.Resume = f.resume(inputs, func(name string, place format.Place, rest format.Rest) error {
		known := f.reach(name)
		known.Place, known.Done = place, rest == format.NoRows
		return f.out.Advanced()
	})
	return as.Read(f.ctx, format.Inputs(inputs), reading.Request, reading)
}

// sendColumns gives a stream without new rows its one batch.
func (f *follower) sendColumns(found selection) error {
	last := slices.IndexFunc(found.objects, func(o object) bool { return o.size > 0 && f.keyOf(o.name) == f.position.Last })
	if last < 0 {
		return nil
	}
	return f.bucket.withInputs(f.ctx, found.objects[last:last+1], f.Compression, func(inputs []*input) error {
		reading := f.start(f.ctx, found.format, inputs, connector.ReadRequest{Preview: true}, f.out)
		reading.Request.Resume = f.resume(inputs, nil)
		return reading.SendColumns(inputs[0])
	})
}

func (f *follower) reach(name string) *progress {
	return f.position.reach(f.keyOf(name), f.reading[name])
}

func (f *follower) RowsSent(name string) int64 { return f.reach(name).Rows }

func (f *follower) ReachedRow(name string, rows int64) error {
	f.reach(name).Rows = rows
	return f.out.Advanced()
}

func (f *follower) Finished(name string) { f.reach(name).Done, f.out.Moved = true, true }

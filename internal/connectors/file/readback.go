package file

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/files"
	"github.com/penstock-io/penstock/record"
)

// storedFile reads a sink's file back.
type storedFile struct {
	sink *sink
	run  connector.OpenRequest
	name string
	path connector.Path
	*files.ReadBack
}

func (s *sink) ReadBack(_ context.Context, request connector.OpenRequest, stream record.Object) (connector.Stored, error) {
	name := s.nameFor(stream.Name)
	to, err := s.locate(name)
	switch {
	case name == standardStream || to.device:
		return nil, fault.New(fault.VerifyUnsupported, "what was written to %s cannot be read back", fault.Quote(name)).At("path")
	case err != nil:
		return nil, err
	}
	return &storedFile{ReadBack: &files.ReadBack{Format: s.format, Settings: s.WriteSettings}, sink: s, run: request, name: name, path: to.path}, nil
}

func (f *storedFile) Target() connector.Target {
	return connector.Target{ID: f.name, Name: f.name, Objects: f.Format.Sparse}
}

func (f *storedFile) Read(ctx context.Context, out connector.Output) error {
	info, err := f.settled(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return readFailure(f.name, err)
	}
	in := newInput(f.name, f.path, info, f.sink.Compression)
	return f.ReadBack.Read(ctx, in, out)
}

// settled looks at the file between two appends, so as not to read half a row. It does not wait long for a run that was killed.
func (f *storedFile) settled(ctx context.Context) (fs.FileInfo, error) {
	const pause, patience = 10 * time.Millisecond, 2 * time.Second
	for start := time.Now(); ; time.Sleep(pause) {
		info, err := f.path.Stat()
		if err != nil || !f.growing(ctx, info.Size()) || time.Since(start) > patience {
			return info, err
		}
	}
}

// growing reports whether the last commit takes the file past this size, and did not start from it.
func (f *storedFile) growing(ctx context.Context, size int64) bool {
	if !f.run.Read.Resumes() {
		return false
	}
	rehearsal, err := f.sink.Rehearse(ctx, f.run, func(connector.Effect) {})
	if err != nil {
		return false // the rows are worth comparing without a manifest
	}
	defer func() { _ = rehearsal.Close() }() // it has nothing to lose
	resuming, resumes := rehearsal.(*resumingWriter)
	if !resumes {
		return false
	}
	last := resuming.committed(f.name)
	return last.Appended && size < last.After.Length && size != last.Before.Length
}

func (*storedFile) Close() {}

package file

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/files"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/internal/format/formats"
)

// tailer is an incremental read.
type tailer struct {
	*source
	ctx      context.Context
	request  connector.ReadRequest
	out      *files.Increments
	stream   string
	position *position
}

func noPlaceInPipe(name string) *fault.Error {
	return fault.New(fault.FieldInvalid, "%s can be read only once, so a later run could not go on in it", name).At("read").Suggest("Set read to full, or give the path of a file.")
}

func (s *source) readOn(ctx context.Context, request connector.ReadRequest, out connector.Output) (err error) {
	if s.IsPipe() {
		return noPlaceInPipe(s.Path)
	}
	t := &tailer{source: s, ctx: ctx, request: request, stream: files.StreamName(s.Path)}
	if t.position, err = parsePosition(request.From[t.stream]); err != nil {
		return err
	}
	t.out = &files.Increments{Output: out, Request: request, Stream: t.stream, Position: t.position.text}
	return t.out.Run(ctx, s.poll, t.look)
}

func (t *tailer) progressOf(name string) *progress { return t.position.Files[fileKey(name)] }

// look sends what is new.
func (t *tailer) look() error {
	found, err := t.find(t.ctx, t.out.Warn)
	defer found.close()
	switch {
	// A folder may well be empty between deliveries, but a path that has never matched is more likely wrong.
	case errors.Is(err, errNoMatch) && (t.out.Follows() || t.request.From[t.stream] != ""):
		t.out.Warn(fault.From(err, fault.SourceNotFound))
		err = nil
	// A missing file or link's target says nothing of what else is there, so the position stays as it is.
	case err != nil && t.out.Follows() && fault.From(err, fault.SourceFailed).Code == fault.SourceNotFound && !errors.Is(err, fs.ErrNotExist):
		t.out.Warn(fault.From(err, fault.SourceNotFound))
		_, _, t.out.Blocked = t.spread()
		return nil
	}
	var pending []*input
	if err == nil {
		pending, err = t.recognise(found)
	}
	if err == nil && len(pending) > 0 {
		err = t.send(selection{pending, found.format})
	}
	switch {
	case err != nil && t.out.Follows() && t.mayPass(err, found):
		t.out.Blocked = true
		return nil
	case err != nil || t.out.Sent:
		return err
	}
	return t.sendColumns(found)
}

// mayPass reports whether the error can come of a file's being written or moved just now.
func (t *tailer) mayPass(err error, found selection) bool {
	cause := fault.From(err, fault.SourceFailed)
	if errors.Is(err, format.ErrChanged) || errors.Is(err, fs.ErrNotExist) {
		return true
	}
	return cause.Code == fault.DataMalformed && cause.Line == 0 && slices.ContainsFunc(found.files, func(file *input) bool {
		return file.name == cause.File && t.isYoung(file) && (!found.format.Textual || file.Compression() != formats.None)
	})
}

// isYoung goes by the distance, so that a time in the future does not hold a row back for long.
func (t *tailer) isYoung(file *input) bool {
	return time.Since(time.Unix(0, file.modified)).Abs() < t.settle
}

// sendColumns gives a stream without new rows its one batch.
func (t *tailer) sendColumns(found selection) error {
	if len(found.files) == 0 {
		return nil
	}
	last := selection{found.files[len(found.files)-1:], found.format}
	f := t.startReading(t.ctx, last, connector.ReadRequest{Preview: true}, t.out)
	f.Request.Resume = t.resume(last, nil)
	return f.SendColumns(last.files[0])
}

func (t *tailer) resume(found selection, reached func(string, format.Place, format.Rest) error) *format.Resume {
	resume := &format.Resume{From: map[string]format.Place{}, Growing: map[string]bool{}, Guesses: t.position.Guesses, Reached: reached}
	waits := t.LastRow != "take" || t.out.Follows()
	for _, file := range found.files {
		// A compressed file that can be read to its end is whole.
		resume.From[file.name], resume.Growing[file.name] = t.progressOf(file.name).Place, waits && t.isYoung(file) && file.Compression() == formats.None
	}
	return resume
}

func (t *tailer) send(pending selection) error {
	f := t.startReading(t.ctx, pending, t.request, t.out)
	if !pending.format.Textual {
		return f.SendByRow(format.Inputs(pending.files), t)
	}
	f.Request.Resume = t.resume(pending, func(name string, place format.Place, rest format.Rest) error {
		file := t.progressOf(name)
		// A header that is not whole has no place, and is looked at again.
		file.Place, file.Done = place, rest == format.NoRows && place.Line > 0
		if rest == format.PartOfRow && !t.out.Follows() {
			t.out.Warn(fault.New(fault.DataSkipped, "the last row has no line end and may be only partly written, so it is left for a later run").InFile(name, place.Line, 0).
				Suggest("Run again once it has its line end or the file has been unchanged for %s. If files are complete when they appear, set settle to 0s.", t.Settle))
		}
		return t.out.Advanced()
	})
	return pending.format.Read(t.ctx, format.Inputs(pending.files), f.Request, f)
}

func (t *tailer) RowsSent(name string) int64 { return t.progressOf(name).Rows }

func (t *tailer) ReachedRow(name string, rows int64) error {
	t.progressOf(name).Rows = rows
	return t.out.Advanced()
}

func (t *tailer) Finished(name string) { t.progressOf(name).Done, t.out.Moved = true, true }

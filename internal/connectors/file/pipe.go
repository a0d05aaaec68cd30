package file

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/record"
)

// newPipe returns a target for stdout or a device. Rows flow at once, unless the
// format has a layout, which a later row could still change.
func newPipe(encoding encoding, w io.Writer, closer io.Closer) (target, error) {
	if closer == nil {
		closer = io.NopCloser(nil)
	}
	if encoding.format.Layout == nil {
		p := &flowingPipe{encoding: encoding, to: w, closer: closer}
		if err := p.ensureStarted(); err != nil {
			return nil, errors.Join(err, closer.Close())
		}
		return p, nil
	}
	folder, err := os.MkdirTemp("", "penstock-*")
	if err != nil {
		return nil, errors.Join(err, closer.Close())
	}
	return &stagedPipe{stage: stage{copied: true, encoding: encoding, path: connector.OwnPath(filepath.Join(folder, "whole")), prefix: "part-"}, to: w, closer: closer}, nil
}

type flowingPipe struct {
	encoding
	to     io.Writer
	closer io.Closer
	// out is nil from a commit to the next row.
	out format.Encoder
}

func (p *flowingPipe) ensureStarted() (err error) {
	if p.out == nil {
		p.out, err = p.start(p.to, "")
	}
	return err
}

func (p *flowingPipe) write(batch *record.Batch, reject connector.Reject) error {
	if err := p.ensureStarted(); err != nil {
		return err
	}
	return p.out.Encode(batch, reject)
}

func (p *flowingPipe) prepare() error {
	if p.out == nil {
		return nil
	}
	return p.out.Finish()
}

func (p *flowingPipe) publish() error {
	p.out = nil
	return nil
}

func (p *flowingPipe) close() error {
	if p.out != nil {
		p.out.Abort()
	}
	return p.closer.Close()
}

type stagedPipe struct {
	stage
	to     io.Writer
	closer io.Closer
	staged connector.Path
	// sent is the layout of what earlier commits sent, if they named any column.
	sent *record.Schema
}

func (p *stagedPipe) write(batch *record.Batch, reject connector.Reject) error {
	if p.sent != nil && p.name != os.DevNull {
		if layout, err := p.format.Layout(p.sent, batch); err == nil && layout != p.sent {
			return fault.New(fault.SinkDrift, "the rows have a new column, and the header has been sent").At("format").
				Suggest("Run again to start with a new header, or set format to jsonl.")
		}
	}
	return p.stage.write(batch, reject)
}

func (p *stagedPipe) prepare() (err error) {
	p.staged, err = p.finish()
	return err
}

func (p *stagedPipe) publish() error {
	file, err := p.staged.Open()
	if err != nil {
		return err
	}
	_, err = io.Copy(p.to, file)
	if p.request.Copies = false; len(p.request.Layout.Fields) > 0 {
		p.sent, p.request.Continues = p.request.Layout, true
	}
	return errors.Join(err, file.Close(), p.restart())
}

func (p *stagedPipe) close() error {
	return errors.Join(p.discard(), p.path.Folder().Remove(), p.closer.Close())
}

package file

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/record"
)

// newPipe returns a target for stdout or a device. Rows flow at once, unless the
// format has a layout, which a later row could still change.
func newPipe(encoding encoding, w io.Writer, closer io.Closer) (target, error) {
	if closer == nil {
		closer = io.NopCloser(nil)
	}
	if encoding.format.Layout == nil {
		out, err := encoding.start(w, "")
		if err != nil {
			return nil, errors.Join(err, closer.Close())
		}
		return flowingPipe{out, closer}, nil
	}
	folder, err := os.MkdirTemp("", "penstock-*")
	if err != nil {
		return nil, errors.Join(err, closer.Close())
	}
	return &stagedPipe{stage: stage{encoding: encoding, path: connector.OwnPath(filepath.Join(folder, "whole")), prefix: "part-"}, to: w, closer: closer}, nil
}

type flowingPipe struct {
	out    *output
	closer io.Closer
}

func (p flowingPipe) write(batch *record.Batch, reject connector.Reject) error {
	return p.out.Encode(batch, reject)
}
func (p flowingPipe) prepare() error { return p.out.finish() }
func (flowingPipe) publish() error   { return nil }
func (p flowingPipe) close() error {
	p.out.Abort()
	return p.closer.Close()
}

type stagedPipe struct {
	stage
	to     io.Writer
	closer io.Closer
	staged connector.Path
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
	return errors.Join(err, file.Close())
}

func (p *stagedPipe) close() error {
	return errors.Join(p.discard(), p.path.Folder().Remove(), p.closer.Close())
}

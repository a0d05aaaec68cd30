package file

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"strconv"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/files"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/internal/format/formats"
	"github.com/penstock-io/penstock/record"
)

// encoding is how a target's rows become bytes.
type encoding struct {
	ctx         context.Context
	name        string
	format      format.Format
	compression formats.Compression
	request     format.WriteRequest
}

// start begins to encode into w, after lead.
func (e *encoding) start(w io.Writer, lead string) (format.Encoder, error) {
	return files.Encode(e.ctx, w, e.format, e.compression, e.request, lead)
}

// stage builds one file out of sight. If the file's layout has to change, the
// rows go on in a new part, and at the end all parts are encoded again as one.
type stage struct {
	encoding
	// Each part stands beside path, named by prefix and a number.
	path   connector.Path
	prefix string
	mode   fs.FileMode
	made   int
	done   []part
	file   *syncingFile
	out    format.Encoder
	// lead goes between a carried file and the new rows.
	lead string
	// followed says that the layout began as an existing file's, and own that the pipeline wrote that file.
	followed, own bool
	// copied says that the finished file is copied to its place, and not renamed.
	copied bool
	rows   int64
}

// part is a finished file. One that this run did not encode has no request.
type part struct {
	path    connector.Path
	request *format.WriteRequest
}

func (s *stage) partPath(n int) connector.Path {
	return s.path.Beside(s.prefix + strconv.Itoa(n) + ".tmp")
}

func (s *stage) create() (err error) {
	if s.file, err = createSyncing(s.partPath(s.made), s.mode); err == nil {
		s.file.copied = s.copied
	}
	s.made++
	return err
}

// widen makes the layout fit the batch, and ends the current part if that changes it.
func (s *stage) widen(batch *record.Batch) error {
	if s.format.Layout == nil {
		return nil
	}
	layout, err := s.format.Layout(s.request.Layout, batch)
	if err != nil || layout == s.request.Layout {
		return err
	}
	if s.followed {
		if err := s.drift(layout, batch); err != nil {
			return err
		}
	}
	if s.out != nil {
		if err := s.endPart(); err != nil {
			return err
		}
	}
	s.request.Layout = layout
	return nil
}

func (s *stage) write(batch *record.Batch, reject connector.Reject) error {
	if batch.Rows == 0 && len(batch.Columns) == 0 {
		return nil
	}
	if err := s.widen(batch); err != nil {
		return err
	}
	s.rows += int64(batch.Rows)
	return s.encode(batch, reject)
}

func (s *stage) encode(batch *record.Batch, reject connector.Reject) (err error) {
	if err := s.ensurePart(); err != nil {
		return err
	}
	if s.format.Layout != nil {
		if batch, err = batch.Conform(s.request.Layout); err != nil {
			return err
		}
	}
	return s.out.Encode(batch, reject)
}

func (s *stage) ensurePart() (err error) {
	if s.out != nil {
		return nil
	}
	if s.file == nil {
		if err := s.create(); err != nil {
			return err
		}
	}
	if s.format.Layout != nil && s.request.Layout == nil {
		s.request.Layout = &record.Schema{}
	}
	s.out, err = s.start(s.file, s.lead)
	return err
}

func (s *stage) endPart() error {
	if err := s.out.Finish(); err != nil {
		return err
	}
	s.done = append(s.done, part{s.file.path, new(s.request)})
	err := s.file.Close()
	s.file, s.out, s.lead, s.request.Continues, s.request.Preamble = nil, nil, "", false, 0
	return err
}

// finish returns the path of the whole file, which is on disk.
func (s *stage) finish() (whole connector.Path, _ error) {
	if err := s.ensurePart(); err != nil {
		return whole, err
	}
	if err := s.endPart(); err != nil {
		return whole, err
	}
	if parts := s.done; len(parts) > 1 {
		s.request.Copies = true
		for _, p := range parts {
			err := s.reread(p, func(batch *record.Batch) error {
				return s.encode(batch, func(row int, cause *fault.Error) error { return batch.Blame(row, cause) })
			})
			if err != nil {
				return whole, err
			}
		}
		if err := s.endPart(); err != nil {
			return whole, err
		}
	}
	return s.done[len(s.done)-1].path, nil
}

func (e *encoding) reread(p part, emit func(*record.Batch) error) error {
	info, err := p.path.Stat()
	if err != nil {
		return err
	}
	in := newInput(e.name, p.path, info, e.compression)
	return e.format.Read(e.ctx, []format.Input{in}, files.Rereading(e.request.WriteSettings, p.request), files.Emitter(emit))
}

// restart is for the rows of the next commit.
func (s *stage) restart() error {
	err := s.discard()
	s.done, s.made = nil, 0
	return err
}

// discard removes the parts, this run's and any that a killed run left.
func (s *stage) discard() error {
	if s.out != nil {
		s.out.Abort()
	}
	if s.file != nil {
		s.file.abandon()
	}
	s.out, s.file = nil, nil
	for n := 0; ; n++ {
		switch err := s.partPath(n).Remove(); {
		case errors.Is(err, fs.ErrNotExist) && n >= s.made:
			return nil
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			return err
		}
	}
}

package file

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/files"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/record"
)

// follow prepares to encode rows in the manner of an existing file's. It writes nothing.
func (s *stage) follow(existing *input) (err error) {
	if s.format.Continue != nil {
		err = s.followText(existing)
	} else {
		if s.format.CheckRewrite != nil {
			err = s.format.CheckRewrite(existing)
		}
		if err == nil {
			err = s.reread(part{path: existing.path()}, s.widen)
		}
	}
	s.followed = s.request.Layout != nil
	return err
}

// followSpelling is follow for a file of the pipeline's own, which need not be read.
func (s *stage) followSpelling(spelling *format.Spelling) (err error) {
	warn, formulas := s.request.Warn, s.request.Formulas
	s.request, err = spelling.Request()
	s.request.Warn, s.request.Formulas, s.followed = warn, formulas, s.request.Layout != nil
	return err
}

// untype lets the first values decide the types of these columns.
func (s *stage) untype(columns []string) (err error) {
	if len(columns) == 0 || s.request.Layout == nil {
		return nil
	}
	fields := slices.Clone(s.request.Layout.Fields)
	for i, field := range fields {
		if slices.Contains(columns, field.Name) {
			fields[i] = record.Field{Name: field.Name, Untyped: true}
		}
	}
	s.request.Layout, err = record.NewSchema(fields)
	return err
}

func (s *stage) followText(existing *input) error {
	text, err := existing.Open()
	if err != nil {
		return err
	}
	defer text.Close()
	var ends edges
	if _, err := io.Copy(&ends, text); err != nil {
		return format.ReadFailure(existing.name, err)
	}
	if len(ends.first) > 0 && ends.first[0] >= 0xFE {
		return cannotFollow(fault.New(fault.DataEncoding, "the text is not UTF-8").InFile(existing.name, 0, 0))
	}
	if string(ends.first) == format.ByteOrderMark {
		s.request.Manner.Above = format.ByteOrderMark
	}
	s.request.Manner.LineEnd = ends.lineEnd
	if s.request, err = s.format.Continue(existing, s.request); err != nil || !s.request.Continues {
		return cannotFollow(err)
	}
	s.lead = ends.missingLineEnd()
	// Rows after another encoding, an open quote or half an object could never be read.
	// A reader has checked all of a file before it gives the first batch.
	err = s.reread(part{existing.path(), &s.request}, func(*record.Batch) error { return files.ErrEnough })
	if errors.Is(err, files.ErrEnough) {
		return nil
	}
	return cannotFollow(err)
}

// cannotFollow replaces a reader's advice, which is about a source's settings.
func cannotFollow(err error) error {
	coded, ok := errors.AsType[*fault.Error](err)
	if !ok || coded.File == "" {
		return err
	}
	coded.Message = "rows cannot be added to " + coded.Message
	if coded.At("path"); coded.Code == fault.DataEncoding {
		return coded.Suggest("Save the file as UTF-8, which is all that Penstock writes, or write to another file.")
	}
	return coded.Suggest("Mend the file, set delimiter and header on the sink to what it has, or write to another file.")
}

// edges keeps the first bytes written to it, the last one, and the last line end.
type edges struct {
	first   []byte
	last    byte
	lineEnd string
}

func (e *edges) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	e.first = append(e.first, p[:min(len(p), len(format.ByteOrderMark)-len(e.first))]...)
	if i := bytes.LastIndexAny(p, "\r\n"); i >= 0 {
		before := e.last
		if i > 0 {
			before = p[i-1]
		}
		if e.lineEnd = string(p[i]); before == '\r' && p[i] == '\n' {
			e.lineEnd = "\r\n"
		}
	}
	e.last = p[len(p)-1]
	return len(p), nil
}

// missingLineEnd returns what must come between the text and more rows.
func (e *edges) missingLineEnd() string {
	if len(e.first) == 0 || e.last == '\n' || e.last == '\r' {
		return ""
	}
	return cmp.Or(e.lineEnd, "\n")
}

// carry starts the file with the rows of the one that it follows.
func (s *stage) carry(existing *input) error {
	if s.format.Continue == nil {
		s.done = append(s.done, part{path: existing.path()})
		return nil
	}
	if !s.request.Continues {
		// The file is blank.
		return nil
	}
	raw, err := existing.openRaw()
	if err != nil {
		return err
	}
	defer raw.Close()
	if err := s.create(); err != nil {
		return err
	}
	if _, err := io.Copy(s.file, raw); err != nil {
		return err
	}
	if s.format.Layout != nil && s.request.Layout == nil {
		// The file names no columns, so the first batch does.
		return nil
	}
	return s.ensurePart()
}

// drift warns that a batch adds columns to an existing file, or refuses one that has nothing in common with it.
func (s *stage) drift(wider *record.Schema, batch *record.Batch) error {
	have := s.request.Layout
	added := slices.DeleteFunc(wider.Names(), func(name string) bool { return have.Index(name) >= 0 })
	switch {
	case len(added) == 0:
	case s.rows == 0 && !s.own && len(added) == len(batch.Schema.Fields) && len(have.Fields) > 0:
		return fault.New(fault.SinkDrift, "the rows have none of the columns of %s, such as %s", s.name, fault.Quote(have.Fields[0].Name)).At("path").
			Suggest("Check that this is the right file, and that the columns' names match. If it is CSV without a header, set header to false on the sink.")
	case s.request.Warn != nil:
		s.request.Warn(fault.New(fault.SinkDrift, "had to write %s again to add columns: %s", s.name, fault.Quote(strings.Join(added, ", "))).
			InField(added[0]).Suggest("Nothing, if that was meant. Otherwise add a select or rename transform."))
	}
	return nil
}

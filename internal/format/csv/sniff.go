package csv

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/record"
)

// top is the start of a file, from which its dialect is decided.
type top struct {
	format.Chunk
	settings *format.ReadSettings
	// offset is where the table may begin: after skip_rows and a "sep=" line.
	offset    int
	delimiter string
}

// reading is the first rows as one delimiter splits them.
type reading struct {
	*syntax
	rows []format.SampleRow
	// starts and ends are each row's offsets in the file.
	starts, ends []int
	header       int
	sure         bool
	// passed counts the bytes that were looked at.
	passed int
	// broken is the fault that ended the sample, if one did.
	broken *fault.Error
}

func (usual separator) sniff(name string, text io.Reader, request *format.ReadRequest) (*dialect, error) {
	if request.Written != nil {
		return usual.written(request.Written), nil
	}
	t := top{Chunk: format.Chunk{File: name, Line: 1, Column: 1}, settings: &request.ReadSettings}
	// The header must be whole. The rows below it are only evidence, and not worth a long read.
	const firstLook, longestLook, enoughRows = 64 << 10, 1 << 20, 4
	limit := max(request.MaxRowBytes+2, longestLook)
	for size := firstLook; ; size = min(16*size, limit) {
		held := len(t.Data)
		t.Data = append(t.Data, make([]byte, size-held)...)
		n, err := format.Fill(text, t.Data[held:])
		if t.Data, t.Last = t.Data[:held+n], errors.Is(err, io.EOF); err != nil && !t.Last {
			return nil, format.ReadFailure(name, err)
		}
		t.skipPreamble()
		best, err := t.choose(byte(usual))
		if err != nil {
			return nil, err
		}
		switch {
		case t.Last || len(best.rows) >= enoughRows || best.broken != nil || (size >= longestLook && len(best.rows) > 0):
			return t.dialect(best)
		case size == limit:
			return nil, t.Blame(t.offset, format.RowTooLong(request.MaxRowBytes))
		case best.passed >= longestLook:
			return nil, t.Blame(t.offset, fault.New(fault.DataTooLarge, "the file starts with %d bytes of empty rows", longestLook).
				Suggest("Check that this is the right file, or set skip_rows."))
		}
	}
}

// written is the dialect of a file that this package encoded.
func (usual separator) written(request *format.WriteRequest) *dialect {
	d := &dialect{syntax: newSyntax(usual.or(request.Delimiter), false), keepEmpty: true, skip: request.Preamble}
	if request.Header && !request.Continues {
		d.skip = len((&encoder{syntax: d.syntax, WriteRequest: *request}).appendHeader(nil))
	}
	for _, field := range request.Layout.Fields {
		d.columns = append(d.columns, format.RawColumn{Name: field.Name})
	}
	return d
}

func (t *top) skipPreamble() {
	t.offset, t.delimiter = 0, t.settings.Delimiter
	skipLine := func() {
		rest := t.Data[t.offset:]
		end := bytes.IndexAny(rest, "\r\n")
		switch {
		case end < 0:
			t.offset = len(t.Data)
		case bytes.HasPrefix(rest[end:], []byte("\r\n")):
			t.offset += end + 2
		default:
			t.offset += end + 1
		}
	}
	// Excel's way to name the delimiter.
	if rest, ok := bytes.CutPrefix(t.Data, []byte("sep=")); ok && bytes.IndexAny(rest, "\r\n") == 1 && rest[0] < 0x80 && rest[0] != '"' {
		t.delimiter = cmp.Or(t.delimiter, string(rest[:1]))
		if t.settings.SkipRows == nil {
			skipLine()
		}
	}
	for i := 0; t.settings.SkipRows != nil && i < *t.settings.SkipRows && t.offset < len(t.Data); i++ {
		skipLine()
	}
}

// choose prefers the delimiter that splits most rows as it splits the header, then the one that gives most columns.
func (t *top) choose(usual byte) (*reading, error) {
	if t.delimiter != "" {
		return t.read(t.delimiter[0]), nil
	}
	best := t.read(usual)
	var rival *reading
	for _, delimiter := range []byte(",;\t|") {
		if delimiter == usual {
			continue
		}
		other := t.read(delimiter)
		switch order := cmp.Or(cmp.Compare(other.agreement(), best.agreement()), cmp.Compare(other.width(), best.width())); {
		case other.width() < 2:
		case order > 0:
			best, rival = other, nil
		case order == 0:
			rival = other
		}
	}
	if rival != nil && best.agreement() == 1 {
		return nil, t.Blame(t.offset, fault.New(fault.DataAmbiguous, "both %q and %q split every row into %d cells", best.delimiter, rival.delimiter, best.width()).
			Suggest("Set delimiter on the source to the one that is meant."))
	}
	return best, nil
}

func (t *top) read(delimiter byte) *reading {
	r := t.sample(newSyntax(delimiter, false))
	if len(r.rows) > 0 && t.settings.Header && delimiter != ' ' {
		line := t.Data[r.starts[0]:r.ends[0]]
		separators := len(r.rows[0].Cells) - 1
		if separators > 0 && bytes.Count(line, []byte{delimiter, ' '}) == separators && bytes.Count(line, []byte{delimiter}) == separators {
			if spaced := t.sample(newSyntax(delimiter, true)); spaced.header == 0 && r.header == 0 {
				return spaced
			}
		}
	}
	return r
}

func (t *top) sample(syntax *syntax) *reading {
	r := &reading{syntax: syntax, sure: true}
	data := t.Data[t.offset:]
	if end := syntax.Cut(data); !t.Last && (end > 0 || bytes.Count(data, []byte{syntax.delimiter}) <= record.MaxColumns || bytes.IndexByte(data, '"') >= 0) {
		data = data[:end]
	}
	s := scanner{syntax: syntax, data: bytes.Clone(data)}
	var cells []cell
	for gap := false; s.at < len(s.data) && len(r.rows) < format.SampleRows; {
		start := t.offset + s.at
		var err *fault.Error
		cells, err = s.row(cells[:0], record.MaxColumns)
		if err == nil && len(cells) > record.MaxColumns {
			err = format.TooManyColumns()
		}
		if err != nil {
			r.broken = t.Blame(start, err)
			break
		}
		if isEmpty(cells, s.data) {
			gap = true
			continue
		}
		row := format.SampleRow{AfterGap: gap}
		for _, c := range cells {
			c = s.value(c)
			row.Cells = append(row.Cells, string(s.data[c.Start:c.End]))
		}
		r.rows, r.starts, r.ends, gap = append(r.rows, row), append(r.starts, start), append(r.ends, t.offset+s.at), false
	}
	if r.passed = s.at; t.settings.Header && t.settings.SkipRows == nil {
		r.header, r.sure = format.FindHeader(r.rows)
	}
	return r
}

func (r *reading) width() int {
	if len(r.rows) == 0 {
		return 0
	}
	return len(r.rows[r.header].Cells)
}

// agreement is the share of rows as wide as the header, or 0 if the delimiter splits nothing.
func (r *reading) agreement() float64 {
	if r.width() < 2 {
		return 0
	}
	table, agreeing := r.rows[r.header:], 0
	for _, row := range table {
		if len(row.Cells) == r.width() {
			agreeing++
		}
	}
	if r.broken != nil {
		return float64(agreeing) / float64(len(table)+1)
	}
	return float64(agreeing) / float64(len(table))
}

func (t *top) dialect(r *reading) (*dialect, error) {
	d := &dialect{syntax: r.syntax, skip: t.offset, keepEmpty: t.settings.KeepEmpty, nulls: t.settings.NullValues}
	if len(r.rows) == 0 {
		if r.broken != nil {
			return nil, r.broken
		}
		return d, nil
	}
	above := format.Chunk{Data: t.Data[:r.ends[r.header]], File: t.File, Line: 1, Column: 1}
	if err := above.CheckText(t.settings.Encoding); err != nil {
		return nil, err
	}
	header := make([]string, r.width())
	if t.settings.Header {
		header, d.skip = r.rows[r.header].Cells, r.ends[r.header]
	}
	if slices.ContainsFunc(header, func(name string) bool { return strings.Contains(name, "\x00") }) {
		return nil, t.Blame(r.starts[r.header], fault.New(fault.DataEncoding, "the header has NUL bytes").
			Suggest("If the file is UTF-16, set encoding to utf-16le or utf-16be. If it is not text, set format or compression."))
	}
	if !r.sure {
		return nil, t.Blame(r.starts[0], fault.New(fault.DataAmbiguous, "%s could be a title or the name of the only column", fault.Quote(r.rows[0].Cells[0])).
			Suggest("Set skip_rows on the source: to the number of lines above the header, or to 0."))
	}
	if r.header > 0 {
		d.title = t.Blame(r.starts[r.header], fault.New(fault.DataSkipped, "this is taken as the header, and what stands above it (%s) as a title",
			fault.Quote(r.rows[0].Cells[0])).Suggest("Set skip_rows on the source to say where the header is."))
	}
	for i, name := range format.ColumnNames(header) {
		d.columns = append(d.columns, format.RawColumn{Name: name, Unnamed: t.settings.Header && header[i] == ""})
	}
	return d, nil
}

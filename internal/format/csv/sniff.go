package csv

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
)

// top is the start of a file, from which its dialect is decided.
type top struct {
	format.Chunk
	settings *format.ReadSettings
	// offset is where the table may begin: after skip_rows and a "sep=" line. skipped counts those lines.
	offset, skipped int
	delimiter       string
}

func (usual separator) sniff(name string, text io.Reader, request *format.ReadRequest) (*dialect, error) {
	if request.Written != nil {
		d := usual.written(request.Written)
		d.nulls = request.NullValues
		if request.PadRows {
			d.narrowest = 1
		}
		return d, nil
	}
	t := top{Chunk: format.Chunk{File: name, Line: 1, Column: 1}, settings: &request.ReadSettings}
	// The header must be whole. The rows below it are only evidence, and not worth a long read.
	const firstLook, longestLook, enoughRows = 64 << 10, 1 << 20, 4
	limit := max(request.MaxRowBytes+2, longestLook)
	for size := firstLook; ; size = min(16*size, limit) {
		more, err := io.ReadAll(io.LimitReader(text, int64(size-len(t.Data))))
		if err != nil {
			return nil, format.ReadFailure(name, err)
		}
		t.Data = append(t.Data, more...)
		t.Last = len(t.Data) < size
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

func (t *top) skipPreamble() {
	t.offset, t.skipped, t.delimiter = 0, 0, t.settings.Delimiter
	skipLine := func() {
		t.skipped++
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

// lastLine returns the number of the last line that is not blank, in a file that has been read to its end.
func (t *top) lastLine() int {
	text := bytes.TrimRight(t.Data, " \t\r\n")
	if len(text) == 0 {
		return 0
	}
	return 1 + bytes.Count(text, []byte("\n")) + bytes.Count(text, []byte("\r")) - bytes.Count(text, []byte("\r\n"))
}

func (t *top) dialect(r *reading) (*dialect, error) {
	d := &dialect{syntax: r.syntax, skip: t.offset, narrowest: r.narrowest, widest: r.widest, nulls: t.settings.NullValues}
	if t.settings.PadRows {
		d.narrowest = 1
	}
	if len(r.rows) == 0 {
		if r.broken != nil {
			return nil, r.broken
		}
		if err := t.settings.CheckSkip(t.lastLine()); err != nil {
			return nil, err.InFile(t.File, 0, 0)
		}
		return d, nil
	}
	if first := r.rows[0].Cells; r.rows[0].Width == 1 && len(first) == 1 && !first[0].Quoted && strings.HasPrefix(first[0].Text, "```") && t.settings.SkipRows == nil {
		return nil, t.Blame(r.starts[0], fault.New(fault.DataMalformed, "the table is inside a Markdown fence").Suggest("Remove the lines of ``` above and below it."))
	}
	head := r.head()
	above := format.Chunk{Data: t.Data[:r.ends[head]], File: t.File, Line: 1, Column: 1}
	if err := above.CheckText(t.settings.Encoding); err != nil {
		return nil, err
	}
	header := make([]string, r.width())
	if t.settings.Header {
		d.skip, d.above = r.ends[head], string(t.Data[:r.starts[head]])
		for _, c := range r.rows[head].Cells {
			if header[c.Column] = t.settings.Named(c.Text); c.Quoted {
				continue
			}
			if header[c.Column] = strings.TrimSpace(header[c.Column]); strings.Contains(c.Text, "\x00") {
				return nil, t.Blame(r.starts[head], fault.New(fault.DataEncoding, "the header has NUL bytes").
					Suggest("If the file is UTF-16, set encoding to utf-16le or utf-16be. If it is not text, set format or compression."))
			}
		}
	}
	if r.header.Rival > 0 {
		doubt := r.header.Doubt(r.rows)
		if t.delimiter == "" {
			doubt.Suggestion += fmt.Sprintf(" If %q is not the separator, set delimiter instead.", r.delimiter)
		}
		return nil, t.Blame(r.starts[r.header.Index], doubt)
	}
	if head > 0 {
		d.title = t.Blame(r.starts[head], fault.New(fault.DataSkipped, "this is taken as the header, and what stands above it (%s) as a title",
			fault.Quote(r.rows[0].Cells[0].Text)).Suggest("Set skip_rows on the source to say where the header is."))
	}
	for i, name := range format.ColumnNames(header) {
		d.columns = append(d.columns, format.RawColumn{Name: name, Unnamed: t.settings.Header && header[i] == ""})
	}
	for _, row := range r.rows[head:] {
		d.used = max(d.used, min(row.Used(), len(d.columns)))
	}
	// A table of one column has no other way to spell NULL than a blank line.
	d.keepEmpty = t.settings.KeepsEmpty(r.widest == 1)
	d.assumesNulls = d.keepEmpty && t.settings.KeepEmpty == nil
	return d, nil
}

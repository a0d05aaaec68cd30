package csv

import (
	"io"
	"strings"

	"github.com/penstock-io/penstock/internal/format"
)

// follow takes the columns and the dialect from the file that is being added to.
func (usual separator) follow(existing format.Input, request format.WriteRequest) (format.WriteRequest, error) {
	read := format.ReadRequest{ReadSettings: format.DefaultReadSettings()}
	read.Delimiter, read.Header = request.Delimiter, request.Header
	err := format.WithText(existing, "", func(text io.Reader) error {
		d, err := usual.sniff(existing.Name(), text, &read)
		if err != nil || len(d.columns) == 0 {
			return err
		}
		request.Continues, request.Delimiter, request.Preamble = true, string(d.delimiter), d.skip
		request.Manner.Above += d.above
		request.Manner.Spaced, request.Manner.Width = d.spaced, d.widest
		if request.Header {
			request.Layout, err = format.LayoutOf(d.Spelling().Columns)
		}
		return err
	})
	return request, err
}

// written is the dialect of a file that this package encoded or follows.
func (usual separator) written(request *format.WriteRequest) *dialect {
	d := &dialect{syntax: newSyntax(usual.or(request.Delimiter), request.Manner.Spaced), keepEmpty: true, skip: request.Preamble}
	names := format.ColumnNames(make([]string, request.Manner.Width))
	if request.Layout != nil {
		names = request.Layout.Names()
	}
	if !request.Continues {
		quiet := *request
		quiet.Warn = nil
		d.skip = len(strings.TrimPrefix(string(usual.encoder(quiet).start()), format.ByteOrderMark))
	}
	for _, name := range names {
		d.columns = append(d.columns, format.RawColumn{Name: name})
	}
	d.narrowest, d.widest = len(names), max(len(names), request.Manner.Width)
	return d
}

// Package csv reads and writes CSV and TSV (RFC 4180, and files as spreadsheets save them).
package csv

import (
	"context"
	"io"
	"reflect"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/internal/format"
)

// Format is CSV.
func Format() format.Format { return separatedBy(',', "csv", ".csv") }

// TSV is the same with tabs.
func TSV() format.Format { return separatedBy('\t', "tsv", ".tsv", ".tab") }

// separator is the delimiter that a format has unless the settings or the file say otherwise.
type separator byte

func separatedBy(usual separator, name string, extensions ...string) format.Format {
	return format.Format{Name: name, Extensions: extensions, Textual: true, Read: usual.read, NewEncoder: usual.newEncoder, Layout: layout, Continue: usual.follow}
}

func (usual separator) or(delimiter string) byte {
	if delimiter == "" {
		return byte(usual)
	}
	return delimiter[0]
}

func (usual separator) read(ctx context.Context, inputs []format.Input, request format.ReadRequest, out connector.Output) error {
	types := inference{&request.ReadSettings}
	var last *dialect
	return format.Text{
		Start: func(name string, text io.Reader) (format.Parser, error) {
			d, err := usual.sniff(name, text, &request)
			if err != nil {
				return nil, err
			} else if d.title != nil {
				out.Warn(d.title)
			}
			// Each file's is kept for the second pass, so those of a folder share one where they can.
			if !reflect.DeepEqual(d, last) {
				last = d
			}
			return last, nil
		},
		Observe: types.observe,
		Convert: types.convert,
	}.Read(ctx, inputs, request, out)
}

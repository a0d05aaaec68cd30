// Package json reads and writes rows as JSON objects: one to a line, or in one array.
package json

import (
	"cmp"
	"context"
	"io"
	"sync"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/record"
)

// Lines is JSON Lines.
func Lines() format.Format {
	return format.Format{
		Name: "jsonl", Extensions: []string{".jsonl", ".ndjson"}, Sparse: true, Textual: true, Read: reader(onePerLine),
		NewEncoder: func(ctx context.Context, w io.Writer, request format.WriteRequest) (format.Encoder, error) {
			return format.NewTextEncoder(ctx, w, nil, nil, func(dst []byte, batch *record.Batch, _ bool) []byte {
				return appendObjects(dst, batch, "", "", cmp.Or(request.Manner.LineEnd, "\n"))
			})
		},
		Continue: func(existing format.Input, request format.WriteRequest) (format.WriteRequest, error) {
			request.Continues = true
			return request, onePerLine.checkFraming(existing)
		},
	}
}

// Array is a JSON array of objects.
func Array() format.Format {
	return format.Format{
		Name: "json", Extensions: []string{".json"}, Sparse: true, Textual: true, Read: reader(oneAfterAnother), CheckRewrite: inArray.checkFraming,
		NewEncoder: func(ctx context.Context, w io.Writer, _ format.WriteRequest) (format.Encoder, error) {
			return format.NewTextEncoder(ctx, w, []byte("["), []byte("\n]\n"), func(dst []byte, batch *record.Batch, first bool) []byte {
				if first {
					return appendObjects(dst, batch, "\n", ",\n", "")
				}
				return appendObjects(dst, batch, ",\n", ",\n", "")
			})
		},
	}
}

// checkFraming refuses to add rows in one framing to a file that has the other.
func (usual framing) checkFraming(existing format.Input) error {
	return format.WithText(existing, "", func(text io.Reader) error {
		found, err := onePerLine.start(existing.Name(), text)
		if err != nil || found.(parser).framing == usual {
			return err
		}
		holds, other := "a JSON array, not JSON Lines", "json"
		if usual == inArray {
			holds, other = "no JSON array", "jsonl"
		}
		return fault.New(fault.DataUnsupported, "rows cannot be added to %s, which holds %s", existing.Name(), holds).At("format").
			Suggest("Set format on the sink to %s, or write to another file.", other)
	})
}

// reader reads a file that starts with a bracket as an array whatever its name, and any other as usual.
func reader(usual framing) func(context.Context, []format.Input, format.ReadRequest, connector.Output) error {
	return func(ctx context.Context, inputs []format.Input, request format.ReadRequest, out connector.Output) error {
		var warned sync.Once
		var warning *fault.Error
		err := format.Text{
			Start: usual.start,
			Observe: func(raw *format.RawColumn) format.Guess {
				if declared, _ := request.Columns.Get(raw.Name); declared == record.JSON {
					return format.Guess{Seen: true, Fits: format.Only(record.JSON)}
				}
				guess, halfPair := observe(raw)
				if halfPair {
					warned.Do(func() { warning = halfPairWarning(raw.Name) })
				}
				return guess
			},
			Convert: convert, Copies: true, Sparse: true,
		}.Read(ctx, inputs, request, out)
		if warning != nil {
			out.Warn(warning)
		}
		return err
	}
}

func halfPairWarning(column string) *fault.Error {
	return fault.New(fault.DataEncoding, "column %s has a string with half of a surrogate pair, which only JSON can hold; other output gets it as JSON spells it, in quotes",
		fault.Quote(column)).InField(column).Suggest("Mend the program that wrote it, which has probably cut a string in the middle of a character.")
}

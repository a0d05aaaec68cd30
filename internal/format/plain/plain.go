// Package plain has the formats that give their bytes no meaning: lines of text, and whole files.
package plain

import (
	"bytes"
	"context"
	"io"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/record"
)

// column has the name that a Kafka message's whole value has too.
const column = "_value"

// Lines has a row for each line. No extension stands for it, so that a folder's notes are not taken for data.
func Lines() format.Format {
	return format.Format{
		Name: "text", Textual: true, Accept: accept, NewEncoder: newEncoder,
		Read: format.Text{
			Start: func(string, io.Reader) (format.Parser, error) { return parser{}, nil },
			Observe: func(*format.RawColumn) format.Guess {
				return format.Guess{Seen: true, Fits: format.Only(record.String)}
			},
			Convert: func(raw *record.Column, to record.Type) (record.Column, bool) { return *raw, to == record.String },
		}.Read,
		Continue: func(_ format.Input, request format.WriteRequest) (format.WriteRequest, error) {
			request.Continues = true
			return request, nil
		},
	}
}

type parser struct{}

func (parser) Skip() int                 { return 0 }
func (parser) Cut(data []byte) int       { return bytes.LastIndexByte(data, '\n') + 1 }
func (parser) Spelling() format.Spelling { return format.Spelling{} }

func (parser) Confine(data []byte) ([]byte, bool) { return bytes.TrimSuffix(data, []byte{'\n'}), true }

func (parser) Ending(rest []byte) format.Ending {
	if len(rest) == 0 {
		return format.NoRow
	}
	return format.OpenRow
}

func (parser) Parse(chunk *format.Chunk) (*format.Cells, error) {
	lines, start := record.Column{Data: chunk.Data}, uint32(0)
	for line := range bytes.Lines(chunk.Data) {
		lines.Spans = append(lines.Spans, record.Span{Start: start, End: start + uint32(len(bytes.TrimSuffix(line, []byte{'\n'})))})
		start += uint32(len(line))
	}
	return &format.Cells{Columns: []format.RawColumn{{Name: column, Column: lines}}, Rows: lines.Len(),
		Origin: record.Origin{File: chunk.File, Lines: true, First: chunk.Line}}, nil
}

// accept refuses what would leave no trace in the file, or look like empty text.
func accept(batch *record.Batch, reject connector.Reject) (*record.Batch, error) {
	if len(batch.Columns) != 1 && batch.Rows > 0 {
		return nil, fault.New(fault.SinkDrift, "format text writes one column, and the rows have %d", len(batch.Columns)).At("format").
			Suggest("Keep one with a select transform, or use format: jsonl.")
	}
	kept := make([]int, 0, batch.Rows)
	for row := range batch.Rows {
		if name := batch.Schema.Fields[0].Name; !batch.Columns[0].IsNull(row) {
			kept = append(kept, row)
		} else if err := reject(row, fault.New(fault.SinkRejected, "a line of text cannot be NULL").InField(name).Suggest(`Give it a value, as in x ?? "".`)); err != nil {
			return nil, err
		}
	}
	if len(kept) == batch.Rows {
		return batch, nil
	}
	return batch.Take(kept), nil
}

type encoder struct{ format.Encoder }

func newEncoder(ctx context.Context, w io.Writer, _ format.WriteRequest) (format.Encoder, error) {
	lines, err := format.NewTextEncoder(ctx, w, nil, nil, func(dst []byte, batch *record.Batch, _ bool) []byte {
		cells := &batch.Unmix().Columns[0]
		for row := range batch.Rows {
			dst = append(cells.AppendText(dst, row), '\n')
		}
		return dst
	})
	return encoder{lines}, err
}

func (e encoder) Encode(batch *record.Batch, reject connector.Reject) error {
	batch, err := accept(batch, reject)
	if err != nil {
		return err
	}
	return e.Encoder.Encode(batch, reject)
}

// Whole has one row for each file, with its bytes.
func Whole() format.Format { return format.Format{Name: "raw", Read: readWhole} }

func readWhole(ctx context.Context, inputs []format.Input, request format.ReadRequest, out connector.Output) error {
	schema, _ := record.NewSchema([]record.Field{{Name: column, Type: record.Bytes}}) // one name cannot clash
	for _, input := range inputs {
		if err := ctx.Err(); err != nil {
			return err
		}
		file, err := input.Open()
		if err != nil {
			return err
		}
		data, err := io.ReadAll(io.LimitReader(file, int64(request.MaxRowBytes)+1))
		if _ = file.Close(); err != nil {
			return format.ReadFailure(input.Name(), err)
		} else if len(data) > request.MaxRowBytes {
			return format.RowTooLong(request.MaxRowBytes).InFile(input.Name(), 0, 0).Suggest("Raise max_row_bytes, since the whole file is one row.")
		}
		batch := record.NewBatch(request.Stream, schema, 1)
		batch.Columns[0].AppendBuilt(data)
		batch.Rows, batch.Origin = 1, record.Origin{File: input.Name(), First: 1}
		if err := out.Emit(batch); err != nil {
			return err
		}
	}
	return nil
}

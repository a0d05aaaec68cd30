package format

import (
	"context"
	"errors"
	"maps"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// previewSurveyBytes is how much text decides the types of a preview.
const previewSurveyBytes = 32 << 20

// Read is a Format's Read.
func (t Text) Read(ctx context.Context, inputs []Input, request ReadRequest, out connector.Output) error {
	r := &textReader{Text: t, ctx: ctx, inputs: inputs, request: request, parsers: make([]Parser, len(inputs))}
	found, whole, err := r.survey()
	if err != nil {
		return err
	}
	if found.emptyRows > 0 {
		out.Warn(fault.New(fault.DataSkipped, "rows without any value were skipped: %d", found.emptyRows).
			Suggest("Set keep_empty_rows on the source if they are rows of NULLs."))
	}
	if found.blankLines > 0 {
		out.Warn(fault.New(fault.DataAmbiguous, "blank lines in a table of one column were read as rows: %d", found.blankLines).
			Suggest("Set keep_empty_rows on the source: to true if they are NULLs, or to false to skip them."))
	}
	schema, err := found.schema()
	if err != nil {
		return err
	}
	done, guesses := 0, found.guesses()
	if request.Resume != nil {
		maps.Copy(request.Resume.Guesses, guesses)
	}
	return eachChunk(r, found.chunkSize(), func(cells *Cells, bytes int) (*record.Batch, error) {
		schema := schema
		if !whole {
			var err error
			if schema, err = found.widened(r.observe(cells, bytes)); err != nil {
				return nil, err
			}
			// The text that is left may have more columns, unless it is all under one header.
			schema.Open = r.Sparse || len(inputs) > 1
		}
		return r.batch(cells, schema)
	}, func(p worked[*record.Batch]) error {
		if done += p.bytes; whole && done > 0 {
			out.Progress(float64(done) / float64(found.bytes))
		}
		if p.bad == nil {
			// The columns of a file that is not written yet are still to come.
			if request.Resume != nil && p.result.Rows == 0 && len(p.result.Columns) == 0 {
				return nil
			}
			return out.Emit(p.result)
		}
		// A stream has a batch even if all its rows are bad.
		if done == p.bytes {
			empty := record.NewBatch(request.Stream, schema, 0)
			empty.Origin.File = p.bad.File
			if err := out.Emit(empty); err != nil {
				return err
			}
		}
		p.bad.Guesses = guesses
		return request.Reject(p.bad)
	})
}

type textReader struct {
	Text
	ctx       context.Context
	inputs    []Input
	request   ReadRequest
	parsers   []Parser
	surveying bool
}

var errSurveyed = errors.New("enough is surveyed")

func (r *textReader) survey() (found *survey, whole bool, err error) {
	found, r.surveying = &survey{index: map[string]int{}}, true
	defer func() { r.surveying = false }()
	if r.request.Resume != nil {
		found.earlier = r.request.Resume.Guesses
	}
	var show func(record.Outline)
	if r.request.Survey != nil {
		show = r.request.Survey()
	}
	err = eachChunk(r, record.BatchBytes, func(cells *Cells, bytes int) (*survey, error) { return r.observe(cells, bytes), nil },
		func(p worked[*survey]) error {
			part := p.result
			if p.bad == nil && show != nil {
				show(record.Outline{Stream: r.request.Stream, Origin: part.origin, Rows: part.outline})
			} else if p.bad != nil {
				part = &survey{bytes: p.bytes}
				for _, name := range p.bad.Spelling.Columns {
					part.columns = append(part.columns, surveyed{name: name})
				}
				// No other row need have the declared column that it is refused for.
				if _, declared := r.request.Columns.Get(p.bad.Cause.Field); declared {
					part.columns = append(part.columns, surveyed{name: p.bad.Cause.Field})
				}
			}
			if found.add(part); len(found.columns) > record.MaxColumns {
				return TooManyColumns().InFile(part.origin.File, part.origin.First, 0)
			}
			if r.request.Preview && found.bytes >= previewSurveyBytes {
				return errSurveyed
			}
			return nil
		})
	if errors.Is(err, errSurveyed) {
		return found, false, nil
	}
	return found, true, err
}

func (r *textReader) observe(cells *Cells, bytes int) *survey {
	part := &survey{bytes: bytes, emptyRows: cells.EmptyRows, blankLines: cells.BlankLines, origin: cells.Origin, rowsPerByte: float64(cells.Rows) / float64(bytes+1)}
	for i := range cells.Columns {
		raw := &cells.Columns[i]
		part.columns = append(part.columns, surveyed{raw.Name, raw.Unnamed, r.Observe(raw)})
	}
	if r.surveying && r.request.Survey != nil {
		part.outline = cells.outline()
	}
	return part
}

func (r *textReader) batch(cells *Cells, schema *record.Schema) (*record.Batch, error) {
	batch := &record.Batch{Stream: r.request.Stream, Schema: schema, Rows: cells.Rows, Origin: cells.Origin}
	batch.Columns = make([]record.Column, len(schema.Fields))
	for i := range cells.Columns {
		raw := &cells.Columns[i]
		place := schema.Index(raw.Name)
		if place < 0 && raw.Unnamed && !r.Observe(raw).Seen {
			continue
		}
		fits := place >= 0
		if fits {
			batch.Columns[place], fits = r.Convert(raw.Spread(cells.Rows), schema.Fields[place].Type)
		}
		if !fits {
			return nil, fault.New(fault.SourceFailed, "the file changed while it was being read").
				Suggest("Run again once it is no longer being written.").InFile(cells.Origin.File, cells.Origin.First, 0)
		}
	}
	for i, field := range schema.Fields {
		if batch.Columns[i].Len() == 0 {
			batch.Columns[i] = record.AbsentColumn(field.Type, cells.Rows)
		}
	}
	return batch, nil
}

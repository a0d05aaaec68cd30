package format

import (
	"context"
	"errors"
	"io"
	"maps"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/ordered"
	"github.com/penstock-io/penstock/record"
)

// previewSurveyBytes is how much text decides the types of a preview.
const previewSurveyBytes = 32 << 20

// Text is a format that spells its values, so that their types must be inferred.
//
// It is read twice. The first pass surveys every value, which gives each column
// one type that holds them all, wherever the odd one stands. Widening in a
// single pass would leave the rows before it written in the narrower type.
type Text struct {
	// Start looks at the top of a file.
	Start func(name string, text io.Reader) (Parser, error)
	// Observe says what a column's raw values could be.
	Observe func(raw *RawColumn) Guess
	// Convert turns raw values into the type that was guessed, and reports whether all of them fit.
	Convert func(raw *record.Column, to record.Type) (record.Column, bool)
	// Copies says that what Convert returns shares no text or span with the raw values.
	Copies bool
}

// Parser splits one file into cells. Several goroutines call Parse at once.
type Parser interface {
	// Skip is the number of bytes above the first row.
	Skip() int
	// Cut returns the length of the whole rows that data starts with.
	Cut(data []byte) int
	// Parse may change the chunk's Data, unless it fails, and its cells may point into it.
	Parse(chunk *Chunk) (*Cells, error)
	// Ending judges what follows a file's last cut.
	Ending(rest []byte) Ending
	// Confine returns the row that is between two cuts, unless its fault leaves in doubt where it ends.
	Confine(data []byte) (row []byte, confined bool)
	// Spelling is what a row needs to be read without its file.
	Spelling() Spelling
}

// Cells is a chunk's rows, not yet typed.
type Cells struct {
	Columns []RawColumn
	Rows    int
	Origin  record.Origin
	// EmptyRows counts the skipped rows that could have been rows of NULLs.
	EmptyRows int
	// BlankLines counts the rows that are taken for NULLs, though they could have been no rows.
	BlankLines int
}

// RawColumn is a column's values as they were written.
type RawColumn struct {
	Name string
	record.Column
	// Rows holds the row of each value after the first row that has none.
	Rows []int32
	// Unnamed marks a column that is dropped if it has no value, as one made by a trailing separator.
	Unnamed bool
	// Uncoded says that no value spells a character by its number.
	Uncoded bool
}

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
		}
		return r.batch(cells, schema)
	}, func(p worked[*record.Batch]) error {
		if done += p.bytes; whole && done > 0 {
			out.Progress(float64(done) / float64(found.bytes))
		}
		if p.bad == nil {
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
	err = eachChunk(r, record.BatchBytes, func(cells *Cells, bytes int) (*survey, error) { return r.observe(cells, bytes), nil },
		func(p worked[*survey]) error {
			part := p.result
			if p.bad != nil {
				part = &survey{bytes: p.bytes}
				for _, name := range p.bad.Spelling.Columns {
					part.columns = append(part.columns, surveyed{name: name})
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

// TooManyColumns is the error for a file with more than record.MaxColumns.
func TooManyColumns() *fault.Error {
	return fault.New(fault.DataTooLarge, "there are more than %d columns", record.MaxColumns).
		Suggest("Check the format and delimiter. Keys that are really data belong inside one JSON column.")
}

// worked is what became of a piece.
type worked[T any] struct {
	result T
	bytes  int
	bad    *BadRow
}

// eachChunk parses all inputs on every core, and delivers what work makes of each piece in order.
func eachChunk[T any](r *textReader, size int, work func(cells *Cells, bytes int) (T, error), deliver func(worked[T]) error) error {
	type outcome struct {
		pieces []worked[T]
		file   string
		after  Place
		rest   Rest
	}
	reports := r.request.Resume != nil && r.request.Resume.Reached != nil && !r.surveying
	pipe := ordered.New(r.ctx, func(o outcome) error {
		for _, p := range o.pieces {
			if err := deliver(p); err != nil {
				return err
			}
		}
		if !reports {
			return nil
		}
		return r.request.Resume.Reached(o.file, o.after, o.rest)
	})
	defer pipe.Abort()
	var err error
	for i := 0; i < len(r.inputs) && err == nil; i++ {
		err = r.chunks(i, size, func(parser Parser, chunk *Chunk) error {
			return pipe.Submit(max(len(chunk.Data), record.BatchBytes), func() (outcome, error) {
				defer chunk.release()
				o := outcome{file: chunk.File, after: chunk.after, rest: chunk.rest}
				if parser == nil {
					return o, nil
				}
				pieces, err := r.sift(parser, chunk, nil)
				for i := 0; i < len(pieces) && err == nil; i++ {
					p := worked[T]{bytes: pieces[i].bytes, bad: pieces[i].bad}
					if p.bad == nil {
						p.result, err = work(pieces[i].cells, p.bytes)
					}
					o.pieces = append(o.pieces, p)
				}
				return o, err
			})
		})
	}
	// A fault in an earlier chunk comes first: it may be the cause.
	if earlier := pipe.Wait(); earlier != nil {
		return earlier
	}
	return err
}

// chunks submits a chunk without a parser if not even the file's header is whole.
func (r *textReader) chunks(i, size int, submit func(Parser, *Chunk) error) error {
	input := r.inputs[i]
	if r.parsers[i] == nil {
		err := WithText(input, r.request.Encoding, func(text io.Reader) (err error) {
			r.parsers[i], err = r.Start(input.Name(), text)
			return err
		})
		if err != nil {
			return err
		}
	}
	parser := r.parsers[i]
	return WithText(input, r.request.Encoding, func(text io.Reader) error {
		source := chunker{text: text, parser: parser, size: size, maxRow: r.request.MaxRowBytes,
			next: Chunk{File: input.Name(), Line: max(r.request.FirstLine, 1), Column: 1, First: true, Surveyed: r.surveying, lent: r.surveying || r.Copies}}
		var from Place
		resume := r.request.Resume
		if resume != nil {
			from, source.growing = resume.From[input.Name()], resume.Growing[input.Name()]
		}
		var err error
		if from.Length > int64(from.Skip) {
			err = source.resume(from)
		} else {
			err = source.skip(parser.Skip())
		}
		for last := false; err == nil && !last; {
			var chunk *Chunk
			if chunk, err = source.read(); err != nil {
				break
			}
			if source.growing && chunk.First && len(chunk.Data) == 0 && parser.Skip() > 0 && !source.passed.endsWith('\n') {
				return submit(nil, &Chunk{File: chunk.File, rest: NoRows})
			}
			if last = chunk.Last; resume != nil {
				source.track(chunk)
			}
			err = submit(parser, chunk)
		}
		return err
	})
}

func (r *textReader) observe(cells *Cells, bytes int) *survey {
	part := &survey{bytes: bytes, emptyRows: cells.EmptyRows, blankLines: cells.BlankLines, origin: cells.Origin, rowsPerByte: float64(cells.Rows) / float64(bytes+1)}
	for i := range cells.Columns {
		raw := &cells.Columns[i]
		part.columns = append(part.columns, surveyed{raw.Name, raw.Unnamed, r.Observe(raw)})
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

// Spread returns the column with a value, or an absence, for every row.
func (c *RawColumn) Spread(rows int) *record.Column {
	if c.Len() == rows {
		return &c.Column
	}
	dense := record.AbsentColumn(c.Type, rows)
	dense.Data = c.Data
	unbroken := c.Len() - len(c.Rows)
	for i, span := range c.Spans {
		row := i
		if i >= unbroken {
			row = int(c.Rows[i-unbroken])
		}
		bit := uint64(1) << (row % 64)
		if dense.Absent[row/64] &^= bit; !c.IsNull(i) {
			dense.Spans[row] = span
			dense.Nulls[row/64] &^= bit
		}
	}
	return &dense
}

package format

import (
	"io"

	"github.com/penstock-io/penstock/internal/ordered"
	"github.com/penstock-io/penstock/record"
)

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
				// Blank lines alone do not show where a header will be.
				if chunk.First && chunk.after.Length > int64(chunk.after.Skip) && chunk.rest == NoRows && len(pieces) == 1 && pieces[0].blank() {
					o.after = Place{}
				}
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

package files

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"unicode/utf8"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/internal/format/formats"
	"github.com/penstock-io/penstock/record"
)

const rowContextVersion = 1

// rowContext is an Unreadable's Context.
type rowContext struct {
	Version int            `json:"version"`
	Format  string         `json:"format"`
	Object  *record.Object `json:"object"`
	File    string         `json:"file"`
	// Place is the row's line, or its number if it is Typed.
	Place    int64           `json:"place"`
	Spelling format.Spelling `json:"spelling,omitzero"`
	Guesses  format.Guesses  `json:"guesses,omitempty"`
	// Typed is a row that had types, as a Parquet file. Its Text is then only for people.
	Typed []byte `json:"typed,omitempty"`
}

func (f *Reading) hand(text []byte, about rowContext, cause *fault.Error) error {
	about.Version, about.Object = rowContextVersion, f.objectOf(about.File)
	encoded, err := json.Marshal(about)
	if err != nil {
		return err
	}
	return f.reject(connector.Unreadable{Stream: f.Request.Stream, Text: text, Context: encoded, Cause: cause})
}

func (f *Reading) rejectText(row *format.BadRow) error {
	return f.hand(row.Text, rowContext{Format: f.format.Name, File: row.File, Place: row.Line, Spelling: row.Spelling, Guesses: row.Guesses}, row.Cause)
}

// emitAround halves a batch in which a row misses its declared type, until that row is alone.
func (f *Reading) emitAround(batch *record.Batch, cause error) error {
	if half := batch.Rows / 2; half > 0 {
		if err := f.Emit(batch.Slice(0, half)); err != nil {
			return err
		}
		return f.Emit(batch.Slice(half, batch.Rows))
	}
	text, err := encodeWhole(f.ctx, "jsonl", batch)
	if err != nil {
		return cause
	}
	about := rowContext{Format: "parquet", File: batch.Origin.File, Place: batch.Origin.Position(0)}
	if about.Typed, err = encodeWhole(f.ctx, about.Format, batch); err != nil {
		return cause
	}
	if err := f.Emit(batch.Slice(0, 0)); err != nil {
		return err
	}
	return f.hand(bytes.TrimSpace(text), about, fault.From(cause, fault.DataMismatch))
}

func encodeWhole(ctx context.Context, formatName string, batch *record.Batch) (_ []byte, err error) {
	var request format.WriteRequest
	as, _ := formats.For(formatName, "")
	if as.Layout != nil {
		if request.Layout, err = as.Layout(nil, batch); err == nil {
			batch, err = batch.Conform(request.Layout)
		}
		if err != nil {
			return nil, err
		}
	}
	var file bytes.Buffer
	encoder, err := as.NewEncoder(ctx, &file, request)
	if err != nil {
		return nil, err
	}
	defer encoder.Abort()
	if err = encoder.Encode(batch, func(_ int, cause *fault.Error) error { return cause }); err == nil {
		err = encoder.Finish()
	}
	return file.Bytes(), err
}

// Reparse takes the row's columns and separator from its file as it was, and all else from the settings.
func (r Reader) Reparse(ctx context.Context, row connector.Unreadable) (*record.Batch, error) {
	var about rowContext
	err := json.Unmarshal(row.Context, &about)
	if about.Version > rowContextVersion {
		return nil, fault.New(fault.StoreNewer, "the row was kept by a later release")
	}
	as, known := formats.For(about.Format, "")
	if err != nil || !known {
		return nil, fault.New(fault.DataUnsupported, "the row's text was not kept, or not by a file source").Suggest("Mend the file, and read it again.")
	}
	f := r.Start(ctx, as, row.Stream, connector.ReadRequest{}, nil)
	text := about.Typed
	if as.Textual {
		if text, err = row.Text, f.expectRow(row.Text, &about); err != nil {
			return nil, err
		}
	}
	var found *record.Batch
	f.knowOne(about.Object)
	f.Output = Emitter(func(batch *record.Batch) error {
		if found == nil || batch.Rows > 0 {
			found = batch
		}
		return nil
	})
	err = as.Read(ctx, []format.Input{format.Memory{File: about.File, Data: text}}, f.Request, Emitter(func(batch *record.Batch) error {
		if !as.Textual {
			batch.Origin.First = about.Place
		}
		return f.Emit(batch)
	}))
	return found, err
}

// expectRow makes the request one for a row of text without its file.
func (f *Reading) expectRow(text []byte, about *rowContext) error {
	// Text that was in another encoding has been decoded, unless that was the fault.
	if utf8.Valid(text) && !bytes.ContainsRune(text, utf8.RuneError) {
		f.Request.Encoding = ""
	}
	written, err := about.Spelling.Request()
	guesses := format.Guesses{}
	for _, column := range f.Columns {
		guesses[column.Key] = format.Guess{}
	}
	maps.Copy(guesses, about.Guesses)
	f.Request.Written, f.Request.FirstLine = &written, about.Place
	f.Request.Resume = &format.Resume{Guesses: guesses}
	return err
}

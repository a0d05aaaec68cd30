package s3

import (
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/files"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/record"
)

// draft is one partition's rows for the next commit. In order, they are in objects, pieces, encoder, spilled and held.
type draft struct {
	target *target
	// objects holds those that have ended, and pieces the next one so far.
	objects [][]piece
	pieces  []piece
	// encoder and upload make the current piece, if there is one.
	encoder format.Encoder
	upload  *upload
	current piece
	// fed says that it has had rows since the backlog was last relieved. waiting estimates the bytes of those not yet encoded.
	fed     bool
	waiting int64
	spilled []extent
	held    []share
}

// piece is a staged object. A new one begins when the layout changes, and at the commit they are encoded again as one.
type piece struct {
	staged  string
	size    int64
	request format.WriteRequest
}

func (t *target) writeRequest() format.WriteRequest {
	if t.layout == nil && t.writer.format.Layout != nil {
		t.layout = &record.Schema{}
	}
	return format.WriteRequest{Layout: t.layout, Warn: t.writer.Warn, WriteSettings: t.writer.WriteSettings}
}

func (d *draft) beginPiece(copies bool) (err error) {
	t, w := d.target, d.target.writer
	d.current = piece{staged: t.newStaged(), request: t.writeRequest()}
	d.current.request.Copies = copies
	d.upload = w.bucket.newUpload(w.ctx, t.staging+d.current.staged, t.objectOptions())
	d.encoder, err = files.Encode(w.ctx, d.upload, w.format, w.Compression, d.current.request, "")
	return err
}

func (d *draft) add(batch *record.Batch) (err error) {
	if layout := d.current.request.Layout; layout != nil {
		if batch, err = batch.Conform(layout); err != nil {
			return err
		}
	}
	return d.encoder.Encode(batch, func(row int, cause *fault.Error) error { return batch.Blame(row, cause) })
}

// encode also ends the object once it has its size.
func (d *draft) encode(batch *record.Batch) (err error) {
	if d.current.request.Layout != d.target.layout {
		err = d.endPiece()
	}
	if err == nil && d.encoder == nil {
		err = d.beginPiece(false)
	}
	if err == nil {
		err = d.add(batch)
	}
	if err != nil {
		return err
	}
	size := d.upload.size.Load()
	for _, p := range d.pieces {
		size += p.size
	}
	if size < d.target.writer.rollSize {
		return nil
	}
	d.target.rolled.Store(true)
	return d.endObject()
}

func (d *draft) endPiece() error {
	if d.encoder == nil {
		return nil
	}
	if err := d.encoder.Finish(); err != nil {
		return err
	} else if err := d.upload.finish(); err != nil {
		return err
	}
	d.current.size = d.upload.size.Load()
	d.pieces, d.encoder, d.upload = append(d.pieces, d.current), nil, nil
	return nil
}

func (d *draft) endObject() error {
	err := d.endPiece()
	if len(d.pieces) > 0 {
		d.objects, d.pieces = append(d.objects, d.pieces), nil
	}
	return err
}

// pause frees the encoder. In a folder, later rows can simply go into another object.
func (d *draft) pause() error {
	if d.target.writer.inFolder {
		return d.endObject()
	}
	return d.endPiece()
}

// finish leaves each object as one piece in the last layout, since a reader may take one object's columns for those of all.
func (d *draft) finish() error {
	if err := d.target.writer.backlog.catchUp(d); err != nil {
		return err
	} else if err := d.endObject(); err != nil {
		return err
	}
	for i, pieces := range d.objects {
		if len(pieces) == 1 && pieces[0].request.Layout == d.target.layout {
			continue
		}
		if err := d.join(pieces); err != nil {
			return err
		}
		d.objects[i], d.pieces = d.pieces, nil
	}
	return nil
}

func (d *draft) join(pieces []piece) error {
	t, w := d.target, d.target.writer
	if err := d.beginPiece(true); err != nil {
		return err
	}
	for _, p := range pieces {
		staged, err := w.bucket.stat(w.ctx, t.staging+p.staged)
		if err != nil {
			return err
		} else if staged == nil {
			return t.fenced()
		}
		err = w.bucket.withInputs(w.ctx, []object{*staged}, w.Compression, func(inputs []*input) error {
			return w.format.Read(w.ctx, format.Inputs(inputs), files.Rereading(w.WriteSettings, &p.request), files.Emitter(d.add))
		})
		if err != nil {
			return err
		}
	}
	return d.endPiece()
}

func (d *draft) abandon() {
	if d.encoder != nil {
		d.encoder.Abort()
	}
	if d.upload != nil {
		d.upload.abort()
	}
	d.encoder, d.upload = nil, nil
}

package parquet

import (
	"context"
	"encoding/binary"
	"io"
	"math"
	"runtime"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	meta "github.com/parquet-go/parquet-go/format"
	"golang.org/x/sync/errgroup"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/record"
)

// A row group ends at so many bytes of values. A wide table gets more, or its footer would outgrow its data.
const (
	leastGroupBytes  = 12 << 20
	mostGroupBytes   = 64 << 20
	groupColumnBytes = 64 << 10
)

// encoder fills one row group while the one before is compressed and written in the background.
type encoder struct {
	ctx            context.Context
	cancel         context.CancelFunc
	groupBytes     int
	rows           int64 // in filling
	filling, spare []chunkWriter
	background     errgroup.Group

	// Only one row group is written at a time, and it alone uses these.
	w      io.Writer
	offset int64
	footer meta.FileMetaData
}

func newEncoder(ctx context.Context, w io.Writer, request format.WriteRequest) (format.Encoder, error) {
	if request.Continues {
		return nil, fault.New(fault.DataUnsupported, "rows cannot be added to the end of a Parquet file").Suggest("Write a new file.")
	}
	fields := request.Layout.Fields
	e := &encoder{w: w, groupBytes: min(max(len(fields)*groupColumnBytes, leastGroupBytes), mostGroupBytes)}
	e.footer = meta.FileMetaData{
		Version: 1, CreatedBy: creator, RowGroups: []meta.RowGroup{},
		Schema: []meta.SchemaElement{{Name: "schema", NumChildren: thrift.New(int32(len(fields)))}},
	}
	for _, field := range fields {
		s := storageOf(field)
		e.filling, e.spare = append(e.filling, chunkWriter{storage: &s}), append(e.spare, chunkWriter{storage: &s})
		e.footer.Schema = append(e.footer.Schema, s.element)
		e.footer.ColumnOrders = append(e.footer.ColumnOrders, meta.ColumnOrder{Value: &meta.TypeDefinedOrder{}})
	}
	if err := e.write([]byte(magic)); err != nil {
		return nil, err
	}
	e.ctx, e.cancel = context.WithCancel(ctx)
	return e, nil
}

func (e *encoder) Encode(batch *record.Batch, reject connector.Reject) error {
	if err := e.ctx.Err(); err != nil {
		return err
	}
	batch, err := withoutRefused(batch, reject)
	if err != nil {
		return err
	}
	size := 0
	for i := range e.filling {
		if err := e.filling[i].add(&batch.Columns[i], batch.Rows); err != nil {
			return err
		}
		size += e.filling[i].size()
	}
	if e.rows += int64(batch.Rows); size < e.groupBytes {
		return nil
	}
	return e.endGroup()
}

func withoutRefused(batch *record.Batch, reject connector.Reject) (*record.Batch, error) {
	refused := map[int]*fault.Error{}
	for i := range batch.Columns {
		eachRefusal(&batch.Columns[i], func(row int, cause *fault.Error) { refused[row] = cause.InField(batch.Schema.Fields[i].Name) })
	}
	if len(refused) == 0 {
		return batch, nil
	}
	var kept []int
	for row := range batch.Rows {
		if cause := refused[row]; cause == nil {
			kept = append(kept, row)
		} else if err := reject(row, cause); err != nil {
			return nil, err
		}
	}
	return batch.Take(kept), nil
}

func (e *encoder) endGroup() error {
	if err := e.background.Wait(); err != nil || e.rows == 0 {
		return err
	}
	chunks, rows := e.filling, e.rows
	e.filling, e.spare, e.rows = e.spare, chunks, 0
	e.background.Go(func() error { return fault.Guard(func() error { return e.writeGroup(chunks, rows) }) })
	return nil
}

func (e *encoder) writeGroup(chunks []chunkWriter, rows int64) error {
	var workers errgroup.Group
	workers.SetLimit(runtime.GOMAXPROCS(0))
	for i := range chunks {
		workers.Go(func() error { return fault.Guard(chunks[i].encode) })
	}
	if err := workers.Wait(); err != nil {
		return fault.From(err, fault.Internal)
	}
	group := meta.RowGroup{NumRows: rows, FileOffset: e.offset, Columns: make([]meta.ColumnChunk, len(chunks))}
	group.Ordinal = int16(min(len(e.footer.RowGroups), math.MaxInt16))
	for i := range chunks {
		info := chunks[i].info
		if info.DataPageOffset > 0 {
			info.DictionaryPageOffset = e.offset
		}
		info.DataPageOffset += e.offset
		group.Columns[i].MetaData = info
		group.TotalByteSize += info.TotalUncompressedSize
		group.TotalCompressedSize += info.TotalCompressedSize
		if err := e.ctx.Err(); err != nil {
			return err
		}
		if err := e.write(chunks[i].encoded); err != nil {
			return err
		}
		chunks[i].reset()
	}
	e.footer.RowGroups, e.footer.NumRows = append(e.footer.RowGroups, group), e.footer.NumRows+rows
	return nil
}

func (e *encoder) write(data []byte) error {
	e.offset += int64(len(data))
	_, err := e.w.Write(data)
	return err
}

func (e *encoder) Finish() error {
	defer e.Abort()
	if err := e.endGroup(); err != nil {
		return err
	}
	if err := e.background.Wait(); err != nil {
		return err
	}
	end, err := appendThrift(nil, &e.footer)
	if err != nil {
		return fault.From(err, fault.Internal)
	}
	if len(end) > maxFooterBytes {
		return tooLarge("the Parquet file's footer", maxFooterBytes).Suggest("Write the rows to several files.")
	}
	return e.write(append(binary.LittleEndian.AppendUint32(end, uint32(len(end))), magic...))
}

func (e *encoder) Abort() {
	e.cancel()
	_ = e.background.Wait() // Encode or Finish has reported it, or the caller is already failing
}

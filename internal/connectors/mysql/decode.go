package mysql

import (
	"context"
	"encoding/binary"
	"math"
	"slices"

	my "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// reader reads streams one after another.
type reader struct {
	*conn
	out            connector.Output
	preview        bool
	done, estimate int64
}

// read sends a stream's rows, or an empty batch.
func (r *reader) read(ctx context.Context, s *stream) error {
	batch, bytes := s.newBatch(nil), 0
	var refused error
	emit := func() error {
		if r.done += int64(batch.Rows); r.estimate > 0 {
			r.out.Progress(min(float64(r.done)/float64(r.estimate), 1))
		}
		full := batch
		batch, bytes = s.newBatch(full), 0
		refused = r.out.Emit(full)
		return refused
	}
	warnings, err := r.fetch(ctx, s.query, func(fields []*my.Field, row []byte) error {
		if len(fields) != len(s.cells) {
			return sqltable.AlteredMeanwhile(s.Name)
		}
		if i := decodeRow(batch, s.cells, fields, row); i >= 0 {
			return batch.Blame(batch.Rows, s.cells[i].uncarried())
		}
		batch.Rows++
		if bytes += len(row) + 8*len(fields); bytes >= record.BatchBytes || (r.preview && r.client.BufferedPacketSize() < 0) {
			return emit()
		}
		return nil
	})
	if err == nil && (batch.Rows > 0 || batch.Origin.First == 1) {
		err = emit()
	}
	if refused != nil {
		return refused
	}
	if err == nil && warnings > 0 && s.Derived {
		err = r.tellWarnings(ctx, s)
	}
	tellNullified(r.out, s.Name, s.cells)
	return r.explain(ctx, s, err)
}

// newBatch makes room for as much as the last one took.
func (s *stream) newBatch(last *record.Batch) *record.Batch {
	if last == nil {
		last = record.NewBatch(s.Name, s.schema, 0)
		last.Origin.First = 1
	}
	batch := record.NewBatch(s.Name, s.schema, last.Rows+last.Rows/16)
	batch.Origin = record.Origin{Object: &s.Object, First: last.Origin.First + int64(last.Rows)}
	for i := range batch.Columns {
		used := min(len(last.Columns[i].Data), record.BatchBytes)
		batch.Columns[i].Data = slices.Grow(batch.Columns[i].Data, used+used/16)
	}
	return batch
}

// tellWarnings passes on the first, since MySQL only warns where it has cut or guessed a value.
func (r *reader) tellWarnings(ctx context.Context, s *stream) error {
	warnings, err := r.query(ctx, "SHOW WARNINGS")
	if i := slices.IndexFunc(warnings, func(w row) bool { return w[0] != "Note" }); i >= 0 && r.env.Permit(connector.AnyQuery) == nil {
		warning := fault.New(fault.SourceQuery, "MySQL warned while it read %s: %s", s.Name, r.words(&my.MyError{Message: warnings[i][2]})).Suggest("Check that its rows are those that were meant.")
		warning.Stream = s.Name
		r.out.Warn(warning)
	}
	return err
}

// decodeRow adds a row in the binary protocol's form. It returns the column at fault, or -1.
func decodeRow(batch *record.Batch, cells []*cellReader, fields []*my.Field, row []byte) int {
	const reservedBits = 2
	nulls, data := row, row[min((len(fields)+reservedBits+7)/8, len(row)):]
	for i, field := range fields {
		column := &batch.Columns[i]
		if bit := i + reservedBits; bit/8 < len(nulls) && nulls[bit/8]&(1<<(bit%8)) != 0 {
			column.AppendNull()
			continue
		}
		start, size := 0, uint64(fixedSize(field.Type))
		if size == 0 && len(data) > 0 {
			size, start = lengthAt(data, 0)
		}
		if start > len(data) || size > uint64(len(data)-start) || !cells[i].decode(column, field, data[start:start+int(size)]) {
			return i
		}
		data = data[start+int(size):]
	}
	return -1
}

// fixedSize is 0 for a value that starts with its length.
func fixedSize(kind byte) int {
	switch kind {
	case my.MYSQL_TYPE_TINY:
		return 1
	case my.MYSQL_TYPE_SHORT, my.MYSQL_TYPE_YEAR:
		return 2
	case my.MYSQL_TYPE_LONG, my.MYSQL_TYPE_INT24, my.MYSQL_TYPE_FLOAT:
		return 4
	case my.MYSQL_TYPE_LONGLONG, my.MYSQL_TYPE_DOUBLE:
		return 8
	}
	return 0
}

func (r *cellReader) decode(c *record.Column, field *my.Field, value []byte) bool {
	// A date or a time leaves out the parts at its end that are zero.
	var whole [12]byte
	clock := func(at int) int64 {
		return (int64(whole[at])*3600+int64(whole[at+1])*60+int64(whole[at+2]))*1e6 + int64(binary.LittleEndian.Uint32(whole[at+3:]))
	}
	switch field.Type {
	case my.MYSQL_TYPE_TINY, my.MYSQL_TYPE_SHORT, my.MYSQL_TYPE_YEAR, my.MYSQL_TYPE_LONG, my.MYSQL_TYPE_INT24, my.MYSQL_TYPE_LONGLONG:
		copy(whole[:], value)
		bits, spare, unsigned := binary.LittleEndian.Uint64(whole[:]), 64-8*len(value), field.Flag&my.UNSIGNED_FLAG != 0
		return r.integer(c, pick(unsigned, bits, uint64(int64(bits<<spare)>>spare)), unsigned)
	case my.MYSQL_TYPE_BIT:
		return r.integer(c, my.BFixedLengthInt(value), true)
	case my.MYSQL_TYPE_FLOAT:
		return r.float(c, record.FromFloat32(math.Float32frombits(binary.LittleEndian.Uint32(value))))
	case my.MYSQL_TYPE_DOUBLE:
		return r.float(c, math.Float64frombits(binary.LittleEndian.Uint64(value)))
	case my.MYSQL_TYPE_DATE, my.MYSQL_TYPE_NEWDATE, my.MYSQL_TYPE_DATETIME, my.MYSQL_TYPE_TIMESTAMP:
		copy(whole[:], value)
		return r.moment(c, moment{int(binary.LittleEndian.Uint16(whole[:])), int(whole[2]), int(whole[3]), clock(4)})
	case my.MYSQL_TYPE_TIME:
		copy(whole[:], value)
		micros := int64(binary.LittleEndian.Uint32(whole[1:]))*record.MicrosPerDay + clock(5)
		return r.duration(c, pick(whole[0] == 1, -micros, micros))
	}
	return r.text(c, value)
}

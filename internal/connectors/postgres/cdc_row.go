package postgres

import (
	"bytes"
	"encoding/binary"

	"github.com/jackc/pglogrepl"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// rowReader appends the log's tuples to batches of one schema.
type rowReader struct {
	schema *record.Schema
	types  []*columnType
	// full says that an old tuple has every column. Otherwise those outside the replica identity are sent as NULL.
	full bool
	// key and whole are the pipeline's Needs, by position.
	key, whole []int
	// arrivals is nil if the table itself keeps the key unique.
	arrivals *arrivals

	before, after []logCell
}

type logCell struct {
	kind byte
	text []byte
}

const (
	cellNull      = pglogrepl.TupleDataTypeNull
	cellUnchanged = pglogrepl.TupleDataTypeToast
	cellText      = pglogrepl.TupleDataTypeText
)

// read takes a message's tuples: an old one marked K or O, a new one marked N, or both.
func (r *rowReader) read(batch *record.Batch, kind pglogrepl.MessageType, data []byte, change record.Change) error {
	r.before, r.after = r.before[:0], r.after[:0]
	for len(data) > 0 {
		var ok bool
		if data[0] == 'N' {
			r.after, data, ok = cutTuple(r.after, data[1:], len(r.types))
		} else {
			r.before, data, ok = cutTuple(r.before, data[1:], len(r.types))
		}
		if !ok {
			return malformedLog()
		}
	}
	// An update has no old tuple if no column of the replica identity has changed.
	moved := false
	if len(r.before) > 0 && len(r.after) > 0 {
		for i, old := range r.before {
			if r.after[i].kind == cellUnchanged && old.kind == cellText {
				r.after[i] = old
			}
		}
		moved = r.moved()
	}
	if r.arrivals != nil && r.arrivals.collide(change.Position, r.before, r.after) {
		return collision(batch.Stream, change.Position)
	}
	op := record.Update
	switch {
	case kind == pglogrepl.MessageTypeInsert:
		return r.add(batch, r.after, change, record.Insert)
	case kind == pglogrepl.MessageTypeDelete:
		return r.addOld(batch, change, record.Delete)
	case moved:
		if err := r.addOld(batch, change, record.MoveFrom); err != nil {
			return err
		}
		op = record.MoveTo
	}
	if err := r.require(r.after, r.whole); err != nil {
		return err
	}
	return r.add(batch, r.after, change, op)
}

func cutTuple(cells []logCell, data []byte, columns int) (_ []logCell, rest []byte, ok bool) {
	if len(data) < 2 || int(binary.BigEndian.Uint16(data)) != columns || len(cells) > 0 {
		return nil, nil, false
	}
	data = data[2:]
	for range columns {
		switch {
		case len(data) > 0 && (data[0] == cellNull || data[0] == cellUnchanged):
			cells, data = append(cells, logCell{kind: data[0]}), data[1:]
		case len(data) >= 5 && data[0] == cellText && int(binary.BigEndian.Uint32(data[1:])) <= len(data)-5:
			end := 5 + int(binary.BigEndian.Uint32(data[1:]))
			cells, data = append(cells, logCell{cellText, data[5:end]}), data[end:]
		default:
			return nil, nil, false
		}
	}
	return cells, data, true
}

func (r *rowReader) moved() bool {
	for _, i := range r.key {
		if r.before[i].kind != r.after[i].kind || !bytes.Equal(r.before[i].text, r.after[i].text) {
			return true
		}
	}
	return false
}

func (r *rowReader) addOld(batch *record.Batch, change record.Change, op record.Op) error {
	for i := range r.before {
		if !r.full && r.before[i].kind == cellNull {
			r.before[i].kind = cellUnchanged
		}
	}
	return r.add(batch, r.before, change, op)
}

func (r *rowReader) require(cells []logCell, columns []int) error {
	if len(cells) != len(r.types) {
		return malformedLog()
	}
	for _, i := range columns {
		if cells[i].kind == cellUnchanged {
			return notInLog(r.schema.Fields[i].Name)
		}
	}
	return nil
}

func notInLog(column string) error {
	return fault.New(fault.SourceGap, "the pipeline needs the column %s, which the log lacks for a change made under an earlier replica identity", fault.Quote(column)).InField(column)
}

func (r *rowReader) add(batch *record.Batch, cells []logCell, change record.Change, op record.Op) error {
	if err := r.require(cells, r.key); err != nil {
		return err
	}
	for i, cell := range cells {
		switch column := &batch.Columns[i]; {
		case cell.kind == cellNull:
			column.AppendNull()
		case cell.kind == cellUnchanged:
			column.AppendAbsent()
		case !r.types[i].decodeText(column, cell.text):
			name := r.schema.Fields[i].Name
			return fault.New(fault.DataUnsupported, "the column %q holds a %s that cannot be carried, in the change at %s", name, r.types[i], change.Position).
				InField(name).Suggest("Mend the value, and run with resync.")
		}
	}
	sqltable.EndRow(batch, change, op)
	return nil
}

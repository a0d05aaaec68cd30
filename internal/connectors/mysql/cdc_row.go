package mysql

import (
	"bytes"
	"context"
	"net/netip"
	"reflect"
	"slices"
	"strconv"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// rowReader appends the log's rows to batches of one schema.
type rowReader struct {
	// table is the number that the log has for this definition of the table.
	table   uint64
	schema  *record.Schema
	columns []*loggedColumn
	// key and whole are the pipeline's Needs.
	key, whole []*loggedColumn
}

func (r *rowReader) cells() (cells []*cellReader) {
	for _, c := range r.columns {
		cells = append(cells, &c.cellReader)
	}
	return cells
}

// leftOut is the value of a column that the log lacks, because a session has set its own binlog_row_image.
type leftOut struct{}

func (r *rowReader) read(ctx context.Context, batch *record.Batch, e *replication.RowsEvent, change record.Change) (err error) {
	for i, skipped := range e.SkippedColumns {
		for _, place := range skipped {
			e.Rows[i][place] = leftOut{}
		}
	}
	for i := 0; i < len(e.Rows) && err == nil; i++ {
		switch e.Type() {
		case replication.EnumRowsEventTypeInsert:
			err = r.add(ctx, batch, e.Rows[i], change, record.Insert, r.columns)
		case replication.EnumRowsEventTypeDelete:
			err = r.add(ctx, batch, e.Rows[i], change, record.Delete, nil)
		default:
			err = r.update(ctx, batch, e.Rows[i], e.Rows[i+1], change)
			i++
		}
	}
	return err
}

func (r *rowReader) update(ctx context.Context, batch *record.Batch, before, after []any, change record.Change) error {
	for place, value := range after {
		if _, lacking := value.(leftOut); lacking {
			after[place] = before[place]
		}
	}
	if !slices.ContainsFunc(r.key, func(c *loggedColumn) bool { return !reflect.DeepEqual(before[c.place], after[c.place]) }) {
		return r.add(ctx, batch, after, change, record.Update, r.whole)
	}
	if err := r.add(ctx, batch, before, change, record.MoveFrom, nil); err != nil {
		return err
	}
	return r.add(ctx, batch, after, change, record.MoveTo, r.whole)
}

func notInLog(column string) error {
	return fault.New(fault.SourceGap, "the pipeline needs the column %s, which the log lacks for a change that was made without it or while binlog_row_image was not FULL", fault.Quote(column)).InField(column)
}

// add appends a row, which must have the key and the needed columns.
func (r *rowReader) add(ctx context.Context, batch *record.Batch, values []any, change record.Change, op record.Op, needed []*loggedColumn) error {
	for i, c := range r.columns {
		column := &batch.Columns[i]
		switch value := values[c.place].(type) {
		case nil:
			column.AppendNull()
		case leftOut:
			if column.AppendAbsent(); slices.Contains(r.key, c) || slices.Contains(needed, c) {
				return notInLog(c.name)
			}
		case *replication.JsonDiff:
			return fault.New(fault.SourceGap, "the log has only an edit of the column %s, from a session that has set binlog_row_value_options", fault.Quote(c.name)).InField(c.name)
		default:
			counted := c.nullified
			carried, err := c.take(ctx, column, value)
			if op.Removes() {
				c.nullified = counted // they were counted when the row came
			}
			if err != nil {
				return err
			} else if !carried {
				uncarried := c.uncarried()
				uncarried.Message += ", in the change at " + change.Position
				return uncarried
			}
		}
	}
	sqltable.EndRow(batch, change, op)
	return nil
}

// take adds a value as the library has decoded it.
func (c *loggedColumn) take(ctx context.Context, column *record.Column, value any) (carried bool, _ error) {
	switch v := value.(type) {
	case float32:
		return c.float(column, record.FromFloat32(v)), nil
	case float64:
		return c.float(column, v), nil
	case string:
		return c.takeText(ctx, column, []byte(v))
	case []byte:
		return c.takeText(ctx, column, v)
	}
	switch number := reflect.ValueOf(value); {
	case number.CanUint():
		return c.integer(column, number.Uint(), true), nil
	case !number.CanInt():
		return false, nil
	case c.stored.family == enums || c.stored.family == sets:
		return c.text(column, c.labelled(uint64(number.Int()))), nil
	default:
		return c.integer(column, uint64(number.Int()), c.stored.family == bitFields), nil
	}
}

// labelled spells an enum's ordinal or a set's bits. The ordinal 0 stands for a label that was refused, and shows as none.
func (c *loggedColumn) labelled(number uint64) (text []byte) {
	if c.stored.family == enums {
		if number == 0 || number > uint64(len(c.stored.labels)) {
			return nil
		}
		return []byte(c.stored.labels[number-1])
	}
	for i, label := range c.stored.labels {
		if number&(1<<i) != 0 {
			text = append(append(text, pick(len(text) > 0, ",", "")...), label...)
		}
	}
	return text
}

func (c *loggedColumn) takeText(ctx context.Context, column *record.Column, text []byte) (carried bool, err error) {
	if c.stored.base == "binary" {
		// The log leaves out the zeros at the end.
		text = slices.Concat(text, make([]byte, max(c.stored.size-len(text), 0)))
	}
	switch {
	case c.kind.family == uuids:
		text = record.AppendUUID(nil, text)
	case c.kind.family == addresses:
		address, _ := netip.AddrFromSlice(text) // its length has been checked
		text = []byte(address.String())
	case c.stored.calendar():
		m, ok := parseMoment(text)
		if c.stored.family == timestamps && m.year == 0 && m.micros != 0 {
			m = moment{1970, 1, 1, m.micros} // the library takes all of that first second for the zero date
		}
		return ok && c.moment(column, m), nil
	case c.stored.family == durations:
		micros, ok := parseDuration(text)
		return ok && c.duration(column, micros), nil
	case c.stored.family == documents:
		text = spaced(text)
	case c.stored.family == texts:
		if text, err = c.charset.toUTF8(ctx, text); err != nil {
			return false, err
		}
	}
	return c.text(column, text), nil
}

func parseMoment(text []byte) (m moment, ok bool) {
	date, clock, timed := bytes.Cut(text, []byte(" "))
	if len(date) != len("0000-00-00") {
		return m, false
	}
	for i, part := range []*int{&m.year, &m.month, &m.day} {
		var err error
		if *part, err = strconv.Atoi(string([][]byte{date[:4], date[5:7], date[8:]}[i])); err != nil {
			return m, false
		}
	}
	if ok = true; timed {
		_, m.micros, ok = record.ParseTemporal(clock)
	}
	return m, ok
}

// spaced gives compact JSON the spaces that MySQL prints. It reads a value of no bytes as null.
func spaced(compact []byte) (text []byte) {
	if len(compact) == 0 {
		return []byte("null")
	}
	quoted := false
	for i := 0; i < len(compact); i++ {
		c := compact[i]
		switch text = append(text, c); {
		case c == '\\' && i+1 < len(compact):
			i++
			text = append(text, compact[i])
		case c == '"':
			quoted = !quoted
		case !quoted && (c == ',' || c == ':'):
			text = append(text, ' ')
		}
	}
	return text
}

package parquet

import (
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/record"
)

// start puts the column's leaves on the group's first row.
func (g *rowGroup) start(column *node) *fault.Error {
	for _, l := range column.leaves {
		if err := l.start(g.Chunks[l.index].Info); err != nil {
			return err
		}
	}
	return nil
}

// fill adds rows of the current group until the batch is full, or so many are in it.
// It goes row by row because a dictionary can make any row far larger than the last.
func (f *file) fill(batch *record.Batch, most int64) *fault.Error {
	const cellBytes = 8
	for size := 0; size < record.BatchBytes && int64(batch.Rows) < most; batch.Rows++ {
		rowSize := cellBytes * max(len(f.columns), 1)
		for i, column := range f.columns {
			into := &batch.Columns[i]
			before := len(into.Data)
			if err := column.take(into); err != nil {
				return format.InColumn(column.name, err)
			}
			if rowSize += len(into.Data) - before; rowSize > record.MaxRowBytes {
				return tooLarge("the row", record.MaxRowBytes)
			}
		}
		size += rowSize
	}
	return nil
}

func (f *file) endGroup() *fault.Error {
	for _, l := range f.leaves {
		if !l.ended {
			return damaged("a column has more values than its row group has rows")
		}
	}
	return nil
}

package transform

import (
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// Course is what the rest of a pipeline asks of one transform's work on changes.
type Course struct {
	// Needs names columns of its input.
	connector.Needs
	// KeyOut is Key for its output.
	KeyOut []string
	// Upsert says that the sink matches rows by that key, and Last that it comes next.
	Upsert, Last bool
	// Replace turns each update into a delete and an insert, which clears the columns that its batch lacks.
	Replace bool
}

// Follow applies a binding to a batch with Changes, so that a copy that takes
// the results stays equal to the transformed table. The transform itself sees only rows.
func Follow(binding *connector.Binding, batch *record.Batch, course Course, reject connector.Reject) (connector.Applied, error) {
	f := &following{binding: binding, Course: course, input: batch, keyKept: true}
	for _, name := range course.KeyOut {
		f.keyKept = f.keyKept && binding.Kept(name)
	}
	if err := f.apply(); err != nil {
		return connector.Applied{}, err
	}
	if err := f.arrange(reject); err != nil {
		return connector.Applied{}, err
	}
	applied, err := f.assemble()
	if err == nil && course.Replace {
		applied = replaceUpdates(applied, course.KeyOut)
	}
	return applied, err
}

// following is the work on one batch.
type following struct {
	Course
	binding *connector.Binding
	keyKept bool
	input   *record.Batch
	// result is the transform's own, and causes holds why it rejected rows.
	result connector.Applied
	causes map[int]*fault.Error
	// arrangement and changes describe the output. A row that is not from result is a removal, with only its key.
	arrangement
	changes []record.Change
}

func (f *following) op(row int) record.Op { return f.input.Changes[row].Op }

func (f *following) removals(wanted func(row int) bool) (rows []int) {
	for row, change := range f.input.Changes {
		if change.Op.Removes() && wanted(row) {
			rows = append(rows, row)
		}
	}
	return rows
}

func (f *following) apply() error {
	if f.binding.Drops {
		// Nobody can tell whether these rows were hidden.
		reads := columnsNamed(f.input, f.binding.Reads)
		f.input = stripped(f.input, f.removals(func(row int) bool { return anyAbsent(reads, row) }), f.Key)
	}
	if err := f.try(); err != nil {
		return err
	}
	// A bad value elsewhere in an old row must not keep its key from being transformed.
	if failed := f.removals(func(row int) bool { return f.causes[row] != nil }); len(failed) > 0 && !f.keyKept {
		f.input = stripped(f.input, failed, f.Key)
		if err := f.try(); err != nil {
			return err
		}
	}
	f.refuseAbsent(f.Whole, record.Op.Updates, 0, f.input.Rows)
	if f.Upsert {
		f.refuseAbsent(f.Key, func(op record.Op) bool { return op.Removes() && op != record.Truncate }, 0, f.input.Rows)
	}
	return nil
}

func (f *following) try() (err error) {
	f.causes = map[int]*fault.Error{}
	f.result, err = f.binding.Apply(f.input, func(row int, cause *fault.Error) error {
		f.causes[row] = cause
		return nil
	})
	return err
}

// refuseAbsent gives a cause to the changes of a kind, from start up to end, that leave out one of the columns.
func (f *following) refuseAbsent(names []string, kind func(record.Op) bool, start, end int) {
	for _, name := range names {
		column := columnNamed(f.input, name)
		for row := start; row < end && column != nil && column.Absent != nil; row++ {
			if kind(f.op(row)) && column.IsAbsent(row) {
				f.causes[row] = fault.New(fault.ValueAbsent, "the change leaves out the value of %s, which is needed", fault.Quote(name)).InField(name).
					Suggest("Have the source log whole rows (in PostgreSQL, REPLICA IDENTITY FULL), then resync the stream.")
			}
		}
	}
}

// arrange settles each change in turn, and a move's two rows as one.
func (f *following) arrange(reject connector.Reject) error {
	rows := f.input.Rows
	f.arrangement, f.changes = arrangement{make([]int, 0, rows), make([]int, 0, rows)}, make([]record.Change, 0, rows)
	starts := resultStarts(f.result, rows)
	for first, last := 0, 0; first < rows; first = last + 1 {
		if last = first; f.op(first) == record.MoveFrom && first+1 < rows {
			last++
		}
		mark := len(f.from)
		f.add(first, starts[first], starts[first+1])
		if last > first {
			old := len(f.from) - mark
			if f.add(last, starts[last], starts[last+1]); old == 0 {
				f.refuseAbsent(f.input.Schema.Names(), record.Op.Updates, last, last+1) // no old row has the values
			}
			if old != 1 || len(f.from) != mark+2 {
				for i := mark; i < len(f.changes); i++ {
					f.changes[i].Op = unpaired(f.changes[i].Op)
				}
			}
		}
		cause := f.cause(first, last)
		if cause == nil {
			continue
		}
		f.from, f.changed, f.changes = f.from[:mark], f.changed[:mark], f.changes[:mark]
		for row := first; row <= last; row++ {
			if err := reject(row, new(*cause)); err != nil {
				return err
			}
		}
	}
	return nil
}

// resultStarts says where each input row's results start, and where the last one's end.
func resultStarts(result connector.Applied, rows int) []int {
	starts := make([]int, rows+1)
	for i := range result.Batch.Rows {
		if result.From != nil {
			i = result.From[i]
		}
		starts[i+1]++
	}
	for row := range rows {
		starts[row+1] += starts[row]
	}
	return starts
}

// add takes a row's results. Where there are none, the copy may still hold an earlier version, which must go.
func (f *following) add(row, start, end int) {
	change := f.input.Changes[row]
	if start == end {
		if change.Op == record.Update {
			change.Op = record.Delete
		}
		if change.Op == record.Truncate || (change.Op.Removes() && f.keyKept && len(f.KeyOut) > 0) {
			start, end = -1, 0
		}
	}
	for i := start; i < end; i++ {
		if f.Upsert && f.Last && change.Op.Removes() && change.Op != record.Truncate && f.nullKey(row, i) {
			continue
		}
		f.from, f.changed, f.changes = append(f.from, row), append(f.changed, i), append(f.changes, change)
	}
}

// nullKey reports whether a removal's key has a NULL, as that of no row in the sink has. result is -1 for a bare one.
func (f *following) nullKey(row, result int) bool {
	batch := f.input
	if result >= 0 {
		batch, row = f.result.Batch, result
	}
	return slices.ContainsFunc(f.KeyOut, func(name string) bool {
		column := columnNamed(batch, name)
		return column == nil || column.IsNull(row)
	})
}

// cause says why a change is rejected, if it is. A removal whose key cannot
// be transformed is not: no row with that key can have reached the copy.
func (f *following) cause(first, last int) *fault.Error {
	for row := last; row >= first && len(f.causes) > 0; row-- {
		switch cause := f.causes[row]; {
		case cause == nil || f.op(row) == record.Truncate:
		case !f.op(row).Removes() || cause.Code == fault.ValueAbsent:
			return cause
		case !f.keyKept && !slices.Contains(f.Key, cause.Field) && !slices.Contains(f.KeyOut, cause.Field):
			return cause
		}
	}
	return nil
}

// unpaired is what half of a move does by itself.
func unpaired(op record.Op) record.Op {
	switch op {
	case record.MoveFrom:
		return record.Delete
	case record.MoveTo:
		return record.Insert
	default:
		return op
	}
}

func (f *following) assemble() (connector.Applied, error) {
	made := f.result.Batch
	applied := connector.Applied{Batch: made.With(made.Schema, slices.Clone(made.Columns)), From: f.from}
	if len(f.changed) != made.Rows || slices.Contains(f.changed, -1) {
		var err error
		if applied, err = weave(made.Schema, f.keptKey(), made, f.arrangement); err != nil {
			return applied, err
		}
	}
	out := applied.Batch
	out.Changes = f.changes
	for i, field := range out.Schema.Fields {
		if !f.binding.Kept(field.Name) {
			out.Columns[i] = f.settled(out.Columns[i], columnsNamed(f.input, f.binding.Inputs(field.Name)))
		}
	}
	return applied, nil
}

// keptKey is the input without the columns that a bare removal leaves out.
func (f *following) keptKey() *record.Batch {
	var fields []record.Field
	var columns []record.Column
	for i, field := range f.input.Schema.Fields {
		if slices.Contains(f.KeyOut, field.Name) && f.binding.Kept(field.Name) {
			fields, columns = append(fields, field), append(columns, f.input.Columns[i])
		}
	}
	schema, _ := record.NewSchema(fields) // they are some of another's
	return f.input.With(schema, columns)
}

// settled makes a cell of an update or a removal absent exactly where one that feeds it is. To a
// transform, absent may also mean a missing JSON member, which a sink would take for an unchanged value.
func (f *following) settled(column record.Column, inputs []*record.Column) record.Column {
	var unknown []int
	var absent record.Bitmap
	for row, change := range f.changes {
		switch {
		case !change.Op.Partial():
			if column.IsAbsent(row) {
				absent.Set(row)
			}
		case change.Op == record.Truncate || f.changed[row] < 0 || anyAbsent(inputs, f.from[row]):
			unknown = append(unknown, row)
		}
	}
	column.Absent = absent
	return column.Without(unknown)
}

func replaceUpdates(applied connector.Applied, key []string) connector.Applied {
	var rows, from, deletes []int
	for row, change := range applied.Batch.Changes {
		if change.Op == record.Update {
			deletes = append(deletes, len(rows))
			rows, from = append(rows, row), append(from, applied.From[row])
		}
		rows, from = append(rows, row), append(from, applied.From[row])
	}
	if rows == nil {
		return applied
	}
	out := applied.Batch.Take(rows)
	for _, row := range deletes {
		out.Changes[row].Op, out.Changes[row+1].Op = record.Delete, record.Insert
	}
	for row := range out.Changes {
		out.Changes[row].Op = unpaired(out.Changes[row].Op)
	}
	return connector.Applied{Batch: stripped(out, deletes, key), From: from}
}

// stripped returns the batch with only the key left in these rows.
func stripped(batch *record.Batch, rows []int, key []string) *record.Batch {
	columns := slices.Clone(batch.Columns)
	for i, field := range batch.Schema.Fields {
		if !slices.Contains(key, field.Name) {
			columns[i] = columns[i].Without(rows)
		}
	}
	return batch.With(batch.Schema, columns)
}

func columnsNamed(batch *record.Batch, names []string) (columns []*record.Column) {
	for _, name := range names {
		if column := columnNamed(batch, name); column != nil {
			columns = append(columns, column)
		}
	}
	return columns
}

func anyAbsent(columns []*record.Column, row int) bool {
	return slices.ContainsFunc(columns, func(column *record.Column) bool { return column.IsAbsent(row) })
}

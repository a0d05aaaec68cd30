package transform

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

type joinSettings struct {
	Source      *setting.Value        `json:"source" required:"true" example:"{type: file, path: customers.csv}" doc:"Where rows are looked up: a source's type or a connection, with its settings. It is read whole, once in each run."`
	On          setting.Pairs[string] `json:"on" required:"true" example:"{customer_id: id}" doc:"Each column of the rows, with the looked-up column that it must equal. NULL equals nothing."`
	Mode        string                `json:"mode" enum:"inner,left" default:"inner" formerly:"how,join" doc:"For a row without a match: inner leaves it out, and left keeps it, with NULL in the new columns."`
	Columns     []string              `json:"columns" example:"[name, country]" doc:"The looked-up columns to add. By default all but those in on."`
	Prefix      string                `json:"prefix" example:"customer_" doc:"Starts the names of the new columns."`
	OnDuplicate string                `json:"on_duplicate" enum:"all,first,fail" default:"all" doc:"For a key that the source has more than once: all makes a row for each match, first takes the first, and fail stops the run."`
	AllowEmpty  bool                  `json:"allow_empty" default:"false" doc:"Lets the source have no rows, so that nothing matches."`
	MaxRows     int                   `json:"max_rows" default:"1000000" min:"1" max:"100000000" doc:"The most rows that the source may have."`
	MaxMiB      int                   `json:"max_mib" default:"256" min:"1" max:"65536" doc:"The most memory that they may take, in MiB."`
}

// join holds its source's rows in memory.
type join struct {
	joinSettings
	// schema holds every batch's rows. It is nil until they have been read.
	schema  *record.Schema
	batches []*record.Batch
	// first has the first match of each key, and matches all of them, each with its next. repeats says that a key has several.
	first   map[string]int32
	matches []match
	repeats bool
	// rows and bytes count what has been read.
	rows, bytes int
}

type match struct {
	batch, row int32
	// next is -1 for a key's last match. last is kept only in its first.
	next, last int32
}

func newJoin(settings joinSettings) (connector.Transform, error) {
	if settings.On != nil && len(settings.On) == 0 {
		return nil, fault.New(fault.FieldInvalid, "on is empty").At("on").Suggest("For example, on: {customer_id: id}")
	}
	return &join{joinSettings: settings}, nil
}

func (j *join) Look(read func(emit func(*record.Batch) error) error) error {
	*j = join{joinSettings: j.joinSettings, first: map[string]int32{}}
	if err := read(j.take); err != nil {
		return err
	}
	// A failed export would otherwise drop or blank every row, and the position would move past them.
	if j.rows == 0 && !j.AllowEmpty {
		return fault.New(fault.LookupEmpty, "its source has no rows, so nothing would match").At("source")
	}
	return nil
}

func (j *join) take(batch *record.Batch) (err error) {
	const bytesPerMatch = 64
	j.rows, j.bytes = j.rows+batch.Rows, j.bytes+batch.Size()+bytesPerMatch*batch.Rows
	switch {
	case j.rows > j.MaxRows:
		return tooLargeToJoin("max_rows", fmt.Sprintf("has more than %d rows", j.MaxRows))
	case j.bytes>>20 >= j.MaxMiB:
		return tooLargeToJoin("max_mib", fmt.Sprintf("takes more than %d MiB", j.MaxMiB))
	}
	if j.schema, err = cmp.Or(j.schema, batch.Schema).Merge(batch.Schema); err != nil {
		return err
	}
	var columns []*record.Column
	for _, pair := range j.On {
		columns = append(columns, columnNamed(batch, pair.Value))
	}
	j.batches = append(j.batches, batch)
	var key []byte
	for row := range batch.Rows {
		if key = joinKey(key[:0], columns, row); len(key) == 0 {
			continue
		}
		at := int32(len(j.matches))
		switch first, known := j.first[string(key)]; {
		case !known:
			j.first[string(key)], j.bytes = at, j.bytes+len(key)
		case j.OnDuplicate == "first":
			continue
		case j.OnDuplicate == "fail":
			return batch.Blame(row, fault.New(fault.DataMismatch, "an earlier row of the join's source has the same key").At("on_duplicate").Suggest("Join on more columns, or set on_duplicate to all or first."))
		default:
			j.matches[j.matches[first].last].next, j.matches[first].last, j.repeats = at, at, true
		}
		j.matches = append(j.matches, match{int32(len(j.batches) - 1), int32(row), -1, at})
	}
	return nil
}

func tooLargeToJoin(limit, problem string) error {
	return fault.New(fault.DataTooLarge, "its source %s", problem).At(limit).Suggest("Look up fewer rows or columns, swap the two sides, or raise %s.", limit)
}

// added returns the looked-up columns that the rows get.
func (j *join) added() (names []string, findings fault.List) {
	names = j.Columns
	if names == nil {
		names = slices.DeleteFunc(j.schema.Names(), func(name string) bool {
			return slices.ContainsFunc(j.On, func(pair setting.Pair[string]) bool { return pair.Value == name })
		})
	}
	lacks := func(name string, at ...string) {
		if j.schema.Index(name) < 0 && len(j.schema.Fields) > 0 {
			err := j.schema.Unknown(name).At(at...)
			err.Message, findings = "in the join's source "+err.Message, append(findings, err)
		}
	}
	for _, pair := range j.On {
		lacks(pair.Value, "on", pair.Key)
	}
	for i, name := range names {
		lacks(name, "columns", strconv.Itoa(i))
	}
	return names, findings
}

func (j *join) Bind(_ string, input *record.Schema) (*connector.Binding, error) {
	if j.schema == nil {
		return nil, fault.New(fault.TransformFailed, "its source has not been read")
	}
	added, findings := j.added()
	var missing fault.List
	for _, pair := range j.On {
		if unknown := input.Unknown(pair.Key).At("on", pair.Key); input.Index(pair.Key) < 0 && input.Open {
			missing = append(missing, unknown)
		} else if input.Index(pair.Key) < 0 {
			findings = append(findings, unknown)
		}
	}
	fields, key := slices.Clone(input.Fields), input.Key
	for _, name := range added {
		field := record.Field{Untyped: true}
		if i := j.schema.Index(name); i >= 0 {
			field = j.schema.Fields[i]
		}
		if field.Name = j.Prefix + name; input.Index(field.Name) >= 0 {
			findings = append(findings, fault.New(fault.ColumnConflict, "the rows already have a column %s", fault.Quote(field.Name)).InField(field.Name).At("prefix").Suggest("Set prefix, or leave it out of columns."))
		}
		fields = append(fields, field)
	}
	if len(findings) > 0 {
		return nil, findings
	}
	if j.repeats {
		key = nil
	}
	schema, err := reshape(input, fields, key)
	if err != nil {
		return nil, err
	}
	on := among(input, j.On.Keys())
	return &connector.Binding{
		Schema: schema, Keeps: allBut(input), Reads: on, Drops: j.Mode != "left", Multiplies: j.repeats, Missing: missing,
		Inputs: func(column string) []string {
			if schema.Index(column) >= len(input.Fields) {
				return on
			}
			return namesakes(input, input)(column)
		},
		Lacks: func(column string) []string {
			if input.Index(column) >= 0 {
				return nil
			}
			return slices.DeleteFunc(j.On.Keys(), func(name string) bool { return input.Index(name) >= 0 })
		},
		Apply: func(batch *record.Batch, _ connector.Reject) (connector.Applied, error) {
			return j.apply(batch, schema, added)
		},
	}, nil
}

func among(schema *record.Schema, names []string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return schema.Index(name) < 0 })
}

// pair returns the input row of each output row, and its match or -1.
func (j *join) pair(batch *record.Batch, width int) (from []int, found []int32, _ error) {
	var columns []*record.Column
	for _, pair := range j.On {
		columns = append(columns, columnNamed(batch, pair.Key))
	}
	var key []byte
	from = make([]int, 0, batch.Rows)
	for row := range batch.Rows {
		key = joinKey(key[:0], columns, row)
		at, matched := j.first[string(key)]
		if !matched && j.Mode == "left" {
			from, found = append(from, row), append(found, -1)
		}
		for ; matched && at >= 0; at = j.matches[at].next {
			from, found = append(from, row), append(found, at)
		}
		if len(from) > batch.Rows && len(from)*width > maxCells {
			return nil, nil, fault.New(fault.DataTooLarge, "%d rows have so many matches that they would make more than %d cells", batch.Rows, maxCells).At("on").Suggest("Join on more columns, or set on_duplicate to first.")
		}
	}
	return from, found, nil
}

func (j *join) apply(batch *record.Batch, schema *record.Schema, added []string) (connector.Applied, error) {
	from, found, err := j.pair(batch, len(schema.Fields))
	if err != nil {
		return connector.Applied{}, err
	}
	applied := keep(batch, from)
	if j.repeats {
		applied = connector.Applied{Batch: batch.Take(from), From: from}
	}
	columns := slices.Clone(applied.Batch.Columns)
	for _, name := range added {
		column, err := j.gather(name, schema.Fields[len(columns)].Type, found)
		if err != nil {
			return connector.Applied{}, err
		}
		columns = append(columns, column)
	}
	applied.Batch = applied.Batch.With(schema, columns)
	return applied, nil
}

// WithoutUnasked returns a join's output with the new columns absent in the rows that say nothing of what it matches by.
// An upsert keeps the stored key of such a row, and so must keep what was looked up for it.
func WithoutUnasked(looker connector.Looker, binding *connector.Binding, input *record.Batch, applied connector.Applied) *record.Batch {
	j, joins := looker.(*join)
	if !joins {
		return applied.Batch
	}
	var unasked []int
	for row := range applied.Batch.Rows {
		from := row
		if applied.From != nil {
			from = applied.From[row]
		}
		if !slices.ContainsFunc(j.On, func(pair setting.Pair[string]) bool { return says(input, pair.Key, from) }) {
			unasked = append(unasked, row)
		}
	}
	out := applied.Batch.With(applied.Batch.Schema, slices.Clone(applied.Batch.Columns))
	for i, field := range out.Schema.Fields {
		if !binding.Kept(field.Name) {
			out.Columns[i] = out.Columns[i].Without(unasked)
		}
	}
	return out
}

// gather gives NULL where there is no value, so that an update clears what an earlier match left.
func (j *join) gather(name string, kind record.Type, found []int32) (record.Column, error) {
	sides, spelt := make([]*record.Column, len(j.batches)), false
	for i, batch := range j.batches {
		sides[i] = columnNamed(batch, name)
		spelt = spelt || (kind.InInts() && sides[i] != nil && sides[i].Spelt())
	}
	column, null := record.NewColumn(kind, len(found)), record.NewColumn(kind, 1)
	null.AppendNull()
	for _, at := range found {
		side, row := &null, 0
		if at >= 0 {
			if m := j.matches[at]; sides[m.batch] != nil && !sides[m.batch].IsNull(int(m.row)) {
				side, row = sides[m.batch], int(m.row)
			}
		}
		if err := appendCell(&column, side, row, spelt); err != nil {
			return column, err.InField(name)
		} else if len(column.Data) > record.MaxRowBytes {
			return column, fault.New(fault.DataTooLarge, "the values of %s are too long to be added to so many rows", fault.Quote(name)).InField(name).Suggest("Leave it out of columns.")
		}
	}
	return column, nil
}

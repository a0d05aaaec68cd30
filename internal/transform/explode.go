package transform

import (
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/expression/rawjson"
	"github.com/penstock-io/penstock/record"
)

type explodeSettings struct {
	Column  string  `json:"column" required:"true" example:"items" formerly:"field,path,columns" doc:"The JSON column whose arrays are spread over rows. A value that is not an array stays as it is."`
	OnEmpty string  `json:"on_empty" default:"keep" enum:"keep,drop,pass" formerly:"on_missing" doc:"What becomes of a row with an empty array or NULL: keep gives one row with NULL, drop gives none, and pass leaves it as it is."`
	Prefix  *string `json:"prefix" maxbytes:"1024" example:"item_" doc:"With it, an element that is an object gives a column for each member, named with this before it."`
	Lenient
}

type explode struct {
	references
	onEmpty string
	// members is nil without a prefix.
	members *flatten
}

func newExplode(settings explodeSettings) (connector.Transform, error) {
	e := explode{references: references{[]reference{{settings.Column, []string{"column"}}}, settings.Lenient}, onEmpty: settings.OnEmpty}
	if settings.Prefix != nil {
		// The objects' column has no name, so the separator is all that comes before a member's.
		e.members = &flatten{flattenSettings: flattenSettings{Separator: *settings.Prefix, Depth: 1}}
	}
	return e, nil
}

func (e explode) Bind(stream string, input *record.Schema) (*connector.Binding, error) {
	positions, missing, err := e.find(input)
	if err != nil {
		return nil, err
	}
	position := positions[0]
	if position >= 0 {
		if err := needJSON(input, position, e.list[0]); err != nil {
			return nil, err
		}
	}
	apply := func(batch *record.Batch, _ connector.Reject) (connector.Applied, error) {
		// A stream without the column is not this transform's concern, but a batch without it has only absent values.
		if position < 0 && !input.Open {
			return connector.Applied{Batch: batch}, nil
		}
		return e.apply(batch, position)
	}
	empty, err := apply(record.NewBatch(stream, input, 0), nil)
	if err != nil {
		return nil, err
	}
	binding := &connector.Binding{Schema: empty.Batch.Schema, Inputs: namesakes(input, input), Keeps: allBut(input, e.list[0].name), Missing: missing, Apply: apply}
	if position >= 0 {
		binding.Reads = []string{e.list[0].name}
	}
	if own := binding.Inputs; e.members != nil && position >= 0 {
		binding.Inputs = func(column string) []string {
			if input.Index(column) < 0 && strings.HasPrefix(column, e.members.Separator) {
				return binding.Reads
			}
			return own(column)
		}
	}
	binding.Multiplies = position >= 0 || input.Open
	binding.Drops = binding.Multiplies && e.onEmpty == "drop"
	return binding, nil
}

func (e explode) apply(batch *record.Batch, position int) (connector.Applied, error) {
	name, fields := e.list[0].name, slices.Clone(batch.Schema.Fields)
	column := record.AbsentColumn(record.JSON, batch.Rows)
	if position >= 0 {
		column = batch.Columns[position]
	}
	from, cells := make([]int, 0, batch.Rows), make([]cell, 0, batch.Rows)
	var objects []cell
	emit := func(row int, raw []byte) {
		if raw != nil {
			cells = append(cells, cell{len(from), raw})
		}
		from = append(from, row)
	}
	for row := range batch.Rows {
		raw := jsonAt(&column, row)
		count := 1
		if raw == nil || raw[0] == 'n' {
			count = 0
		} else if raw[0] == '[' {
			count = rawjson.Count(raw)
		}
		// A row costs about four cells beside its columns.
		switch {
		case (len(from)+count)*(len(fields)+4) > maxCells:
			return connector.Applied{}, batch.Blame(row, fault.New(fault.DataTooLarge, "exploding %s makes too many cells at once", fault.Quote(name)).
				InField(name).Suggest("Drop the columns that are not needed first."))
		case count == 0 && e.onEmpty == "drop":
		case raw == nil || raw[0] != '[' || (count == 0 && e.onEmpty == "pass"):
			emit(row, raw)
		case count == 0:
			emit(row, []byte("null"))
		default:
			for elements := rawjson.Open(raw); elements.Next(); {
				if e.members != nil && elements.Value[0] == '{' {
					objects = append(objects, cell{len(from), elements.Value})
					emit(row, nil)
				} else {
					emit(row, elements.Value)
				}
			}
		}
	}
	out := batch.Take(from)
	if column.Type == record.JSON && position >= 0 {
		fields[position], out.Columns[position] = inferColumn(name, cells, len(from))
	}
	if e.members != nil && len(cells) == 0 && position >= 0 {
		fields, out.Columns = slices.Delete(fields, position, position+1), slices.Delete(out.Columns, position, position+1)
	}
	var err error
	if e.members != nil {
		if fields, err = e.open(out, fields, objects); err != nil {
			return connector.Applied{}, err
		}
	}
	if out.Schema, err = record.NewSchema(fields); err != nil {
		return connector.Applied{}, err
	}
	out.Schema.Open = true
	return connector.Applied{Batch: out, From: from}, nil
}

// open adds the objects' members to the exploded rows, and returns all their fields.
// An object that cannot be opened ends the stream, since its row's other elements cannot be taken back.
func (e explode) open(out *record.Batch, fields []record.Field, objects []cell) ([]record.Field, error) {
	f := &flattening{flatten: e.members, stream: out.Stream, batch: out}
	for i, field := range fields {
		if err := f.add(field, out.Columns[i], strconv.Quote(field.Name)); err != nil {
			return nil, err
		}
	}
	root := &branch{origin: strconv.Quote(e.list[0].name) + "[]"}
	for _, object := range objects {
		if cause := f.walk(root, object.raw, object.row, 1); cause != nil {
			return nil, out.Blame(object.row, cause.InField(e.list[0].name))
		} else if f.branches > record.MaxColumns {
			return nil, tooWide(e.list[0].name)
		}
	}
	err := f.addMembers(root)
	out.Columns = f.columns
	return f.fields, err
}

// jsonAt returns a cell as JSON, or nil if it is absent.
func jsonAt(column *record.Column, row int) []byte {
	switch {
	case column.IsAbsent(row):
		return nil
	case column.Type != record.JSON || column.IsNull(row):
		return column.AppendJSON(nil, row)
	}
	return rawjson.Trim(column.Bytes(row))
}

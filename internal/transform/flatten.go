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

// maxNameBytes keeps one long name from being copied into thousands of columns.
const maxNameBytes = 1024

type flattenSettings struct {
	Columns   []string `json:"columns" example:"[attributes]" formerly:"fields,field,column" doc:"The JSON columns to flatten. By default, all of them."`
	Separator string   `json:"separator" default:"_" maxbytes:"16" formerly:"sep,delimiter" doc:"What joins a column's name and its members' names."`
	Depth     int      `json:"depth" default:"32" min:"1" max:"64" formerly:"max_depth,max_level,levels" doc:"How many levels of objects to open. Deeper ones stay JSON."`
	Lenient
}

type flatten struct {
	flattenSettings
	named  references
	claims claims
}

func newFlatten(settings flattenSettings) (connector.Transform, error) {
	f := &flatten{flattenSettings: settings}
	var findings fault.List
	if settings.Columns != nil {
		f.named, findings = settings.listed(settings.Columns)
	}
	if settings.Separator == "" {
		findings = append(findings, fault.New(fault.FieldInvalid, "separator is empty").At("separator").Suggest(`Give one, such as "_" or ".".`))
	}
	return f, findings.Err()
}

func (f *flatten) Bind(stream string, input *record.Schema) (*connector.Binding, error) {
	positions, missing, err := f.named.find(input)
	if err != nil {
		return nil, err
	}
	var findings fault.List
	for i, position := range positions {
		if position < 0 {
			continue
		}
		if err := needJSON(input, position, f.named.list[i]); err != nil {
			findings = append(findings, err)
		}
	}
	if len(findings) > 0 {
		return nil, findings
	}
	opened := func(name string) bool {
		i := input.Index(name)
		return input.Fields[i].Type == record.JSON && (f.Columns == nil || slices.Contains(positions, i))
	}
	apply := func(batch *record.Batch, reject connector.Reject) (connector.Applied, error) {
		return (&flattening{flatten: f, stream: stream, batch: batch, rows: sieve{next: reject}}).run(input, opened)
	}
	empty, err := apply(record.NewBatch(stream, input, 0), nil)
	if err != nil {
		return nil, err
	}
	reads := slices.DeleteFunc(input.Names(), func(name string) bool { return !opened(name) })
	var opens []connector.Opened
	for i, field := range input.Fields {
		// A listed column may have only NULLs here, and so no type.
		if opened(field.Name) || slices.Contains(positions, i) {
			opens = append(opens, connector.Opened{Column: field.Name, Members: f.membersOf(field.Name, input, opened)})
		}
	}
	return &connector.Binding{Schema: empty.Batch.Schema, Opens: opens, Keeps: allBut(input, reads...), Reads: reads, Missing: missing, Apply: apply, Inputs: func(column string) []string {
		if input.Index(column) >= 0 && !opened(column) {
			return []string{column}
		}
		return slices.DeleteFunc(input.Names(), func(name string) bool {
			return !opened(name) || (name != column && !strings.HasPrefix(column, name+f.Separator))
		})
	}}, nil
}

// branch is a path into a column's objects.
type branch struct {
	// name is its column's, and origin the path as a message shows it.
	name, origin string
	// cells holds the values at this path that are not opened further.
	cells    []cell
	members  []*branch
	byName   map[string]*branch
	lastSeen int
}

// flattening is the work on one batch.
type flattening struct {
	*flatten
	stream   string
	batch    *record.Batch
	rows     sieve
	branches int
	key      []byte
	fields   []record.Field
	columns  []record.Column
}

func (f *flattening) run(input *record.Schema, opened func(string) bool) (connector.Applied, error) {
	for i, field := range input.Fields {
		var err error
		if opened(field.Name) {
			err = f.open(field, &f.batch.Columns[i])
		} else {
			err = f.add(field, f.batch.Columns[i], strconv.Quote(field.Name))
		}
		if err != nil {
			return connector.Applied{}, err
		}
	}
	schema, err := record.NewSchema(f.fields, keyWithout(input, opened)...)
	if err != nil {
		return connector.Applied{}, err
	}
	schema.Open = input.Open || slices.ContainsFunc(input.Names(), opened)
	return f.rows.remaining(f.batch.With(schema, f.columns)), nil
}

func (f *flattening) add(field record.Field, column record.Column, origin string) error {
	if err := f.claims.claim(f.stream, field.Name, origin); err != nil {
		if err.Code == fault.ColumnConflict {
			err.Suggest(`Set another separator, such as "__", or rename one of them first. If one is only in the rows of earlier runs, a resync forgets it.`)
		}
		return err
	}
	f.fields, f.columns = append(f.fields, field), append(f.columns, column)
	return nil
}

// open adds a column's members, after the column itself if some row has a value that is not opened.
func (f *flattening) open(field record.Field, column *record.Column) error {
	root := &branch{name: field.Name, origin: strconv.Quote(field.Name)}
	rest, anyRest := record.NewColumn(record.JSON, f.batch.Rows), false
	for row := range f.batch.Rows {
		if column.IsNull(row) || !hasMembers(rawjson.Trim(column.Bytes(row))) {
			rest.AppendFrom(column, row)
			anyRest = anyRest || !column.IsAbsent(row)
			continue
		}
		rest.AppendAbsent()
		if cause := f.walk(root, rawjson.Trim(column.Bytes(row)), row, 1); cause != nil {
			if err := f.rows.reject(row, cause.InField(field.Name)); err != nil {
				return err
			}
		}
		if f.branches > record.MaxColumns {
			return tooWide(field.Name)
		}
	}
	if anyRest {
		if err := f.add(field, rest, root.origin); err != nil {
			return err
		}
	}
	return f.addMembers(root)
}

func hasMembers(raw []byte) bool {
	return raw[0] == '{' && rawjson.Trim(raw[1:])[0] != '}'
}

func (f *flattening) walk(parent *branch, object []byte, row, depth int) *fault.Error {
	for members := rawjson.Open(object); f.branches <= record.MaxColumns && members.Next(); {
		member, err := f.member(parent, members.Key)
		switch {
		case err != nil:
			return err
		case member.lastSeen == row:
			return fault.New(fault.ColumnConflict, "an object has the member %s twice", member.origin).Suggest("Mend the value, or leave this column out of flatten.")
		}
		if member.lastSeen = row; depth == f.Depth || !hasMembers(members.Value) {
			member.cells = append(member.cells, cell{row, members.Value})
		} else if err := f.walk(member, members.Value, row, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (f *flattening) member(parent *branch, quoted []byte) (*branch, *fault.Error) {
	var ok bool
	if f.key, ok = record.AppendUnquoted(f.key[:0], quoted); !ok || len(parent.name)+len(f.Separator)+len(f.key) > maxNameBytes {
		return nil, fault.New(fault.DataUnsupported, "a member of %s would give a column name that is not text, or is longer than %d bytes", parent.origin, maxNameBytes).
			Suggest("Set a smaller depth, or leave this column out of flatten.")
	}
	if known := parent.byName[string(f.key)]; known != nil {
		return known, nil
	}
	key := string(f.key)
	member := &branch{name: parent.name + f.Separator + key, origin: parent.origin + "." + strconv.Quote(key), lastSeen: -1}
	if parent.byName == nil {
		parent.byName = map[string]*branch{}
	}
	parent.byName[key], parent.members = member, append(parent.members, member)
	f.branches++
	return member, nil
}

func (f *flattening) addMembers(parent *branch) error {
	for _, member := range parent.members {
		// A rejected row makes no column.
		if cells := slices.DeleteFunc(member.cells, func(c cell) bool { return f.rows.gone.Has(c.row) }); len(cells) > 0 {
			if len(f.columns)*f.batch.Rows > maxCells {
				return tooWide(parent.name)
			}
			field, column := inferColumn(member.name, cells, f.batch.Rows)
			if err := f.add(field, column, member.origin); err != nil {
				return err
			}
		}
		if err := f.addMembers(member); err != nil {
			return err
		}
	}
	return nil
}

func tooWide(name string) *fault.Error {
	return fault.New(fault.DataTooLarge, "flattening %s makes too many columns", fault.Quote(name)).
		InField(name).Suggest("Leave JSON whose names are data, such as ids, in one column: set columns or a smaller depth.")
}

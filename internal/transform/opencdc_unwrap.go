package transform

import (
	"maps"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/transform/opencdc"
	"github.com/penstock-io/penstock/record"
)

type unwrap struct {
	As string `json:"as" default:"changes" enum:"changes,rows" doc:"changes, for a sink that upserts, has each record replace or delete the row of its key. rows rejects updates and deletes."`
}

func newUnwrap(settings unwrap) (connector.Transform, error) { return settings, nil }

func (unwrap) handling() Handling { return RecastsChanges }

func (u unwrap) Bind(_ string, input *record.Schema) (*connector.Binding, error) {
	parts := []string{opencdc.Operation, opencdc.Key, opencdc.Payload}
	if err := needRecords(input, parts); err != nil {
		return nil, err
	}
	return &connector.Binding{
		Schema: &record.Schema{Open: true}, Reads: parts, Inputs: func(string) []string { return parts[1:] },
		Apply: func(batch *record.Batch, reject connector.Reject) (connector.Applied, error) {
			made := unwrapped{cells: map[string][]cell{}, from: make([]int, 0, batch.Rows)}
			for row := range batch.Rows {
				if cause := u.add(&made, recordAt(batch, row, parts), row); cause != nil {
					if err := reject(row, cause); err != nil {
						return connector.Applied{}, err
					}
				}
			}
			return u.assemble(&made, batch)
		},
	}, nil
}

// unwrapped gathers one batch's rows.
type unwrapped struct {
	cells   map[string][]cell
	key     []string
	from    []int
	changes []record.Change
}

func (u unwrap) add(made *unwrapped, object opencdc.Object, row int) *fault.Error {
	refuse := func(code fault.Code, problem string) *fault.Error {
		return fault.New(code, "%s", problem).Suggest("Give the records a key that is an object of the table's key columns, or leave such records out.")
	}
	// A key that is no object, such as a line's number, names no column.
	key, _ := opencdc.Structured(object[opencdc.Key], opencdc.Key)
	change, operation := record.Change{Op: record.Insert}, string(object[opencdc.Operation])
	switch {
	case operation == `"create"` || operation == `"snapshot"`:
	case operation != `"update"` && operation != `"delete"`:
		return fault.New(fault.DataMismatch, "the record's operation is not one that OpenCDC has").InField(opencdc.Operation).Suggest("%s", fault.Choose("", opencdc.Operations()))
	case len(key) == 0 || u.As == "rows":
		return refuse(fault.DataMismatch, "an update or a delete needs a key to find its row by")
	case operation == `"delete"`:
		change.Op = record.Delete
	}
	if len(key) > 0 && made.key != nil && !slices.Equal(key.Names(), made.key) {
		return refuse(fault.ColumnConflict, "the record's key has other members than those of the records before it")
	}
	members := opencdc.Object{}
	if change.Op != record.Delete {
		sides, cause := opencdc.Open(object[opencdc.Payload], opencdc.Payload)
		if cause == nil {
			members, cause = opencdc.Structured(sides[opencdc.After], "payload.after")
		}
		if cause != nil {
			return cause.InField(opencdc.Payload)
		} else if len(members) == 0 {
			return fault.New(fault.DataMismatch, "the record has no payload to make a row of").InField(opencdc.Payload).Suggest("Leave such records out with a filter.")
		}
	}
	if maps.Copy(members, key); len(key) > 0 {
		made.key = key.Names()
	}
	for name, value := range members {
		made.cells[name] = append(made.cells[name], cell{len(made.from), value})
	}
	made.from, made.changes = append(made.from, row), append(made.changes, change)
	return nil
}

func (u unwrap) assemble(made *unwrapped, batch *record.Batch) (connector.Applied, error) {
	if len(made.cells) > record.MaxColumns || len(made.cells)*len(made.from) > maxCells {
		return connector.Applied{}, fault.New(fault.DataTooLarge, "the payloads make too many columns").Suggest("Keep members whose names are data, such as ids, inside one member.")
	}
	out := batch.With(nil, nil).Take(made.from)
	var fields []record.Field
	for _, name := range slices.Sorted(maps.Keys(made.cells)) {
		field, column := inferColumn(name, made.cells[name], out.Rows)
		fields, out.Columns = append(fields, field), append(out.Columns, column)
	}
	if out.Changes = made.changes; u.As == "rows" {
		out.Changes, made.key = nil, nil
	}
	schema, err := record.NewSchema(fields, made.key...)
	if err != nil {
		return connector.Applied{}, err
	}
	schema.Open, out.Schema = true, schema
	return connector.Applied{Batch: out, From: made.from}, nil
}

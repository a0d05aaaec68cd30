package transform

import (
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/expression/rawjson"
	"github.com/penstock-io/penstock/record"
)

// Deep is the setting of the transforms that rename every column.
type Deep struct {
	Nested bool `json:"nested" doc:"Rename the members of objects in JSON columns too, at any depth."`
}

// renamingMembers puts the renaming of the members of JSON columns before that of the columns.
func (r *rename) renamingMembers(input *record.Schema, columns *connector.Binding) *connector.Binding {
	holdsJSON := func(name string) bool {
		return input.Index(name) >= 0 && input.Fields[input.Index(name)].Type == record.JSON
	}
	both := *columns
	both.Keeps = func(column string) bool { return columns.Keeps(column) && !holdsJSON(column) }
	both.Apply = func(batch *record.Batch, reject connector.Reject) (connector.Applied, error) {
		rows, renamed := sieve{next: reject}, slices.Clone(batch.Columns)
		for i, field := range input.Fields {
			if field.Type != record.JSON {
				continue
			}
			var err error
			if renamed[i], err = (rewrite{}).column(&rewriter{to: record.JSON, start: r.memberWriter}, field.Name, &batch.Columns[i], &rows); err != nil {
				return connector.Applied{}, err
			}
		}
		applied, err := columns.Apply(batch.With(batch.Schema, renamed), reject)
		if err != nil {
			return applied, err
		}
		return rows.remaining(applied.Batch), nil
	}
	return &both
}

func (r *rename) memberWriter() cellWriter {
	// Most objects of a column have the same members.
	quoted := map[string][]byte{}
	var write func(dst, raw []byte) ([]byte, *fault.Error)
	write = func(dst, raw []byte) (_ []byte, err *fault.Error) {
		if raw[0] != '{' && raw[0] != '[' {
			return append(dst, raw...), nil
		}
		dst = append(dst, raw[0])
		start, taken := len(dst), map[string]bool{}
		for members := rawjson.Open(raw); err == nil && members.Next(); {
			if len(dst) > start {
				dst = append(dst, ',')
			}
			if raw[0] == '{' {
				name, known := quoted[string(members.Key)]
				if !known {
					if old, isText := record.AppendUnquoted(nil, members.Key); isText {
						name = record.AppendJSONString(nil, []byte(r.newName(string(old))))
					} else {
						name = members.Key
					}
					quoted[string(members.Key)] = name
				}
				if taken[string(name)] {
					return dst, fault.New(fault.ColumnConflict, "two members of an object would get the same name").Suggest("Mend the value, or leave nested out.")
				}
				taken[string(name)], dst = true, append(append(dst, name...), ':')
			}
			dst, err = write(dst, members.Value)
		}
		return append(dst, raw[len(raw)-1]), err
	}
	return func(to, from *record.Column, row int) *fault.Error {
		data, err := write(to.Data, rawjson.Trim(from.Bytes(row)))
		if err == nil {
			to.AppendBuilt(data)
		}
		return err
	}
}

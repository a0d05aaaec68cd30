package engine

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// narrowed leaves out the columns that no field is in, unless one is missing: then they are its choices.
func narrowed(batch *record.Batch, fields []string) *record.Batch {
	var kept []record.Field
	var columns []record.Column
	for _, field := range fields {
		i, _ := columnOf(batch.Schema, field)
		if i < 0 {
			return batch
		}
		if slices.Contains(kept, batch.Schema.Fields[i]) {
			continue
		}
		column := record.NewColumn(batch.Columns[i].Type, batch.Rows)
		for row := range batch.Rows {
			column.AppendFrom(&batch.Columns[i], row)
		}
		kept, columns = append(kept, batch.Schema.Fields[i]), append(columns, column)
	}
	schema, _ := record.NewSchema(kept) // they are some of another's
	return batch.With(schema, columns)
}

// columnOf finds a field's column, or -1, and the members that lead from that to its value.
func columnOf(schema *record.Schema, field string) (column int, members []string) {
	if i := schema.Index(field); i >= 0 {
		return i, nil
	}
	members = strings.Split(field, ".")
	if i := schema.Index(members[0]); i >= 0 && schema.Fields[i].Type == record.JSON {
		return i, members[1:]
	}
	return -1, nil
}

func parentValues(batch *record.Batch, row int, fields []string) (values []record.ParentValue, _ error) {
	values = []record.ParentValue{}
	for _, field := range fields {
		i, members := columnOf(batch.Schema, field)
		if i < 0 {
			return nil, fault.New(fault.ColumnUnknown, "the parent %s has no column %s", batch.Stream, fault.Quote(field)).InField(field).Suggest("%s", fault.Choose(field, batch.Schema.Names()))
		}
		column := &batch.Columns[i]
		value, known := record.ParentValue{Field: field, Type: column.Type}, !column.IsNull(row)
		if known && column.Type == record.JSON {
			value.Text, value.Type, known = member(column.Bytes(row), members)
		} else if known {
			value.Text = column.Text(row)
		}
		if !known {
			return nil, batch.Blame(row, fault.New(fault.DataMismatch, "the parent row has no value for ${parent.%s}", field).InField(field).
				Suggest("Leave such rows out with a filter on the parent, or give them a value with set."))
		}
		values = append(values, value)
	}
	return values, nil
}

func member(document json.RawMessage, members []string) (text string, kind record.Type, known bool) {
	for _, name := range members {
		var object map[string]json.RawMessage
		_ = json.Unmarshal(document, &object) // what is no object has no members
		document = object[name]
	}
	switch _, whole := record.ParseInt(document); {
	case len(document) == 0 || document[0] == 'n':
		return "", 0, false
	case json.Unmarshal(document, &text) == nil:
		return text, record.String, true
	case whole:
		kind = record.Int
	case document[0] == 't' || document[0] == 'f':
		kind = record.Bool
	case document[0] != '{' && document[0] != '[':
		kind = record.Decimal
	}
	return string(document), kind, true
}

const (
	placesVersion = 1
	// mostPlaces bounds the parent rows of an incremental child, since its position is written whole at every commit.
	mostPlaces = 10_000
)

// places is the position of a child stream: one for each parent row, by placeKey. Its JSON is stored.
type places struct {
	Version int `json:"children"`
	// Fields names those that the keys are made of.
	Fields []string                       `json:"fields"`
	ByKey  map[string]connector.Positions `json:"parents"`
}

// placeKey is a hash, so that a position holds no value of a row.
func placeKey(values []record.ParentValue, fields []string) string {
	sum := sha256.New()
	for _, field := range fields {
		fmt.Fprintf(sum, "%q", values[slices.IndexFunc(values, func(value record.ParentValue) bool { return value.Field == field })].Text)
	}
	return hex.EncodeToString(sum.Sum(nil)[:12])
}

func parsePlaces(text connector.Position, fields []string) (*places, error) {
	p := &places{}
	switch err := json.Unmarshal([]byte(text), p); {
	case text == "":
		return &places{placesVersion, fields, map[string]connector.Positions{}}, nil
	case p.Version > placesVersion:
		return nil, fault.New(fault.StoreNewer, "the position has version %d, and this release knows %d", p.Version, placesVersion).Suggest("Use the release that wrote it.")
	case err != nil || p.Version < 1 || p.ByKey == nil:
		return nil, fault.New(fault.SourceReplaced, "the stream's position is from a time when it had no parent")
	case !slices.Equal(p.Fields, fields):
		return nil, fault.New(fault.SourceReplaced, "the stream's position is from a time when its source used other fields of the parent")
	}
	return p, nil
}

func (p *places) of(values []record.ParentValue) (connector.Positions, error) {
	key := placeKey(values, p.Fields)
	if p.ByKey[key] == nil {
		if len(p.ByKey) >= mostPlaces {
			return nil, fault.New(fault.DataTooLarge, "an incremental child keeps a position for at most %d parent rows", mostPlaces).At("read").
				Suggest("Read it in full, or as a stream of its own.")
		}
		p.ByKey[key] = connector.Positions{}
	}
	return p.ByKey[key], nil
}

func (p *places) text() connector.Position {
	text, _ := json.Marshal(p) // text always marshals
	return connector.Position(text)
}

package wire

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// Part is a setting.Part.
type Part struct {
	Kind    string     `json:"kind"`
	Text    string     `json:"text,omitempty"`
	Type    ColumnType `json:"type"`
	Foreign bool       `json:"foreign,omitempty"`
	Cell    bool       `json:"cell,omitempty"`
	Today   bool       `json:"today,omitempty"`
}

var partKinds = []string{setting.Literal: "literal", setting.Bound: "bound", setting.Pending: "pending", setting.Stream: "stream"}

// NewSetup spells settings, each in the JSON type of its field.
func NewSetup(kind Kind, fields *setting.Field, settings *setting.Value) Setup {
	settings = typed(fields, settings)
	setup := Setup{Kind: kind, Settings: settings.JSON(), Parts: map[string][]Part{}}
	eachValue(settings, "", func(v *setting.Value, pointer string) {
		for _, p := range v.Parts {
			setup.Parts[pointer] = append(setup.Parts[pointer], Part{partKinds[p.Kind], p.Text, ColumnType(p.Type), p.Foreign, p.Cell, p.Today})
		}
	})
	return setup
}

// typed returns a resolved copy that keeps its Parts. The field is nil for a value that has none.
func typed(field *setting.Field, v *setting.Value) *setting.Value {
	field = cmp.Or(field, &setting.Field{})
	scalar := v.Shape == setting.Text || v.Shape == setting.Number || v.Shape == setting.Bool
	if scalar && field.Kind == setting.KindList && field.All == "" && field.Item.Kind == setting.KindString {
		return &setting.Value{Shape: setting.List, Items: []*setting.Value{typed(field.Item, v)}}
	}
	out := (&setting.Value{Shape: v.Shape, Text: v.Text, Parts: v.Parts}).Resolved(AnyStream)
	switch out.Parts = v.Parts; {
	case !scalar:
	case field.Kind == setting.KindString:
		out.Shape = setting.Text
	case field.Kind == setting.KindInt || field.Kind == setting.KindFloat:
		out.Shape = setting.Number // JSON makes text of what is none
	case field.Kind == setting.KindBool && (strings.EqualFold(out.Text, "true") || strings.EqualFold(out.Text, "false")):
		out.Shape, out.Text = setting.Bool, strings.ToLower(out.Text)
	}
	for _, item := range v.Items {
		out.Items = append(out.Items, typed(field.Item, item))
	}
	for _, entry := range v.Entries {
		out.Entries = append(out.Entries, setting.Entry{Key: entry.Key, Value: typed(cmp.Or(field.Item, field.Member(entry.Key)), entry.Value)})
	}
	return out
}

// Value gives the settings back, without positions.
func (s Setup) Value() (*setting.Value, error) {
	settings, err := setting.ParseJSON(s.Settings)
	if err != nil {
		return nil, err
	}
	eachValue(settings, "", func(v *setting.Value, pointer string) {
		v.Position = setting.Position{}
		for i := range v.Entries {
			v.Entries[i].Position = setting.Position{}
		}
		for _, p := range s.Parts[pointer] {
			v.Parts = append(v.Parts, setting.Part{Kind: setting.PartKind(slices.Index(partKinds, p.Kind)), Text: p.Text, Type: record.Type(p.Type), Foreign: p.Foreign, Cell: p.Cell, Today: p.Today})
		}
	})
	return settings, nil
}

func eachValue(v *setting.Value, pointer string, visit func(*setting.Value, string)) {
	visit(v, pointer)
	for i, item := range v.Items {
		eachValue(item, pointer+"/"+strconv.Itoa(i), visit)
	}
	for _, entry := range v.Entries {
		eachValue(entry.Value, pointer+fault.Pointer(entry.Key), visit)
	}
}

package wire

import (
	"slices"
	"strconv"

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

// NewSetup spells settings.
func NewSetup(kind Kind, settings *setting.Value) Setup {
	setup := Setup{Kind: kind, Settings: settings.Resolved(AnyStream).JSON(), Parts: map[string][]Part{}}
	eachValue(settings, "", func(v *setting.Value, pointer string) {
		for _, p := range v.Parts {
			setup.Parts[pointer] = append(setup.Parts[pointer], Part{partKinds[p.Kind], p.Text, ColumnType(p.Type), p.Foreign, p.Cell, p.Today})
		}
	})
	return setup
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

package format

import "github.com/penstock-io/penstock/record"

// Spelling is what it takes to read or add to a text file's rows without a look at its top, in a form that can be stored.
type Spelling struct {
	Columns   []string `json:"columns,omitempty"`
	Continues bool     `json:"continues,omitempty"`
	Preamble  int      `json:"preamble,omitempty"`
	Manner    Manner   `json:"manner,omitzero"`
	WriteSettings
}

// Spelling is for a format that can Continue, whose layout is no more than names.
func (r *WriteRequest) Spelling() Spelling {
	s := Spelling{Continues: r.Continues, Preamble: r.Preamble, Manner: r.Manner, WriteSettings: r.WriteSettings}
	if r.Layout != nil {
		s.Columns = r.Layout.Names()
	}
	return s
}

// Request undoes WriteRequest.Spelling.
func (s *Spelling) Request() (request WriteRequest, err error) {
	request = WriteRequest{Continues: s.Continues, Preamble: s.Preamble, Manner: s.Manner, WriteSettings: s.WriteSettings}
	fields := make([]record.Field, len(s.Columns))
	for i, name := range s.Columns {
		fields[i].Name = name
	}
	if len(fields) > 0 {
		request.Layout, err = record.NewSchema(fields)
	}
	return request, err
}

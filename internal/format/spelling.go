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
	if len(s.Columns) > 0 {
		request.Layout, err = LayoutOf(s.Columns)
	}
	return request, err
}

// LayoutOf is that of a text file, whose columns have only names.
func LayoutOf(names []string) (*record.Schema, error) {
	fields := make([]record.Field, len(names))
	for i, name := range names {
		fields[i].Name = name
	}
	return record.NewSchema(fields)
}

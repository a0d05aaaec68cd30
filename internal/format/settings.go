package format

import (
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/record"
)

// ReadSettings is what every connector that reads files lets its user say.
type ReadSettings struct {
	Delimiter string `json:"delimiter" example:"\";\"" doc:"CSV: the character between cells. By default a comma, semicolon, tab or bar, whichever the file uses."`
	Header    bool   `json:"header" default:"true" formerly:"has_headers,has_header" doc:"CSV, xlsx: the first row names the columns. Otherwise they are column_1, column_2 and so on."`
	SkipRows  *int   `json:"skip_rows" min:"0" example:"2" doc:"CSV, xlsx: the number of lines above the header. By default a title is recognised and skipped."`
	KeepEmpty bool   `json:"keep_empty_rows" default:"false" doc:"CSV, xlsx: read a row without any value as NULLs instead of skipping it."`
	Encoding  string `json:"encoding" example:"windows-1252" doc:"The text's encoding, by its WHATWG name. By default UTF-8. A byte order mark overrides it."`
	Sheet     string `json:"sheet" example:"Orders" doc:"xlsx: the sheet to read. Needed if more than one has data."`

	// A format leaves a declared column as it finds it, text as text, and Declare converts it.
	Columns setting.Pairs[record.Type] `json:"columns" example:"{zip: string, placed: date}" doc:"Types for some columns, by name. A declared type wins over inference."`
	Infer   bool                       `json:"infer" default:"true" doc:"CSV: give a column a type if all its values have it. Otherwise undeclared columns are strings."`

	DateOrder  string   `json:"date_order" enum:"dmy,mdy,ymd" doc:"How to read dates such as 03/04/2031. Without it they stay text."`
	Decimal    string   `json:"decimal_separator" example:"\",\"" doc:"The mark before a number's fraction: a point (the default) or a comma."`
	Thousands  string   `json:"thousands_separator" example:"\".\"" doc:"The mark between groups of digits. Without it 1,234 stays text."`
	NullValues []string `json:"null_values" example:"[NA, \"NULL\"]" doc:"CSV: unquoted text that means NULL, besides the empty cell."`

	MaxRowBytes int `json:"max_row_bytes" default:"67108864" min:"1024" max:"1073741824" doc:"The longest row of a text file. A longer one is an error."`
}

// WriteSettings is what every connector that writes files lets its user say.
type WriteSettings struct {
	Delimiter string `json:"delimiter" example:"\";\"" doc:"CSV: the character between cells. By default a comma, or a tab for tsv."`
	Header    bool   `json:"header" default:"true" doc:"CSV: start with the columns' names."`
	Formulas  string `json:"formulas" default:"keep" enum:"keep,escape" doc:"CSV: escape puts an apostrophe before text that a spreadsheet would run as a formula. keep writes every value exactly."`
}

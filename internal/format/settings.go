package format

import (
	"unicode/utf8"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// ReadSettings is what every connector that reads files lets its user say.
type ReadSettings struct {
	Delimiter  string `json:"delimiter" example:"\";\"" doc:"CSV: the character between cells. By default a comma, semicolon, tab or bar, whichever the file uses."`
	Header     bool   `json:"header" default:"true" formerly:"has_headers,has_header" doc:"CSV, xlsx: the first row names the columns. Otherwise they are column_1, column_2 and so on."`
	SkipRows   *int   `json:"skip_rows" min:"0" example:"2" doc:"CSV, xlsx: the number of lines above the header. By default a title is recognised and skipped."`
	KeepEmpty  *bool  `json:"keep_empty_rows" example:"true" doc:"CSV, xlsx: read a row without any value as NULLs instead of skipping it. By default, only in a CSV file of one column."`
	PadRows    bool   `json:"pad_rows" doc:"CSV: read the cells that a short row lacks at its end as NULL. Otherwise such a row is an error."`
	LowerNames bool   `json:"lower_names" doc:"CSV, xlsx: read the header in lower case, so that files which spell a name differently share its column."`
	Encoding   string `json:"encoding" example:"windows-1252" doc:"The encoding of all the stream's files, by its WHATWG name. By default UTF-8. A byte order mark overrides it."`
	Sheet      string `json:"sheet" plain:"true" example:"Orders" doc:"xlsx: the sheet to read. Needed if more than one has data."`

	// A format leaves a declared column as it finds it, text as text, and Declare converts it.
	Columns setting.Pairs[record.Type] `json:"columns" example:"{zip: string, placed: date}" doc:"Types for some columns, by name. A declared type wins over inference."`
	Infer   bool                       `json:"infer" default:"true" doc:"CSV, xlsx: give a column a type if all its values have it. Otherwise undeclared columns are strings."`

	DateOrder  string   `json:"date_order" enum:"dmy,mdy,ymd" doc:"How to read dates such as 03/04/2031. Without it they stay text."`
	Decimal    string   `json:"decimal_separator" example:"\",\"" doc:"The mark before a number's fraction: a point (the default) or a comma."`
	Thousands  string   `json:"thousands_separator" example:"\".\"" doc:"The mark between groups of digits. Without it 1,234 stays text."`
	NullValues []string `json:"null_values" example:"[NA, \"NULL\"]" doc:"CSV, xlsx: text that means NULL, besides the empty cell."`

	MaxRowBytes int `json:"max_row_bytes" default:"67108864" min:"1024" max:"1073741824" doc:"The longest row of a text file. A longer one is an error."`
}

// WriteSettings is what every connector that writes files lets its user say.
type WriteSettings struct {
	Delimiter string `json:"delimiter" example:"\";\"" doc:"CSV: the character between cells. By default a comma, or a tab for tsv."`
	Header    bool   `json:"header" default:"true" doc:"CSV: start with the columns' names."`
	Formulas  string `json:"formulas" enum:"keep,escape" doc:"CSV: what to do with text that a spreadsheet would run as a formula. By default it is written exactly, with a warning; escape puts an apostrophe before it."`
}

// DefaultReadSettings returns the settings of a user who says nothing.
func DefaultReadSettings() ReadSettings {
	var settings ReadSettings
	_ = setting.Decoder{}.Decode(new(setting.Describe[ReadSettings]()), &setting.Value{}, &settings) // none is required
	return settings
}

// Check returns what is wrong with the settings.
func (s *ReadSettings) Check() fault.List {
	findings := checkDelimiter(&s.Delimiter)
	if _, err := textDecoder(s.Encoding); err != nil {
		findings = append(findings, fault.New(fault.FieldInvalid, "%s is not a known encoding", fault.Quote(s.Encoding)).At("encoding").
			Suggest("Use a WHATWG name, such as windows-1252, iso-8859-2, utf-16le, shift_jis or gbk."))
	}
	if s.Decimal != "" && s.Decimal != "." && s.Decimal != "," {
		findings = append(findings, fault.New(fault.FieldInvalid, "decimal_separator cannot be %s", fault.Quote(s.Decimal)).
			At("decimal_separator").Suggest(`Use "." or ",".`))
	}
	if s.Thousands != "" && (utf8.RuneCountInString(s.Thousands) != 1 || s.Thousands[0]-'0' <= 9 || s.Thousands == s.decimalMark()) {
		findings = append(findings, fault.New(fault.FieldInvalid, "thousands_separator cannot be %s", fault.Quote(s.Thousands)).
			At("thousands_separator").Suggest("Use one character that is not the decimal_separator, %q.", s.decimalMark()))
	}
	return findings
}

// Check returns what is wrong with the settings.
func (s *WriteSettings) Check() fault.List { return checkDelimiter(&s.Delimiter) }

// checkDelimiter also turns the two usual ways to spell a tab into one.
func checkDelimiter(delimiter *string) fault.List {
	if *delimiter == `\t` || *delimiter == "tab" {
		*delimiter = "\t"
	}
	if d := *delimiter; d == "" || (len(d) == 1 && d != `"` && d != "\n" && d != "\r") {
		return nil
	}
	return fault.List{fault.New(fault.FieldInvalid, "delimiter cannot be %s", fault.Quote(*delimiter)).At("delimiter").
		Suggest(`Use one ASCII character, such as ";" or "\t", that is not a quote or a line end.`)}
}

package transform

import (
	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/expression/rawjson"
	"github.com/penstock-io/penstock/record"
)

// Fallible is the setting of the transforms that convert values.
type Fallible struct {
	OnError string `json:"on_error" default:"fail" enum:"fail,null,keep" doc:"What becomes of a value that does not fit: fail rejects its row, null replaces it with NULL, and keep leaves it as it is."`
}

type castSettings struct {
	Columns setting.Pairs[record.Type] `json:"columns" required:"true" example:"{amount: decimal}" formerly:"fields,types,mapping" doc:"Each column's name and its new type. Nothing is rounded, except to the nearest float."`
	Fallible
	Lenient
}

func newCast(settings castSettings) (connector.Transform, error) {
	refs, findings := settings.keyed(settings.Columns.Keys())
	return rewrite{references: refs, nullOnError: settings.OnError == "null", plan: func(i int, field record.Field) *rewriter {
		to := settings.Columns[i].Value
		if field.Type == to && !field.Untyped && !field.Mixed {
			return nil
		}
		return settings.caster(to)
	}}, findings.Err()
}

// caster makes a column of JSON where values may be kept, so that each can stay what it is.
func (f Fallible) caster(t record.Type) *rewriter {
	strict := caster(t)
	if f.OnError != "keep" {
		return strict
	}
	return &rewriter{to: record.JSON, mixed: t != record.JSON, start: func() cellWriter {
		tried, write := record.NewColumn(t, 0), strict.start()
		return func(to, from *record.Column, row int) *fault.Error {
			if write(&tried, from, row) != nil {
				return writeJSON(to, from, row)
			}
			return writeJSON(to, &tried, tried.Len()-1)
		}
	}}
}

func caster(t record.Type) *rewriter {
	return &rewriter{to: t, keepsApart: func(from record.Type) bool { return lossless(from, t) }, start: func() cellWriter {
		var text []byte
		return func(to, from *record.Column, row int) *fault.Error {
			if t == record.JSON && !holdsText(from, row) {
				return writeJSON(to, from, row)
			}
			var isNull bool
			if text, isNull = plainText(text[:0], from, row); isNull {
				to.AppendNull()
				return nil
			}
			if truth, is := truthAt(from, row, text); is && t.Numeric() {
				text = append(text[:0], '0'+truth)
			}
			if err := to.AppendParsed(text); err != nil {
				return err.Suggest("%s", castAdvice(t))
			}
			return nil
		}
	}}
}

// lossless reports whether every value can be cast, and told from the others afterwards. The texts 7 and 007 are one int.
func lossless(from, to record.Type) bool {
	return (to == record.String && hasOwnText(from)) || (from == record.Int && to == record.Decimal) ||
		(from == record.Bool && to.Numeric()) || (from == record.Date && to == record.Timestamp)
}

func holdsText(column *record.Column, row int) bool {
	return column.Type == record.String || (column.Type == record.JSON && rawjson.Trim(column.Bytes(row))[0] == '"')
}

// truthAt returns 1 or 0 for a cell that is true or false, given its text.
func truthAt(column *record.Column, row int, text []byte) (truth byte, ok bool) {
	switch {
	case column.Type == record.Bool:
		return byte(column.Ints[row]), true
	case column.Type != record.JSON || holdsText(column, row):
		return 0, false
	case text[0] == 't':
		return 1, true
	}
	return 0, text[0] == 'f'
}

func castAdvice(t record.Type) string {
	const general = `Mend the value, or set on_error: null to put NULL in its place.`
	switch t {
	case record.Int:
		return general + " To drop a fraction, use set with int(x) or round(x)."
	case record.Date, record.Timestamp, record.TimestampTZ:
		return general + " To read another layout, drop the time of day or assume UTC, use set with " + t.String() + "(x)."
	default:
		return general
	}
}

type jsonParseSettings struct {
	Columns []string `json:"columns" required:"true" example:"[payload]" formerly:"fields,field,column" doc:"The columns whose text is JSON."`
	Fallible
	Lenient
}

func newJSONParse(settings jsonParseSettings) (connector.Transform, error) {
	refs, findings := settings.listed(settings.Columns)
	return rewrite{references: refs, nullOnError: settings.OnError == "null", plan: func(int, record.Field) *rewriter {
		return settings.caster(record.JSON)
	}}, findings.Err()
}

type jsonEncodeSettings struct {
	Columns []string `json:"columns" required:"true" example:"[attributes]" formerly:"fields,field,column" doc:"The columns to write as JSON text."`
	Lenient
}

func newJSONEncode(settings jsonEncodeSettings) (connector.Transform, error) {
	refs, findings := settings.listed(settings.Columns)
	return rewrite{references: refs, plan: func(int, record.Field) *rewriter {
		return &rewriter{to: record.String, keepsApart: hasOwnText, start: func() cellWriter { return writeJSON }}
	}}, findings.Err()
}

func writeJSON(to, from *record.Column, row int) *fault.Error {
	to.AppendBuilt(from.AppendJSON(to.Data, row))
	return nil
}

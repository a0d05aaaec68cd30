package engine

import (
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// refusedRow is a row that a transform or the sink refused.
type refusedRow struct {
	cause *fault.Error
	// value is nil if the cause names no column, or the row has NULL in it.
	value *string
}

func refusedRowOf(batch *record.Batch, row int, cause *fault.Error) refusedRow {
	if i := batch.Schema.Index(cause.Field); i >= 0 && !batch.Columns[i].IsNull(row) {
		return refusedRow{cause, new(batch.Columns[i].Text(row))}
	}
	return refusedRow{cause: cause}
}

// refusedRows gathers refused rows by stream, refuser, code and column.
type refusedRows struct {
	groups []*refusedGroup
	index  map[[4]string]*refusedGroup
}

type refusedGroup struct {
	first  *fault.Error
	rows   int64
	values []string
}

func (r *refusedRows) add(row refusedRow) {
	const mostValues = 5
	key := [4]string{row.cause.Stream, row.cause.ConfigPath, string(row.cause.Code), row.cause.Field}
	group := r.index[key]
	if group == nil {
		if group = (&refusedGroup{first: row.cause}); r.index == nil {
			r.index = map[[4]string]*refusedGroup{}
		}
		r.index[key], r.groups = group, append(r.groups, group)
	}
	if group.rows++; row.value != nil && len(group.values) < mostValues && !slices.Contains(group.values, *row.value) {
		group.values = append(group.values, *row.value)
	}
}

// FirstRejection stands in an effect's message before the words that may quote a row.
const FirstRejection = "; the first: "

func (g *refusedGroup) effect(fate string) connector.Effect {
	return connector.Effect{Action: connector.RejectRows, Stream: g.first.Stream, Column: g.first.Field, Rows: &g.rows, Values: g.values,
		Message: "refuses rows of the sample, which would " + fate + FirstRejection + g.first.Message}
}

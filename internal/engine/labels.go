package engine

import (
	"cmp"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/internal/governance"
	"github.com/penstock-io/penstock/record"
)

// Marks returns the labels of a batch's columns, once its connection has masked them. It is nil without a policy that has labels.
func (l *Lane) Marks(feed *Feed, batch *record.Batch) governance.Marks {
	if !l.Policy.Labelled() {
		return nil
	}
	marks, object := governance.Marks{}, objectOf(batch)
	for _, column := range batch.Schema.Names() {
		marks.Add(column, l.Policy.Masked(governance.Mark{Labels: feed.Labels & l.Policy.Of(object, column)}, feed.Veil.Method(object, column)))
	}
	return marks
}

func objectOf(batch *record.Batch) *record.Object {
	return cmp.Or(batch.Origin.Object, &record.Object{Name: batch.Stream})
}

// carry follows the labels through one step, by the columns that its binding says feed each of the output's.
func (r *runner) carry(policy *governance.Policy, binding *connector.Binding, before governance.Marks, input *record.Batch, output *record.Schema) governance.Marks {
	after := governance.Marks{}
	for i := 0; binding != nil && i < len(output.Fields); i++ {
		column := output.Fields[i].Name
		if binding.Kept(column) {
			after.Add(column, before[column])
			continue
		}
		var mark governance.Mark
		for _, feeder := range binding.Inputs(column) {
			// What only opens a document changes none of its values.
			if mark = mark.With(before[feeder]); slices.Contains(binding.Reads, feeder) && r.Type != "flatten" && r.Type != "explode" {
				mark.Computed |= before[feeder].Labels
			}
		}
		if r.Lookup != nil {
			mark = mark.With(r.Lookup.marks[strings.TrimPrefix(column, r.Lookup.Prefix)])
		} else if len(binding.Opens) > 0 && input.Schema.Index(column) < 0 {
			mark.Labels |= r.feed.Labels & policy.Of(objectOf(input), column)
		}
		after.Add(column, policy.Masked(mark, r.Masks))
	}
	return after
}

// refuseLabelled keeps a batch from the sink before any of it is written.
func (l *Lane) refuseLabelled(trail *Trail) error {
	if l.Barred == 0 {
		return nil
	}
	if refusal := l.Policy.Refuse(trail.outMarks(), l.Barred, trail.Out.Schema.Names()); refusal != nil {
		return ofStream(l.SinkSite.Place(refusal), trail.Out.Stream)
	}
	return nil
}

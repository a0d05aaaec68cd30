package engine

import (
	"cmp"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/governance"
	"github.com/penstock-io/penstock/record"
)

// spendingOf is what a batch costs if the sink takes it all. A truncate is counted by the sink, which knows what it holds.
func (l *Lane) spendingOf(batch *record.Batch) governance.Spending {
	rows := int64(batch.Rows)
	if l.Write() == connector.Delete {
		return governance.Spending{Deletes: rows}
	}
	cost := governance.Spending{Rows: rows}
	for i := 0; i < len(batch.Changes) && l.Write() == connector.Upsert; i++ {
		if op := batch.Changes[i].Op; op == record.Delete {
			cost.Rows, cost.Deletes = cost.Rows-1, cost.Deletes+1
		} else if op.Removes() {
			cost.Rows--
		}
	}
	return cost
}

// forecast adds up what a rehearsal's lanes would spend: all of it, and the part that is not an estimate.
type forecast map[*governance.Purse]struct{ likely, sure governance.Spending }

func (f forecast) add(lane *Lane, rehearsal *Rehearsal) {
	var likely, sure governance.Spending
	for _, stream := range rehearsal.Streams {
		rest := int64(0)
		if !stream.Whole && stream.Sampled > 0 && stream.Rows > stream.Sampled {
			rest = (stream.Rows - stream.Sampled) / stream.Sampled
		}
		likely, sure = likely.Plus(1+rest, stream.spending), sure.Plus(1, stream.spending)
	}
	// A key can match several stored rows.
	matched := map[connector.Action]int64{}
	for _, effect := range rehearsal.Effects {
		matched[effect.Action] += *cmp.Or(effect.Rows, new(int64))
	}
	for _, total := range []*governance.Spending{&likely, &sure} {
		if total.Deletes = max(total.Deletes, matched[connector.DeleteRows]); total.Deletes == 0 {
			total.Rows = max(total.Rows, matched[connector.UpdateRows])
		}
	}
	for _, effect := range rehearsal.Effects {
		if effect.Action == connector.RemoveRows && effect.Rows != nil {
			if likely.Deletes += *effect.Rows; !effect.Estimated {
				sure.Deletes += *effect.Rows
			}
		}
	}
	for _, purse := range lane.Purses {
		total := f[purse]
		total.likely, total.sure = total.likely.Plus(1, likely), total.sure.Plus(1, sure)
		f[purse] = total
	}
}

// problems has an error for each budget that would surely not do, and a warning for one that probably would not.
func (f forecast) problems(purses governance.Purses) (problems fault.List) {
	for _, purse := range purses {
		if refusal := purse.Refuse(f[purse].sure); refusal != nil {
			problems = append(problems, refusal)
		} else if warning := purse.Refuse(f[purse].likely); warning != nil {
			warning.Severity, warning.Message = fault.SeverityWarning, "by an estimate, "+warning.Message
			problems = append(problems, warning)
		}
	}
	return problems
}

// refusedPart is what so many rows of a batch, which the sink has refused, would have cost.
func refusedPart(cost governance.Spending, refused int64) governance.Spending {
	rows := min(refused, cost.Rows)
	return governance.Spending{Rows: rows, Deletes: min(refused-rows, cost.Deletes)}
}

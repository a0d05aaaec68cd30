package governance

import (
	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
)

// Tab is what one writer has taken from its purses since its last commit.
type Tab struct {
	Purses    Purses
	unsettled Spending
}

// Spend comes before the sink is given the rows, so that it also holds for one that cannot take them back.
func (t *Tab) Spend(cost Spending) error {
	if refusal := t.Purses.Take(cost); refusal != nil {
		return refusal
	}
	t.unsettled = t.unsettled.Plus(1, cost)
	return nil
}

// Refund gives back a part of what was spent.
func (t *Tab) Refund(unspent Spending) {
	t.Purses.Refund(unspent)
	t.unsettled = t.unsettled.Plus(-1, unspent)
}

// Settle ends what has been spent since the last commit.
func (t *Tab) Settle(committed bool) {
	if committed {
		t.Purses.Commit(t.unsettled)
	} else {
		t.Purses.Refund(t.unsettled)
	}
	t.unsettled = Spending{}
}

// Watch has a sink tell of the stored rows that only it can count.
func (t *Tab) Watch(request *connector.OpenRequest) {
	if len(t.Purses) > 0 {
		request.Surplus = func(updated, deleted int64) error { return t.Spend(Spending{updated, deleted}) }
	}
	if t.Purses.countDeletes() {
		request.Removing = t.removing
	}
}

func (t *Tab) removing(rows int64) error {
	if rows == connector.UnknownRows {
		return fault.New(fault.PolicyBudget, "the policy limits deletes, and the rows that would be replaced cannot be counted").Suggest("Write to a new target, or have the operator remove this one.")
	}
	return t.Spend(Spending{Deletes: rows})
}

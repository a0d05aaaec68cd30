package governance

import (
	"cmp"
	"slices"
	"sync"

	"github.com/penstock-io/penstock/fault"
)

// Spending is what a run does to its sinks. Its JSON is stored.
type Spending struct {
	Rows    int64 `json:"rows"`
	Deletes int64 `json:"deletes"`
}

// Plus adds other so many times, which may be less than none.
func (s Spending) Plus(times int64, other Spending) Spending {
	return Spending{s.Rows + times*other.Rows, s.Deletes + times*other.Deletes}
}

// Refuse returns nil if the budget covers that much.
func (b *Budget) Refuse(total Spending) *fault.Error {
	switch {
	case b.MaxRows != nil && total.Rows > *b.MaxRows:
		return fault.New(fault.PolicyBudget, "the run would write %d rows or more, and the policy allows %d", total.Rows, *b.MaxRows)
	case b.MaxDeletes != nil && total.Deletes > *b.MaxDeletes:
		return fault.New(fault.PolicyBudget, "the run would delete %d rows or more, and the policy allows %d", total.Deletes, *b.MaxDeletes).
			Suggest("Overwrite, truncate and resync count all the rows that the target holds. Delete fewer, or ask the operator to raise max_deletes.")
	}
	return nil
}

// Purse is a budget during one run, whose lanes share it.
type Purse struct {
	*Budget

	mu sync.Mutex
	// taken includes what is committed.
	taken, committed Spending
}

// Purses is those of a run, or of one of its lanes.
type Purses []*Purse

// NewPurses returns a full one for each budget.
func (p *Policy) NewPurses() (purses Purses) {
	for i := 0; p != nil && i < len(p.Budgets); i++ {
		purses = append(purses, &Purse{Budget: &p.Budgets[i]})
	}
	return purses
}

// For picks those that count a sink.
func (p Purses) For(sink End) Purses {
	return slices.DeleteFunc(slices.Clone(p), func(purse *Purse) bool { return !purse.To.has(sink) })
}

// countDeletes reports whether any of them limits those.
func (p Purses) countDeletes() bool {
	return slices.ContainsFunc(p, func(purse *Purse) bool { return purse.MaxDeletes != nil })
}

func (p Purses) each(change func(*Purse)) {
	for _, purse := range p {
		purse.mu.Lock()
		change(purse)
		purse.mu.Unlock()
	}
}

// Take takes it from all of them, or from none.
func (p Purses) Take(more Spending) (refusal *fault.Error) {
	p.each(func(purse *Purse) {
		purse.taken = purse.taken.Plus(1, more)
		refusal = cmp.Or(refusal, purse.Refuse(purse.taken))
	})
	if refusal != nil {
		p.Refund(more)
	}
	return refusal
}

// Refund gives back what was taken and will not be committed.
func (p Purses) Refund(unspent Spending) {
	p.each(func(purse *Purse) { purse.taken = purse.taken.Plus(-1, unspent) })
}

// Commit says that what was taken is gone for good.
func (p Purses) Commit(spent Spending) {
	p.each(func(purse *Purse) { purse.committed = purse.committed.Plus(1, spent) })
}

// Spent lists what each has committed.
func (p Purses) Spent() (spent []Spending) {
	p.each(func(purse *Purse) { spent = append(spent, purse.committed) })
	return spent
}

// Restore goes on from what Spent gave in an earlier process.
func (p Purses) Restore(spent []Spending) {
	for i := range min(len(p), len(spent)) {
		p[i : i+1].each(func(purse *Purse) { purse.taken, purse.committed = spent[i], spent[i] })
	}
}

package csv

import (
	"cmp"
	"regexp"
	"slices"
	"sync"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
)

// guessed lists the delimiters that are recognised without a setting.
const guessed = ",;\t|"

// candidate is a reading that splits the header, with what speaks for it, weightiest first.
type candidate struct {
	*reading
	// fitsMost: one ragged row must not hand the file to another delimiter.
	fitsMost bool
	// keepsQuotes: it does not cut through a cell that another delimiter would find quoted.
	keepsQuotes bool
	// deliberate: it does not look like punctuation.
	deliberate bool
	// named: the format says tabs, and the first row has one. CSV says less: any text table is called that.
	named bool
	fit   float64
}

func (c candidate) compare(other candidate) int {
	return cmp.Or(prefer(c.fitsMost, other.fitsMost), prefer(c.keepsQuotes, other.keepsQuotes), prefer(c.deliberate, other.deliberate),
		prefer(c.named, other.named), cmp.Compare(c.fit, other.fit), cmp.Compare(other.starts[other.head()], c.starts[c.head()]),
		prefer(c.outnumbersCommas(other), other.outnumbersCommas(c)))
}

// outnumbersCommas does not hold the other way round, because commas are common inside cells.
func (c candidate) outnumbersCommas(other candidate) bool {
	return other.delimiter == ',' && c.width() > other.width()
}

func prefer(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

// choose returns the reading by the file's delimiter, or by the usual one if none splits the header.
func (t *top) choose(usual byte) (*reading, error) {
	if t.delimiter != "" {
		return t.read(t.delimiter[0]), nil
	}
	var plain *reading
	var candidates []candidate
	for _, delimiter := range []byte(guessed) {
		if delimiter != usual && !slices.Contains(t.Data, delimiter) {
			continue
		}
		r := t.read(delimiter)
		if delimiter == usual {
			plain = r
		}
		if r.width() > 1 {
			fit := r.agreement()
			candidates = append(candidates, candidate{reading: r, fitsMost: fit > 0.5, keepsQuotes: !r.cutsQuotes(),
				deliberate: !t.punctuates(r), named: delimiter == usual && usual == '\t' && r.head() == 0, fit: fit})
		}
	}
	if len(candidates) == 0 {
		return plain, nil
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return b.compare(a) })
	var doubt *fault.Error
	switch best := candidates[0]; {
	case best.fit == 1 && len(candidates) > 1 && best.compare(candidates[1]) == 0:
		doubt = fault.New(fault.DataAmbiguous, "both %q and %q split every row evenly", best.delimiter, candidates[1].delimiter)
	case best.fit == 1 && usual == '\t' && t.settings.Header && best.delimiter != usual && !best.deliberate:
		doubt = fault.New(fault.DataAmbiguous, "the header has no tab, and its %q could be a separator or part of the only column's name", best.delimiter)
	default:
		return best.reading, nil
	}
	return nil, t.Blame(t.offset, doubt.At("delimiter").Suggest("Set delimiter on the source to the one that is meant."))
}

var opensQuote = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[` + guessed + `] ?"`) })

func (r *reading) cutsQuotes() bool {
	return slices.ContainsFunc(r.rows[r.head()].Cells, func(c format.SampleCell) bool { return !c.Quoted && opensQuote().MatchString(c.Text) })
}

// punctuates reports whether the first row has the delimiter only as text does: at its end, before a space, or inside a number.
func (t *top) punctuates(r *reading) bool {
	cells := r.rows[r.head()].Cells
	if r.rows[r.head()].Used() < 2 || t.isSpaced(r) {
		return true
	}
	if t.settings.Header || r.delimiter != ',' || len(cells) < r.width() {
		return false
	}
	for i, c := range cells[1:] {
		if before := cells[i].Text; c.Quoted || before[len(before)-1]-'0' > 9 || c.Text[0]-'0' > 9 {
			return false
		}
	}
	return true
}

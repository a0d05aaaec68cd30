package verify

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/internal/property"
	"github.com/penstock-io/penstock/record"
)

type row struct{ id, value int }

// table reads what rows holds at the time, two rows to a batch.
func table(t testing.TB, keyed bool, rows *[]row) Rows {
	return func(_ context.Context, emit func(*record.Batch) error) error {
		for _, some := range append(slices.Collect(slices.Chunk(*rows, 2)), nil) {
			var cells [][]any
			for _, r := range some {
				cells = append(cells, []any{r.id, r.value})
			}
			batch := connectortest.Batch(t, "id:int value:int", cells...)
			if keyed {
				batch.Schema.Key = []string{"id"}
			}
			if err := emit(batch); err != nil {
				return err
			}
		}
		return nil
	}
}

func asGiven(_ context.Context, batch *record.Batch) (connector.Expected, error) {
	return connector.Expected{Batch: batch}, nil
}

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// looked returns a comparison that is ready to be judged, with runs of a few entries.
func looked(t rapid.TB, rule Rule, source, sink Rows) *Comparison {
	c := New(Ends{Rule: rule, Source: source, Sink: sink, Expect: asGiven})
	c.sorter.budget = 400
	_, err := c.Sum(context.Background())
	must(t, err)
	must(t, c.Look(context.Background()))
	return c
}

func ids(found Found) (ids []int64) {
	for _, example := range found.Examples {
		ids = append(ids, example.Row.Columns[0].Ints[0])
	}
	return slices.Sorted(slices.Values(ids))
}

func judged(t rapid.TB, c *Comparison) string {
	o, err := c.Judge(context.Background())
	must(t, err)
	return fmt.Sprint(ids(o.Missing), ids(o.Extra), ids(o.Different), ids(o.Lagging))
}

func drawRows(t *rapid.T, name string) []row {
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) row {
		return row{rapid.IntRange(0, 9).Draw(t, "id"), rapid.IntRange(0, 2).Draw(t, "value")}
	}), 0, 14).Draw(t, name)
}

func TestAnUpsertedCopyIsJudgedAsAMapWouldBe(outer *testing.T) {
	spill := outer.TempDir()
	outer.Setenv("TMPDIR", spill)
	property.Check(outer, func(t *rapid.T) {
		source, sink := drawRows(t, "source"), drawRows(t, "sink")
		last, stored := map[int]int{}, map[int][]int{}
		for _, r := range source {
			last[r.id] = r.value
		}
		for _, r := range sink {
			stored[r.id] = append(stored[r.id], r.value)
		}
		var missing, extra, different []int
		for id := range 10 {
			value, wanted := last[id]
			if len(stored[id]) > 1 || (!wanted && len(stored[id]) > 0) {
				extra = append(extra, id)
			}
			if wanted && len(stored[id]) == 0 {
				missing = append(missing, id)
			} else if wanted && !slices.Contains(stored[id], value) {
				different = append(different, id)
			}
		}
		c := looked(t, Last, table(outer, true, &source), table(outer, false, &sink))
		defer c.Close()
		if got, want := judged(t, c), fmt.Sprint(missing, extra, different, []int{}); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	})
	if left, _ := os.ReadDir(spill); len(left) > 0 {
		outer.Errorf("%d files were left", len(left))
	}
}

func TestAppendedRowsMatchOnlyIfEachIsThereAsOften(outer *testing.T) {
	property.Check(outer, func(t *rapid.T) {
		source, keyed := drawRows(t, "source"), rapid.Bool().Draw(t, "keyed")
		sink := rapid.Permutation(source).Draw(t, "order")[rapid.IntRange(0, min(len(source), 2)).Draw(t, "lost"):]
		if rapid.Bool().Draw(t, "added") {
			sink = append(sink, drawRows(t, "more")...)
		}
		balance := map[row]int64{}
		for _, r := range source {
			balance[r]++
		}
		for _, r := range sink {
			balance[r]--
		}
		var missing, extra int64
		wrong := map[int64]bool{}
		for r, n := range balance {
			if missing, extra = missing+max(n, 0), extra+max(-n, 0); n != 0 {
				wrong[int64(r.id)] = true
			}
		}
		c := looked(t, Every, table(outer, keyed, &source), table(outer, false, &sink))
		defer c.Close()
		o, err := c.Judge(context.Background())
		must(t, err)
		named := slices.Compact(slices.Sorted(slices.Values(slices.Concat(ids(o.Missing), ids(o.Extra), ids(o.Different)))))
		if !slices.Equal(named, slices.Sorted(maps.Keys(wrong))) || (!keyed && (o.Missing.Count != missing || o.Extra.Count != extra)) {
			t.Fatalf("got %v, %d missing and %d extra; want %v, %d and %d", named, o.Missing.Count, o.Extra.Count, wrong, missing, extra)
		}
	})
}

func TestOldVersionsAreAllowedButNotTwice(t *testing.T) {
	source, sink := []row{{1, 2}, {2, 2}, {3, 2}}, []row{{1, 0}, {1, 1}, {1, 2}, {2, 1}, {2, 1}, {2, 2}, {3, 1}, {4, 0}}
	c := looked(t, Versions, table(t, true, &source), table(t, false, &sink))
	defer c.Close()
	if got := judged(t, c); got != "[] [2 4] [3] []" {
		t.Error(got)
	}
}

func TestOnlyAKeyThatIsPendingOrHasMovedIsLag(t *testing.T) {
	source, sink := []row{{1, 1}, {2, 1}, {3, 1}, {4, 1}, {5, 1}, {6, 1}}, []row{{1, 0}, {2, 0}, {3, 0}, {4, 0}, {6, 1}, {6, 1}, {7, 0}}
	c := looked(t, Last, table(t, true, &source), table(t, false, &sink))
	defer c.Close()
	must(t, c.Pending(t.Context(), table(t, true, &[]row{{1, 1}, {6, 2}, {7, 0}})))
	if got := judged(t, c); got != "[5] [6] [2 3 4] [1 7]" {
		t.Error(got)
	}
	sink[1].value, source[2].value = 1, 2
	must(t, c.LookAgain(t.Context()))
	if got := judged(t, c); got != "[5] [6] [4] [1 2 3 7]" {
		t.Error(got)
	}
}

func TestValuesAreEqualByWhatTheyMean(t *testing.T) {
	d := newDigester()
	for _, c := range []struct {
		as    meaning
		a, b  string
		equal bool
	}{
		{asNumber, "1.5", "15.0e-1", true}, {asNumber, "-0.0", "0", true}, {asNumber, "1e30", "1000000000000000000000000000000", true},
		{asNumber, "417", "00417", false}, {asNumber, "1.5", "-1.5", false}, {asNumber, "1.5", "0.15", false}, {asNumber, "1", " 1", false},
		{asText, "1.5", "1.50", false}, {asText, "a", "a ", false},
		{asMoment, "2024-01-01", "2024-01-01 00:00:00", true}, {asMoment, "2024-01-01T02:00:00+02", "2024-01-01T00:00:00Z", true},
		{asMoment, "2024-01-01T00:00:00", "2024-01-01T00:00:00Z", false}, {asMoment, "00:00:00", "1970-01-01", false},
		{asDocument, `{"a":{"x":1,"y":2},"b":"\n"}`, ` {"b": "\u000a", "a": {"y": 2.0, "x": 1}}`, true},
		{asDocument, `{"a":1,"b":2}`, `{"a":2,"b":1}`, false}, {asDocument, `{"a":1,"a":2}`, `{"a":2,"a":1}`, false}, {asDocument, `{"a":null}`, `{}`, false},
		{asDocument, `[[1],2]`, `[[1,2]]`, false}, {asDocument, `[]`, `{}`, false}, {asDocument, `"a"`, `a`, false}, {asDocument, `"true"`, `true`, false},
	} {
		if (d.spelt([]byte(c.a), c.as) == d.spelt([]byte(c.b), c.as)) != c.equal {
			t.Errorf("%s and %s: equal should be %t", c.a, c.b, c.equal)
		}
	}
}

package sqltable

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/penstock-io/penstock/internal/property"
	"github.com/penstock-io/penstock/record"
)

// change is a row of a load with a key of two columns and two values, of which 0 is absent.
type change struct {
	step   Step
	op     record.Op
	key    [2]string
	values [2]int64
}

func loadOf(changes ...change) *Load {
	rows := &record.Batch{Rows: len(changes)}
	for _, kind := range []record.Type{record.String, record.String, record.Int, record.Int} {
		rows.Columns = append(rows.Columns, record.NewColumn(kind, len(changes)))
	}
	load := &Load{Rows: rows, Places: []int{3, 1, 0, 2}, Key: []int{1, 3}}
	for _, c := range changes {
		load.Steps, rows.Changes = append(load.Steps, c.step), append(rows.Changes, record.Change{Op: c.op})
		for i, value := range c.values {
			rows.Columns[i].AppendString(c.key[i])
			if value == 0 {
				rows.Columns[2+i].AppendAbsent()
			} else {
				rows.Columns[2+i].AppendInt(value)
			}
		}
	}
	return load
}

// applied takes the steps one by one.
func applied(before map[[2]string][2]int64, load *Load) map[[2]string][2]int64 {
	table, columns := maps.Clone(before), load.Rows.Columns
	for row, step := range load.Steps {
		key := [2]string{string(columns[0].AppendText(nil, row)), string(columns[1].AppendText(nil, row))}
		values, stored := table[key]
		for i := range values {
			if !columns[2+i].IsAbsent(row) {
				values[i] = columns[2+i].Ints[row]
			}
		}
		if step == Remove {
			delete(table, key)
		} else if stored || step == Put {
			table[key] = values
		}
	}
	return table
}

func TestBornRowsMayGoLast(t *testing.T) {
	// These keys are alike when their parts are joined.
	keys := rapid.SampledFrom([][2]string{{"ab", ""}, {"a", "b"}, {"", "ab"}})
	values := rapid.Custom(func(t *rapid.T) [2]int64 {
		return [2]int64(rapid.SliceOfN(rapid.Int64Range(0, 3), 2, 2).Draw(t, "values"))
	})
	changes := rapid.Custom(func(t *rapid.T) change {
		step, op := rapid.SampledFrom([]Step{Put, Amend, Flag, Remove}), rapid.SampledFrom([]record.Op{record.Insert, record.Update})
		return change{step.Draw(t, "step"), op.Draw(t, "op"), keys.Draw(t, "key"), values.Draw(t, "values")}
	})
	property.Check(t, func(t *rapid.T) {
		before, load := rapid.MapOfN(keys, values, 0, 3).Draw(t, "before"), loadOf(rapid.SliceOfN(changes, 1, 12).Draw(t, "changes")...)
		born, others := load.Born()
		if got, want := applied(before, load.Take(append(others, born...))), applied(before, load); !maps.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestOnlyNewRowsLoseTheirEarlierChanges(t *testing.T) {
	of := func(key string, step Step, op record.Op) change {
		return change{step, op, [2]string{key}, [2]int64{1, 1}}
	}
	changes := []change{
		of("new", Put, record.Insert), of("old", Put, record.Update), of("brief", Put, record.Insert),
		of("new", Put, record.Update), of("old", Put, record.Update), of("brief", Remove, record.Delete),
	}
	if born, others := loadOf(changes...).Born(); !slices.Equal(born, []int{3}) || !slices.Equal(others, []int{1, 4, 5}) {
		t.Errorf("born %v, others %v", born, others)
	}
	changes = append(changes, of("new", MoveFrom, record.MoveFrom), of("far", MoveAmend, record.MoveTo))
	if born, others := loadOf(changes...).Born(); born != nil || len(others) != len(changes) {
		t.Errorf("born %v, others %v, though a move carries a row's values to another key", born, others)
	}
}

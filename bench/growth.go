//go:build unix

package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"text/tabwriter"
)

// factor is how many times the rows the larger lab has.
const factor = 10

// growth prints how Penstock's time and memory follow the number of rows.
func (l *lab) growth(rounds int) error {
	return inLab(l.penstock, factor*l.rows, l.only, func(large *lab) error {
		if err := errors.Join(l.equip(), large.equip()); err != nil {
			return err
		}
		fmt.Printf("%d and %d rows, median of %d rounds\n\n", l.rows, large.rows, rounds)
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "MOVE\tTIMES AS LONG\tLEAST\tMOST\tPEAK MEMORY\tTHE LARGER'S")
		largeRaces := large.chosenRaces()
		for i, r := range l.chosenRaces() {
			if r.name == "start" {
				continue
			}
			few, many := &series{lab: l, race: r}, &series{lab: large, race: largeRaces[i]}
			ratios, err := compare(few, many, rounds)
			if err != nil {
				return errors.Join(table.Flush(), fmt.Errorf("%s: %w", r.name, err))
			}
			fmt.Fprintf(table, "%s\t%.1f\t%.1f\t%.1f\t%d MiB\t%d MiB\n", r.name, median(ratios), slices.Min(ratios), slices.Max(ratios), few.peak>>20, many.peak>>20)
		}
		return table.Flush()
	})
}

// compare puts each large run amid small ones of as many rows in all. A machine's speed drifts,
// and the median of short runs would miss the pauses that a long one sits through.
func compare(few, many *series, rounds int) (ratios []float64, err error) {
	if err := errors.Join(few.race.makeReady(), many.race.makeReady()); err != nil {
		return nil, err
	}
	for range rounds {
		before, beforeErr := few.take(factor / 2)
		long, longErr := many.take(1)
		after, afterErr := few.take(factor / 2)
		if err := errors.Join(beforeErr, longErr, afterErr); err != nil {
			return nil, err
		}
		ratios = append(ratios, factor*long/(before+after))
	}
	return ratios, nil
}

// series is Penstock's runs of one race in one lab.
type series struct {
	lab  *lab
	race race
	runs int
	peak int64
}

// take returns the time of that many more runs.
func (s *series) take(runs int) (seconds float64, err error) {
	for range runs {
		var own outcome
		switch {
		case s.race.round != nil:
			own, _, err = s.race.round(s.runs)
		case s.runs == 0:
			// Only the first run has the peer's beside it, to compare their outputs.
			own, _, err = s.lab.round(s.race, 0)
		default:
			own, err = s.lab.side(s.race.reset, s.race.ours, "", false)
		}
		if err != nil {
			return 0, err
		}
		seconds, s.runs, s.peak = seconds+own.seconds, s.runs+1, max(s.peak, peakBytes(own.process))
	}
	return seconds, nil
}

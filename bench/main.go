//go:build unix

// Command bench runs Penstock beside the fastest tools for the same moves, on rows that it makes,
// checks that their outputs agree, and prints Penstock's share of their wall time.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"runtime"
	"text/tabwriter"
)

func main() {
	binary := flag.String("penstock", "./penstock", "the binary to measure")
	rows := flag.Int("rows", 1_000_000, "how many rows to move")
	rounds := flag.Int("rounds", 5, "how often to run each side")
	growth := flag.Bool("growth", false, "compare Penstock with itself at ten times the rows")
	broker := flag.Bool("broker", false, "only serve the stand-in for Kafka, as the benchmark has itself do")
	flag.Parse()
	log.SetFlags(0)
	if *rounds < 1 {
		log.Fatal("-rounds must be 1 or more")
	}
	measure := (*lab).run
	if *growth {
		measure = (*lab).growth
	}
	work := func() error {
		return inLab(*binary, *rows, flag.Args(), func(l *lab) error { return measure(l, *rounds) })
	}
	if *broker {
		work = serveBroker
	}
	if err := work(); err != nil {
		log.Fatal(err)
	}
}

// run runs the chosen benchmarks.
func (l *lab) run(rounds int) error {
	// It goes first, while this process is small: on Linux a child's peak memory starts at its parent's.
	if l.only.has("serve") {
		if err := l.scale(); err != nil || len(l.only) == 1 {
			return err
		}
	}
	if l.only.has("clients") {
		if err := l.crowd(); err != nil || len(l.only) == 1 {
			return err
		}
	}
	if err := l.equip(); err != nil {
		return err
	}
	fmt.Printf("%d rows, %d cores, median of %d alternating rounds\n\n", l.rows, runtime.NumCPU(), rounds)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "MOVE\tPEER\tPENSTOCK\tTHE PEER\tSHARE\tPEAK MEMORY")
	for _, r := range l.chosenRaces() {
		result, err := l.measure(r, rounds)
		if err != nil {
			return errors.Join(table.Flush(), fmt.Errorf("%s: %w", r.name, err))
		}
		fmt.Fprintf(table, "%s\t%s\t%.3f s\t%.3f s\t%.2f\t%d MiB\n", r.name, r.peerName, result.ours, result.theirs, result.share, result.peakBytes>>20)
	}
	if err := table.Flush(); err != nil || !l.only.has("cdc-follow") {
		return err
	}
	delays, peak, err := l.follow()
	if err != nil {
		return fmt.Errorf("cdc-follow: %w", err)
	}
	within := func(percent int) int64 { return delays[len(delays)*percent/100-1].Milliseconds() }
	fmt.Printf("\ncdc-follow: of 1,000 changes a second, half arrive within %d ms, 99%% within %d ms and all within %d ms, in %d MiB\n", within(50), within(99), within(100), peak>>20)
	return nil
}

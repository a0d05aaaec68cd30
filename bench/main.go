//go:build unix

// Command bench runs Penstock beside the fastest tools for the same moves, on rows that it makes,
// checks that their outputs agree, and prints Penstock's share of their wall time.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"text/tabwriter"

	"github.com/minio/minio-go/v7"

	"github.com/penstock-io/penstock/internal/mysqltest"
	"github.com/penstock-io/penstock/internal/pgtest"
	"github.com/penstock-io/penstock/internal/s3test"
)

func main() {
	binary := flag.String("penstock", "./penstock", "the binary to measure")
	rows := flag.Int("rows", 1_000_000, "how many rows to move")
	rounds := flag.Int("rounds", 5, "how often to run each side")
	broker := flag.Bool("broker", false, "only serve the stand-in for Kafka, as the benchmark has itself do")
	flag.Parse()
	log.SetFlags(0)
	work := func() error { return run(*binary, *rows, *rounds, flag.Args()) }
	if *broker {
		work = serveBroker
	}
	if err := work(); err != nil {
		log.Fatal(err)
	}
}

// run runs the named races, or all of them.
func run(binary string, rows, rounds int, only []string) (err error) {
	l := &lab{rows: rows}
	if l.penstock, err = filepath.Abs(binary); err != nil {
		return err
	}
	if l.dir, err = os.MkdirTemp("", "penstock-bench-*"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(l.dir)) }()
	// It goes first, while this process is small: on Linux a child's peak memory starts at its parent's.
	if len(only) == 0 || slices.Contains(only, "serve") {
		if err := l.scale(); err != nil || len(only) == 1 {
			return err
		}
	}
	if len(only) == 0 || slices.Contains(only, "clients") {
		if err := l.crowd(); err != nil || len(only) == 1 {
			return err
		}
	}
	l.server, err = pgtest.Start(pgtest.Setting("fsync", "on"), pgtest.Setting("synchronous_commit", "on"), pgtest.Setting("full_page_writes", "on"),
		pgtest.Setting("shared_buffers", "1GB"), pgtest.Setting("max_wal_size", "8GB"),
		pgtest.Setting("wal_level", "logical"), pgtest.Setting("wal_retrieve_retry_interval", "10ms"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.server.Stop()) }()
	if err := l.load(); err != nil {
		return err
	}
	if l.objects, err = s3test.Start(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.objects.Stop()) }()
	if err := l.objects.Client.MakeBucket(context.Background(), bucket, minio.MakeBucketOptions{}); err != nil {
		return err
	}
	if l.maria, err = mysqltest.Start(mysqltest.MariaDB, mariaSettings...); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.maria.Stop()) }()
	if l.mariaDatabase, err = l.maria.CreateDatabase(context.Background()); err != nil {
		return err
	}
	if len(only) == 0 || slices.Contains(only, "kafka-to-jsonl") {
		var stop func() error
		if stop, err = l.startBroker(); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, stop()) }()
	}

	fmt.Printf("%d rows, %d cores, median of %d alternating rounds\n\n", rows, runtime.NumCPU(), rounds)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "MOVE\tPEER\tPENSTOCK\tTHE PEER\tSHARE\tPEAK MEMORY")
	for _, r := range append(l.races(), l.shapeRaces()...) {
		if len(only) > 0 && !slices.Contains(only, r.name) {
			continue
		}
		result, err := l.measure(r, rounds)
		if err != nil {
			return errors.Join(table.Flush(), fmt.Errorf("%s: %w", r.name, err))
		}
		fmt.Fprintf(table, "%s\t%s\t%.3f s\t%.3f s\t%.2f\t%d MiB\n", r.name, r.peerName, result.ours, result.theirs, result.share, result.peakBytes>>20)
	}
	if err := table.Flush(); err != nil || (len(only) > 0 && !slices.Contains(only, "cdc-follow")) {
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

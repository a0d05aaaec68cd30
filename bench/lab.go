//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/minio/minio-go/v7"

	"github.com/penstock-io/penstock/internal/mysqltest"
	"github.com/penstock-io/penstock/internal/pgtest"
	"github.com/penstock-io/penstock/internal/s3test"
)

// names are the benchmarks to run. None means all.
type names []string

func (n names) has(name string) bool { return len(n) == 0 || slices.Contains(n, name) }

// lab is where the races are run.
type lab struct {
	penstock, dir string
	rows          int
	only          names
	server        *pgtest.Server
	source, sink  string
	objects       *s3test.Server
	broker        string
	maria         *mysqltest.Server
	mariaDatabase string
	stops         []func() error
}

// inLab gives work a lab without servers, and clears it away afterwards.
func inLab(binary string, rows int, only names, work func(*lab) error) (err error) {
	l := &lab{rows: rows, only: only}
	if l.penstock, err = filepath.Abs(binary); err != nil {
		return err
	}
	if l.dir, err = os.MkdirTemp("", "penstock-bench-*"); err != nil {
		return err
	}
	defer func() {
		for _, stop := range slices.Backward(l.stops) {
			err = errors.Join(err, stop())
		}
		err = errors.Join(err, os.RemoveAll(l.dir))
	}()
	return work(l)
}

// equip starts the servers and makes the rows.
func (l *lab) equip() (err error) {
	l.server, err = pgtest.Start(pgtest.Setting("fsync", "on"), pgtest.Setting("synchronous_commit", "on"), pgtest.Setting("full_page_writes", "on"),
		pgtest.Setting("shared_buffers", "1GB"), pgtest.Setting("max_wal_size", "8GB"),
		pgtest.Setting("wal_level", "logical"), pgtest.Setting("wal_retrieve_retry_interval", "10ms"))
	if err != nil {
		return err
	}
	l.stops = append(l.stops, l.server.Stop)
	if err := l.load(); err != nil {
		return err
	}
	if l.objects, err = s3test.Start(); err != nil {
		return err
	}
	l.stops = append(l.stops, l.objects.Stop)
	if err := l.objects.Client.MakeBucket(context.Background(), bucket, minio.MakeBucketOptions{}); err != nil {
		return err
	}
	if l.maria, err = mysqltest.Start(mysqltest.MariaDB, mariaSettings...); err != nil {
		return err
	}
	l.stops = append(l.stops, l.maria.Stop)
	if l.mariaDatabase, err = l.maria.CreateDatabase(context.Background()); err != nil {
		return err
	}
	if l.only.has("kafka-to-jsonl") {
		err = l.startBroker()
	}
	return errors.Join(err, l.checkNames())
}

func (l *lab) checkNames() error {
	known := []string{"serve", "clients", "cdc-follow"}
	for _, r := range append(l.races(), l.shapeRaces()...) {
		known = append(known, r.name)
	}
	for _, name := range l.only {
		if !slices.Contains(known, name) {
			return fmt.Errorf("%s is none of %v", name, known)
		}
	}
	return nil
}

func (l *lab) chosenRaces() []race {
	return slices.DeleteFunc(append(l.races(), l.shapeRaces()...), func(r race) bool { return !l.only.has(r.name) })
}

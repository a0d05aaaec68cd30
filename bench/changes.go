//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/penstock-io/penstock/internal/pgtest"
)

// backlog makes 480,000 changes in 900 transactions for each million rows. Last is the highest id that they leave.
func (l *lab) backlog() (sql string, last int) {
	turns := max(l.rows*300/1_000_000, 1)
	return `do $$ begin for i in 0..` + strconv.Itoa(turns-1) + ` loop
	insert into t select g, 'Ada', 'GB', g % 10000 / 100.0, now(), true, '{"tier": "free"}' from generate_series(i*1000+1, i*1000+1000) g; commit;
	update t set amount = amount + 1 where id between i*1000+1 and i*1000+500; commit;
	delete from t where id between i*1000+901 and i*1000+1000; commit; end loop; end $$`, turns*1000 - 100
}

// replica is an empty table, and a pipeline that has taken its snapshot.
type replica struct {
	*lab
	from, to, file string
}

func (l *lab) emptyTable(ctx context.Context) (string, error) {
	url, err := l.server.CreateDatabase(ctx)
	if err == nil {
		_, err = pgtest.Run(ctx, url, "create table t ("+columns+", primary key (id))")
	}
	return url, err
}

func (l *lab) newReplica(ctx context.Context, name string) (r *replica, err error) {
	r = &replica{lab: l, file: name + ".yaml"}
	for _, url := range []*string{&r.from, &r.to} {
		if *url, err = l.emptyTable(ctx); err != nil {
			return nil, err
		}
	}
	config := fmt.Sprintf("name: %s\nsource: {type: postgres, url: %q, table: t, read: cdc}\nsink: {type: postgres, url: %q}\n", name, r.from, r.to)
	if err := os.WriteFile(filepath.Join(l.dir, r.file), []byte(config), 0o600); err != nil {
		return nil, err
	}
	_, err = r.run()
	return r, err
}

func (r *replica) run() (outcome, error) {
	return r.shell("exec " + quote(r.penstock) + " run " + r.file)
}

// finish checks the copies against the source, and frees the slots.
func (r *replica) finish(ctx context.Context, copies ...string) error {
	want, err := pgtest.Run(ctx, r.from, tableDigest)
	for _, url := range copies {
		if got, failure := pgtest.Run(ctx, url, tableDigest); got != want {
			err = errors.Join(err, failure, fmt.Errorf("a copy gives %q, its source %q", got, want))
		}
	}
	_, failure := pgtest.Run(ctx, r.from, "select pg_drop_replication_slot(slot_name) from pg_replication_slots where database = current_database() and not active")
	return errors.Join(err, failure)
}

// watch calls seen with the table's highest id, again and again, until that is last.
func watch(ctx context.Context, url string, last int, pause time.Duration, seen func(id int)) error {
	conn, err := pgconn.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }() // it only read
	for {
		result := conn.ExecParams(ctx, "select max(id) from t", nil, nil, nil, nil).Read()
		if result.Err != nil {
			return result.Err
		}
		id, _ := strconv.Atoi(string(result.Rows[0][0])) // 0 for an empty table
		if seen(id); id == last {
			return nil
		}
		time.Sleep(pause)
	}
}

// catchUp is one round of the backlog, against PostgreSQL's own subscription.
func (l *lab) catchUp(round int) (own, peer outcome, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	r, err := l.newReplica(ctx, fmt.Sprint("catch-up-", round))
	if err != nil {
		return own, peer, err
	}
	backlog, last := l.backlog()
	subscriber, err := l.emptyTable(ctx)
	for _, sql := range []string{"create publication peer for table t", "select pg_create_logical_replication_slot('peer', 'pgoutput')", backlog, "checkpoint"} {
		if err == nil {
			_, err = pgtest.Run(ctx, r.from, sql)
		}
	}
	if err != nil {
		return own, peer, err
	}
	// The server starts at most one subscription's worker in wal_retrieve_retry_interval, which the lab has lowered.
	began := time.Now()
	if _, err := pgtest.Run(ctx, subscriber, "create subscription peer connection '"+r.from+"' publication peer with (create_slot = false, copy_data = false)"); err != nil {
		return own, peer, err
	}
	if err := watch(ctx, subscriber, last, 20*time.Millisecond, func(int) {}); err != nil {
		return own, peer, err
	}
	peer.seconds = time.Since(began).Seconds()
	if _, err := pgtest.Run(ctx, subscriber, "drop subscription peer"); err != nil {
		return own, peer, err
	}
	if own, err = r.run(); err != nil {
		return own, peer, err
	}
	return own, peer, r.finish(ctx, r.to, subscriber)
}

// follow returns, in order, how long each of 1,000 changes a second took from before its commit until it was seen in the copy.
func (l *lab) follow() (delays []time.Duration, peak int64, err error) {
	const warmUp, changes = 1000, 11_000
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	r, err := l.newReplica(ctx, "follow")
	if err != nil {
		return nil, 0, err
	}
	follower := exec.CommandContext(ctx, l.penstock, "run", r.file, "--follow")
	if follower.Dir = l.dir; follower.Start() != nil {
		return nil, 0, errors.New("the follower did not start")
	}
	began, written := time.Now(), make(chan error, 1)
	due := func(id int) time.Time { return began.Add(time.Duration(id) * time.Millisecond) }
	go func() { written <- write(ctx, r.from, changes, due) }()
	err = watch(ctx, r.to, changes, 5*time.Millisecond, func(id int) {
		for len(delays) < id {
			delays = append(delays, time.Since(due(len(delays)+1)))
		}
	})
	err = errors.Join(err, <-written, follower.Process.Signal(os.Interrupt))
	_ = follower.Wait() // it was interrupted
	if err != nil {
		return nil, 0, err
	}
	return slices.Sorted(slices.Values(delays[warmUp:])), peakBytes(follower.ProcessState), r.finish(ctx, r.to)
}

// write inserts each row when it is due, in a transaction of its own unless the last commit has made others due too.
func write(ctx context.Context, url string, rows int, due func(id int) time.Time) error {
	conn, err := pgconn.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }() // every row is committed
	for last := 0; last < rows && err == nil; {
		first := last + 1
		time.Sleep(time.Until(due(first)))
		for last = first; last < rows && time.Since(due(last+1)) >= 0; {
			last++
		}
		err = conn.Exec(ctx, fmt.Sprintf(`insert into t select g, 'Ada', 'GB', 1.5, now(), true, '{"tier": "free"}' from generate_series(%d, %d) g`, first, last)).Close()
	}
	return err
}

package postgres

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5/pgproto3"
	"golang.org/x/sync/semaphore"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

const (
	// stripePages is how much of a table one statement reads: 1 MiB, with pages of the usual size.
	stripePages = 128
	// aheadBytes is what a connection may hold until its turn comes. That is a stripe, unless it has long values.
	aheadBytes = 2 << 20
)

// striping reads a table over several connections that share one snapshot. They take its stripes in turn, so the rows keep their order.
type striping struct {
	table *relation
	pages int
	// conns starts with the one whose snapshot it is.
	conns []*conn
}

// stripableQuery gives a row if the server can scan a range of the table's pages.
const stripableQuery = `
SELECT pg_catalog.pg_relation_size(c.oid) / pg_catalog.current_setting('block_size')::int FROM pg_catalog.pg_class c JOIN pg_catalog.pg_am m ON m.oid = c.relam
WHERE c.oid = $1 AND c.oid = $2::pg_catalog.regclass AND m.amname = 'heap' AND NOT c.relhassubclass AND pg_catalog.current_setting('server_version_num')::int >= 140000`

// stripe returns nil if one connection is to read the stream. The reader's transaction must have locked the table, and keep its snapshot.
func (r *reader) stripe(ctx context.Context, s stream) (*striping, error) {
	t := s.relation
	if r.readers < 2 || r.preview || t == nil || t.kind != kindTable || !t.granted || t.filtered {
		return nil, nil
	}
	size, err := r.row(ctx, stripableQuery, t.oid, t.name.sql())
	if size == nil || size.int(0) < 2*stripePages {
		return nil, err
	}
	snapshot, err := r.row(ctx, "SELECT pg_catalog.pg_export_snapshot()")
	if err != nil {
		return nil, err
	}
	g := &striping{table: t, pages: size.int(0), conns: []*conn{r.conn}}
	for len(g.conns) < r.readers {
		if err := g.join(ctx, r.address, snapshot[0]); err != nil {
			r.out.Warn(fault.New(fault.SourceBusy, "%s was read by %d of %d readers: %s", s.Name, len(g.conns), r.readers, reading.explain(ctx, "add one", err)).
				At("readers").Suggest("Nothing is missing. Lower readers if the server has no connections to spare."))
			break
		}
	}
	return g, nil
}

func (g *striping) join(ctx context.Context, address *address, snapshot string) error {
	c, err := connect(ctx, address)
	if err != nil {
		return err
	}
	if err = c.begin(ctx, "READ ONLY, ISOLATION LEVEL REPEATABLE READ"); err == nil {
		err = c.adopt(ctx, snapshot)
	}
	if err == nil {
		// It would wait behind anyone who waits for the first connection's lock, and so for itself.
		err = c.exec(ctx, "LOCK TABLE "+g.table.name.sql()+" IN ACCESS SHARE MODE NOWAIT")
	}
	if err != nil {
		c.close()
		return err
	}
	g.conns = append(g.conns, c)
	return nil
}

// adopt has a new transaction see what an exported snapshot does.
func (c *conn) adopt(ctx context.Context, snapshot string) error {
	return c.script(ctx, "SET TRANSACTION SNAPSHOT '"+strings.ReplaceAll(snapshot, "'", "''")+"'")
}

// queue is what one connection has fetched. A chunk without messages ends a stripe.
type queue struct {
	chunks chan chunk
	room   *semaphore.Weighted
}

func weightOf(c chunk) int64 { return int64(min(max(len(c.messages), record.BatchBytes), aheadBytes)) }

// fetch is conn's, for a statement that selects from the table alone. It closes the connections that were added.
func (g *striping) fetch(ctx context.Context, sql string, formats []int16, take func(chunk) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	defer func() {
		fail(nil)
		running.Wait()
		for _, c := range g.conns[1:] {
			c.close()
		}
	}()
	queues, stripes := make([]queue, len(g.conns)), (g.pages+stripePages-1)/stripePages
	for i, c := range g.conns {
		queues[i] = queue{make(chan chunk, aheadBytes/record.BatchBytes), semaphore.NewWeighted(aheadBytes)}
		running.Go(func() {
			defer close(queues[i].chunks)
			if err := fault.Guard(func() error { return g.fill(ctx, c, queues[i], i, sql, formats) }); err != nil {
				fail(err)
			}
		})
	}
	for stripe := 0; stripe < stripes; {
		q := queues[stripe%len(queues)]
		c, open := <-q.chunks
		if !open {
			return context.Cause(ctx)
		}
		if q.room.Release(weightOf(c)); c.messages == nil {
			stripe++
		} else if err := take(c); err != nil {
			return err
		}
	}
	running.Wait()
	return context.Cause(ctx)
}

// fill fetches a connection's stripes, from the first of them.
func (g *striping) fill(ctx context.Context, c *conn, q queue, first int, sql string, formats []int16) error {
	const statement = "penstock_stripe"
	if err := c.pg.Deallocate(ctx, statement); err != nil {
		return err
	}
	if _, err := c.pg.Prepare(ctx, statement, sql+" WHERE ctid OPERATOR(pg_catalog.>=) $1 AND ctid OPERATOR(pg_catalog.<) $2", nil); err != nil {
		return err
	}
	send := func(c chunk) error {
		err := q.room.Acquire(ctx, weightOf(c))
		if err == nil {
			q.chunks <- c
		}
		return err
	}
	startOf := func(page int) []byte { return fmt.Appendf(nil, "(%d,0)", min(page, g.pages)) }
	for page := first * stripePages; page < g.pages; page += len(g.conns) * stripePages {
		bind := &pgproto3.Bind{PreparedStatement: statement, Parameters: [][]byte{startOf(page), startOf(page + stripePages)}, ResultFormatCodes: formats}
		if err := c.fetch(ctx, bind, false, send); err != nil {
			return err
		}
		if err := send(chunk{}); err != nil {
			return err
		}
	}
	// The lock does not keep a schema from being renamed, after which the statement may have read another table.
	named, err := c.row(ctx, "SELECT pg_catalog.to_regclass($1)::pg_catalog.oid", g.table.name.sql())
	if err == nil && named[0] != g.table.oid {
		return sqltable.AlteredMeanwhile(g.table.Name)
	}
	return err
}

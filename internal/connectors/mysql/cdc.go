package mysql

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// capture is a read of snapshots and changes, for as long as the tables' definitions stay the same.
// It leaves nothing in the server, which keeps its log for a time of its own choosing.
type capture struct {
	*source
	connector.ReadRequest
	conn     *conn
	out      connector.Output
	log      *binaryLog
	tables   []*capturedTable
	charsets charsets
}

// capturedTable is a table whose changes are read.
type capturedTable struct {
	*stream
	digest string
	needs  connector.Needs
	// at is how far the table has been read, if it is placed.
	at     position
	placed bool
}

func (s *source) readChanges(ctx context.Context, c *conn, request connector.ReadRequest, out connector.Output) error {
	if request.From == nil {
		return s.read(ctx, c, request, out)
	}
	return c.reading().explain(ctx, "read the changes", sqltable.Capture(request, func(request connector.ReadRequest) error {
		return (&capture{source: s, ReadRequest: request, conn: c, out: out, charsets: charsets{conn: c}}).run(ctx)
	}))
}

func (k *capture) run(ctx context.Context) (err error) {
	if k.tables, err = k.describeTables(ctx); err != nil || len(k.tables) == 0 {
		return err
	}
	if err := k.admit(ctx); err != nil {
		return err
	}
	if err := k.rejoin(ctx); err != nil {
		return err
	}
	end := k.log.end
	if fresh := k.where(func(t *capturedTable) bool { return !t.placed }); len(fresh) > 0 {
		// The other tables catch up to the same moment.
		if end, err = k.start(ctx, fresh); err != nil {
			return err
		}
	}
	return k.newFollower(k.tables, end).follow(ctx)
}

func (k *capture) where(test func(*capturedTable) bool) []*capturedTable {
	return slices.DeleteFunc(slices.Clone(k.tables), func(t *capturedTable) bool { return !test(t) })
}

func (k *capture) describeTables(ctx context.Context) (tables []*capturedTable, _ error) {
	streams, err := k.streams(ctx, k.conn, k.ReadRequest)
	for i := 0; err == nil && i < len(streams); i++ {
		sum := sha256.Sum256([]byte(k.conn.folded(streams[i].table.name).sql()))
		tables, err = append(tables, &capturedTable{stream: streams[i], digest: hex.EncodeToString(sum[:8])}), k.describe(ctx, k.conn, streams[i])
	}
	return tables, err
}

// admit refuses whatever would go wrong, before any row is sent.
func (k *capture) admit(ctx context.Context) error {
	checks, err := k.conn.checkSettings(ctx)
	if err != nil {
		return err
	} else if i := slices.IndexFunc(checks, connector.Check.Failed); i >= 0 {
		return checks[i].Problem
	} else if i := slices.IndexFunc(checks, func(check connector.Check) bool { return strings.HasSuffix(check.Name, "_updates") }); i >= 0 {
		k.out.Warn(checks[i].Problem)
	}
	if k.log, err = k.conn.describeLog(ctx); err != nil {
		return err
	}
	for _, t := range k.tables {
		if err := k.admitTable(ctx, t); err != nil {
			return sqltable.OfStream(t.Name, err)
		}
	}
	return nil
}

func (k *capture) admitTable(ctx context.Context, t *capturedTable) (err error) {
	if problem := k.conn.uncapturable(t.stream); problem != nil {
		return problem
	} else if problem := k.log.unlogged(t.stream); problem != nil {
		return problem
	}
	if t.needs, err = sqltable.NeedsOf(k.ReadRequest, &t.Object, t.schema); err != nil {
		return err
	}
	if len(t.needs.Key) > 0 && !slices.ContainsFunc(t.definition.indexes, func(i index) bool { return i.unique && within(i.columns, t.needs.Key) }) {
		k.warn(t, sqltable.LooseKey(t.Name, t.needs.Key))
	}
	if warning := k.conn.cascades(ctx, t.stream); warning != nil {
		k.warn(t, warning)
	}
	return k.locate(ctx, t)
}

// rejoin reads by GTID for the tables whose file this server lacks, up to a place in one that it has.
func (k *capture) rejoin(ctx context.Context) error {
	for _, t := range k.tables {
		if !t.placed || t.at.File != "" {
			continue
		}
		alike := k.where(func(other *capturedTable) bool {
			return other.placed && other.at.File == "" && *other.at.GTIDs == *t.at.GTIDs
		})
		if err := k.newFollower(alike, k.log.end).lead(ctx); err != nil {
			return sqltable.OfStream(t.Name, err)
		}
	}
	return nil
}

func (k *capture) warn(t *capturedTable, warning *fault.Error) {
	warning.Stream = t.Name
	k.out.Warn(warning)
}

package sqlite

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/penstock-io/penstock/internal/sqltable"
)

// markPrefix starts the name of an empty index that identifies its table. SQLite has no lasting id for one, but an
// index goes when its table is dropped, and outlives a VACUUM and a rebuild.
const markPrefix = sqltable.OwnPrefix + "id_"

func (s *session) FindLedger(ctx context.Context) (string, error) {
	rows, err := s.query(findQuery, sqltable.LedgerName)
	if len(rows) == 0 {
		return "", writing.explain(ctx, "look for the table "+sqltable.LedgerName, err)
	}
	return sqltable.LedgerName, nil
}

func (s *session) QueryLedger(ctx context.Context, sql string, arguments ...string) ([][]string, error) {
	rows, err := s.query(sql, arguments...)
	return rows, writing.explain(ctx, "keep positions in "+sqltable.LedgerName, err)
}

// Seize has the write lock already. Another process cannot be made to give it up, but loses it by dying.
func (s *session) Seize(ctx context.Context) error {
	_, err := s.QueryLedger(ctx, "CREATE TABLE IF NOT EXISTS "+sqltable.LedgerName+sqltable.LedgerColumns)
	return err
}

func (s *session) Begin(ctx context.Context) error {
	if err := s.awaitTurn(ctx); err != nil {
		return err
	}
	s.watch(ctx)
	return writing.explain(ctx, "write to "+s.Path, s.lock(ctx))
}

// lock starts a transaction, and forgets what is known of the rows if another connection has written since the last.
func (s *session) lock(ctx context.Context) error {
	if err := s.execPatiently(ctx, "BEGIN IMMEDIATE"); err != nil {
		return err
	}
	rows, err := s.query("PRAGMA data_version")
	if err != nil || rows[0][0] == s.version {
		return err
	}
	s.version = rows[0][0]
	clear(s.orphans)
	for _, t := range s.targets {
		t.key = nil
		clear(t.spellings)
	}
	return nil
}

func (s *session) Identify(ctx context.Context, table *sqltable.Table) (string, error) {
	if strings.HasPrefix(fold(s.targets[table.SQL].definition), "create virtual") {
		return "", nil // it can have no index
	}
	id := markPrefix + strings.ToLower(rand.Text())
	return id, writing.explain(ctx, "mark the table "+table.Name, s.exec("CREATE INDEX "+id+" ON "+table.SQL+" (0) WHERE 0"))
}

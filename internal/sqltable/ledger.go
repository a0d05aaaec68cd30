package sqltable

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
)

const (
	// OwnPrefix starts the name of whatever a sink keeps for itself in a database.
	OwnPrefix = "_penstock_"
	// LedgerName names the table of positions.
	// A pipeline has a row for each stream, and one for each writer's epoch, whose position names that writer's run.
	LedgerName = OwnPrefix + "positions"
	// LedgerColumns follows that name in its CREATE TABLE.
	LedgerColumns = ` (pipeline text NOT NULL, tables text NOT NULL, stream text NOT NULL, version integer NOT NULL,
	epoch bigint NOT NULL, position text NOT NULL, target text NOT NULL, PRIMARY KEY (pipeline, tables, stream))`
	ledgerVersion = 1
	// partPrefix starts the stream of an epoch's row, unless that is "".
	partPrefix = OwnPrefix + "part/"
)

// IsOwn reports whether a table, named without its schema, is one of those.
func IsOwn(table string) bool { return strings.HasPrefix(table, OwnPrefix) }

// Books is how a session reaches the table of positions. One whose SQL is not standard has a method Syntax too.
type Books interface {
	// Find is a Session's.
	Find(ctx context.Context, name string) (*Table, error)
	// FindLedger returns the table's quoted name, or "" if there is none yet.
	FindLedger(ctx context.Context) (string, error)
	// QueryLedger runs a statement whose parameters are $1, $2 and so on, first used in that order.
	QueryLedger(ctx context.Context, sql string, arguments ...string) ([][]string, error)
}

// LiveBooks are the Books of a Live session.
type LiveBooks interface {
	Live
	Books
	// Seize ends the transaction of any other run of the pipeline, keeps them all out until Commit, and makes the ledger exist.
	Seize(ctx context.Context) error
}

// tableLedger is one pipeline's part of the table of positions.
type tableLedger struct {
	books Books
	// table is quoted. Tables is the sink's setting, which gives the positions their meaning.
	table, pipeline, tables string
	// only is the one table that all streams go to, or "".
	only string
	// own is the stream of this writer's epoch. Rivals are those of the other runs' writers.
	own, run string
	rivals   []string
	epoch    int64
}

const ofPipeline = " WHERE pipeline = $1 AND tables = $2"

func newTableLedger(books Books, run Run) *tableLedger {
	l := &tableLedger{books: books, pipeline: run.Pipeline, tables: run.Tables(), run: run.Run}
	if !run.Table.PerStream() {
		l.only = run.Table.For("")
	}
	if run.Part != "" {
		l.own = partPrefix + run.Part
	}
	return l
}

func (l *tableLedger) ReadEntries(ctx context.Context) (entries Entries, err error) {
	entries, l.rivals, l.epoch = Entries{}, nil, 0
	if l.only != "" {
		// A config that may not write the table must not read its positions, or fence the run that does.
		if _, err := l.books.Find(ctx, l.only); err != nil {
			return nil, err
		}
	}
	if l.table, err = l.books.FindLedger(ctx); err != nil || l.table == "" {
		return entries, err
	}
	// A later version may have other columns.
	later, err := l.books.QueryLedger(ctx, "SELECT version FROM "+l.table+ofPipeline+" AND version > "+strconv.Itoa(ledgerVersion), l.pipeline, l.tables)
	if err != nil {
		return nil, err
	}
	if len(later) > 0 {
		return nil, fault.New(fault.StoreNewer, "the positions in %s have version %s, and this release reads version %d", LedgerName, later[0][0], ledgerVersion).
			Suggest("Use the release that wrote them.")
	}
	rows, err := l.books.QueryLedger(ctx, "SELECT stream, epoch, position, target FROM "+l.table+ofPipeline, l.pipeline, l.tables)
	for _, row := range rows {
		switch {
		case row[0] != "" && !strings.HasPrefix(row[0], partPrefix):
			entries[row[0]] = Entry{connector.Position(row[2]), row[3]}
		case row[0] == l.own:
			l.epoch, _ = strconv.ParseInt(row[1], 10, 64) // the database's own integer
		case row[2] != l.run || l.run == "":
			l.rivals = append(l.rivals, row[0])
		}
	}
	return entries, err
}

func (l *tableLedger) TakeOver(ctx context.Context, last *atomic.Int64) (Entries, error) {
	live := l.books.(LiveBooks)
	read := func() (Entries, error) {
		entries, err := l.ReadEntries(ctx)
		if ours := last.Load(); err == nil && ours != 0 && l.epoch > ours {
			return nil, Fenced(l.pipeline)
		}
		return entries, err
	}
	// A run that has lost must find that out before it ends the winner's connection.
	if _, err := read(); err != nil {
		return nil, err
	}
	if err := live.Seize(ctx); err != nil {
		return nil, err
	}
	entries, err := read()
	if err != nil {
		return nil, err
	}
	if err := l.raise(ctx); err != nil {
		return nil, err
	}
	last.Store(l.epoch)
	return entries, live.Commit(ctx)
}

// raise takes the next epoch. The clock keeps it from being one that was used before the table was dropped or restored.
func (l *tableLedger) raise(ctx context.Context) error {
	l.epoch = max(l.epoch+1, time.Now().UnixMicro())
	if len(l.rivals) > 0 {
		// An earlier run may have shared the streams among its writers in another way.
		_, err := l.books.QueryLedger(ctx, "UPDATE "+l.table+" SET epoch = epoch + 1, position = $1 WHERE pipeline = $2 AND tables = $3"+
			" AND (position <> $1 OR $1 = '') AND (stream = '' OR substr(stream, 1, "+strconv.Itoa(len(partPrefix))+") = '"+partPrefix+"')", l.run, l.pipeline, l.tables)
		if err != nil {
			return err
		}
	}
	return l.PutEntries(ctx, Entries{l.own: {Position: connector.Position(l.run)}})
}

// CheckEpoch holds for the rest of the transaction, since no other run can raise the epoch during one.
func (l *tableLedger) CheckEpoch(ctx context.Context) error {
	rows, err := l.books.QueryLedger(ctx, "SELECT epoch FROM "+l.table+ofPipeline+" AND stream = $3", l.pipeline, l.tables, l.own)
	if err == nil && (len(rows) == 0 || rows[0][0] != strconv.FormatInt(l.epoch, 10)) {
		return Fenced(l.pipeline)
	}
	return err
}

func (l *tableLedger) PutEntries(ctx context.Context, entries Entries) error {
	const rowsPerStatement = 1000
	for streams := range slices.Chunk(slices.Sorted(maps.Keys(entries)), rowsPerStatement) {
		arguments := []string{l.pipeline, l.tables}
		values := List(streams, ", ", func(stream string) string {
			n := len(arguments)
			arguments = append(arguments, stream, string(entries[stream].Position), entries[stream].Target)
			return fmt.Sprintf("($1, $2, $%d, %d, %d, $%d, $%d)", n+1, ledgerVersion, l.epoch, n+2, n+3)
		})
		verb, otherwise := "INSERT", " ON CONFLICT (pipeline, tables, stream) DO UPDATE SET epoch = excluded.epoch, position = excluded.position, target = excluded.target"
		if own, speaks := l.books.(interface{ Syntax() Syntax }); speaks && own.Syntax().MySQL {
			verb, otherwise = "REPLACE", ""
		}
		_, err := l.books.QueryLedger(ctx, verb+" INTO "+l.table+" (pipeline, tables, stream, version, epoch, position, target) VALUES "+values+otherwise, arguments...)
		if err != nil {
			return err
		}
	}
	return nil
}

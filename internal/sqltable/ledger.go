package sqltable

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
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

// Books is how a session reaches the table of positions.
type Books interface {
	// FindLedger returns the table's quoted name, or "" if there is none yet.
	FindLedger(ctx context.Context) (string, error)
	// QueryLedger runs a statement whose parameters are $1, $2 and so on, first used in that order.
	QueryLedger(ctx context.Context, sql string, arguments ...string) ([][]string, error)
}

// entry is a stream's row in the ledger.
type entry struct {
	position connector.Position
	// target is the ID of the table that holds the rows before the position, or "" if there was none.
	target string
}

// ledger is one pipeline's part of the table of positions.
type ledger struct {
	books Books
	// table is quoted. Tables is the sink's setting, which gives the positions their meaning.
	table, pipeline, tables string
	// own is the stream of this writer's epoch. Rivals are those of the other runs' writers.
	own, run string
	rivals   []string
	epoch    int64
	entries  map[string]entry
}

// Owner tells apart the writers that keep positions in one table.
func (r Run) Owner() string { return r.Part + strconv.Quote(r.Pipeline) + r.tables() }

func (r Run) tables() string { return r.Table.For("${stream}") }

const ofPipeline = " WHERE pipeline = $1 AND tables = $2"

func readLedger(ctx context.Context, books Books, run Run) (l *ledger, err error) {
	l = &ledger{books: books, pipeline: run.Pipeline, tables: run.tables(), run: run.Run, entries: map[string]entry{}}
	if run.Part != "" {
		l.own = partPrefix + run.Part
	}
	if l.table, err = books.FindLedger(ctx); err != nil || l.table == "" {
		return l, err
	}
	// A later version may have other columns.
	later, err := books.QueryLedger(ctx, "SELECT version FROM "+l.table+ofPipeline+" AND version > "+strconv.Itoa(ledgerVersion), l.pipeline, l.tables)
	if err != nil {
		return nil, err
	}
	if len(later) > 0 {
		return nil, fault.New(fault.StoreNewer, "the positions in %s have version %s, and this release reads version %d", LedgerName, later[0][0], ledgerVersion).
			Suggest("Use the release that wrote them.")
	}
	rows, err := books.QueryLedger(ctx, "SELECT stream, epoch, position, target FROM "+l.table+ofPipeline, l.pipeline, l.tables)
	for _, row := range rows {
		switch {
		case row[0] != "" && !strings.HasPrefix(row[0], partPrefix):
			l.entries[row[0]] = entry{connector.Position(row[2]), row[3]}
		case row[0] == l.own:
			l.epoch, _ = strconv.ParseInt(row[1], 10, 64) // the database's own integer
		case row[2] != l.run || l.run == "":
			l.rivals = append(l.rivals, row[0])
		}
	}
	return l, err
}

func (l *ledger) positions() connector.Positions {
	positions := connector.Positions{}
	for stream, e := range l.entries {
		positions[stream] = e.position
	}
	return positions
}

// streamsIn lists the streams whose positions stand for rows of the table.
func (l *ledger) streamsIn(table *Table) (streams []string) {
	for stream, e := range l.entries {
		if e.target != "" && e.target == table.ID {
			streams = append(streams, stream)
		}
	}
	return streams
}

// raise takes the next epoch. The clock keeps it from being one that was used before the table was dropped or restored.
func (l *ledger) raise(ctx context.Context) error {
	l.epoch = max(l.epoch+1, time.Now().UnixMicro())
	if len(l.rivals) > 0 {
		// An earlier run may have shared the streams among its writers in another way.
		_, err := l.books.QueryLedger(ctx, "UPDATE "+l.table+" SET epoch = epoch + 1, position = $1 WHERE pipeline = $2 AND tables = $3"+
			" AND (position <> $1 OR $1 = '') AND (stream = '' OR substr(stream, 1, "+strconv.Itoa(len(partPrefix))+") = '"+partPrefix+"')", l.run, l.pipeline, l.tables)
		if err != nil {
			return err
		}
	}
	return l.put(ctx, map[string]entry{l.own: {position: connector.Position(l.run)}})
}

// checkEpoch holds for the rest of the transaction, since no other run can raise the epoch during one.
func (l *ledger) checkEpoch(ctx context.Context) error {
	rows, err := l.books.QueryLedger(ctx, "SELECT epoch FROM "+l.table+ofPipeline+" AND stream = $3", l.pipeline, l.tables, l.own)
	if err == nil && (len(rows) == 0 || rows[0][0] != strconv.FormatInt(l.epoch, 10)) {
		return l.fenced()
	}
	return err
}

func (l *ledger) fenced() error {
	return fault.New(fault.SinkFenced, "a later run of %s has taken over its tables", fault.Quote(l.pipeline)).
		Suggest("Nothing, if that was meant. Two pipelines that write to the same tables need different names.")
}

func (l *ledger) put(ctx context.Context, entries map[string]entry) error {
	const rowsPerStatement = 1000
	for streams := range slices.Chunk(slices.Sorted(maps.Keys(entries)), rowsPerStatement) {
		arguments := []string{l.pipeline, l.tables}
		values := List(streams, ", ", func(stream string) string {
			n := len(arguments)
			arguments = append(arguments, stream, string(entries[stream].position), entries[stream].target)
			return fmt.Sprintf("($1, $2, $%d, %d, %d, $%d, $%d)", n+1, ledgerVersion, l.epoch, n+2, n+3)
		})
		_, err := l.books.QueryLedger(ctx, "INSERT INTO "+l.table+" (pipeline, tables, stream, version, epoch, position, target) VALUES "+values+
			" ON CONFLICT (pipeline, tables, stream) DO UPDATE SET epoch = excluded.epoch, position = excluded.position, target = excluded.target", arguments...)
		if err != nil {
			return err
		}
	}
	return nil
}

package sqltable

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// QueryStream is the name of a query's stream.
const QueryStream = "query"

// QueryObject is what a query's rows come from.
func QueryObject() record.Object { return record.Object{Name: QueryStream, Derived: true} }

// SourceSettings are the settings of every SQL source.
type SourceSettings struct {
	Table          string           `json:"table" plain:"true" scaffold:"true" example:"orders" doc:"The table or view to read. Give exactly one of table, tables and query."`
	Tables         []string         `json:"tables" plain:"true" example:"[orders, \"line_*\"]" doc:"Names or globs of tables, each read as its own stream, all in one snapshot."`
	Query          setting.Template `json:"query" role:"sql" example:"SELECT id, amount FROM orders" doc:"One SELECT, run read-only. Directives in it are bound as values. Its stream is named query."`
	QueryTimeout   string           `json:"query_timeout" default:"24h" doc:"How long the query may take, until its last row is read, such as 30s or 10m. An untrusted config gets at most 5m."`
	Cursor         string           `json:"cursor" plain:"true" example:"updated_at" doc:"For an incremental read: the column whose value grows as rows arrive or change."`
	CursorFallback []string         `json:"cursor_fallback" plain:"true" example:"[created_at]" doc:"Columns that stand in for the cursor where it is NULL, in this order."`
	Lookback       string           `json:"lookback" plain:"true" example:"5m" doc:"How far below the highest cursor value to look for rows that were committed late: a length of time, or a number for a numeric cursor. No row is sent twice."`
	Poll           string           `json:"poll" plain:"true" default:"2s" doc:"How long an incremental read that follows waits before it looks again."`
}

// Selection is what a source reads: a query, tables, or nothing while it is only browsed.
type Selection struct {
	// Query is nil if tables are read.
	Query *Query

	read    connector.ReadMode
	syntax  Syntax
	cursor  cursorSettings
	env     *connector.Env
	names   []string
	globs   bool
	timeout time.Duration
}

// Select checks the settings. The Selection is never nil.
func (s SourceSettings) Select(read connector.ReadMode, syntax Syntax, env *connector.Env) (*Selection, fault.List) {
	var given []string
	for key, set := range map[string]bool{"table": s.Table != "", "tables": len(s.Tables) > 0, "query": !s.Query.Empty()} {
		if set {
			given = append(given, key)
		}
	}
	slices.Sort(given)
	selection, findings := &Selection{env: env, read: read, syntax: syntax}, fault.List(nil)
	switch {
	case len(given) == 0:
		findings = append(findings, nothingPicked())
	case len(given) > 1:
		findings = append(findings, fault.New(fault.FieldInvalid, "%s cannot be used together", strings.Join(given, " and ")).At(given[1]).Suggest("Keep one of them."))
	case s.Table != "":
		selection.names = []string{s.Table}
	case len(s.Tables) > 0:
		selection.names, selection.globs = s.Tables, true
	default:
		query, err := syntax.Compile(s.Query)
		if err != nil {
			findings = append(findings, err.At("query"))
		}
		selection.Query, selection.names = query, []string{QueryStream}
	}
	var err *fault.Error
	if selection.timeout, err = parseTimeout(s.QueryTimeout); err != nil {
		findings = append(findings, err)
	}
	if read == connector.CDC && !s.Query.Empty() {
		findings = append(findings, fault.New(fault.FieldInvalid, "a query has no change log").At("read").Suggest("Use table or tables, or set read to incremental."))
	}
	return selection, append(findings, selection.cursor.parse(s, read)...)
}

// ReadMode makes each SQL source a connector.Syncer.
func (s *Selection) ReadMode() connector.ReadMode { return s.read }

// OfStream says that a coded error concerns this stream alone.
func OfStream(stream string, err error) error {
	coded, ok := errors.AsType[*fault.Error](err)
	if !ok || coded.Stream != "" {
		return err
	}
	blamed := *coded
	blamed.Stream = stream
	return &blamed
}

func nothingPicked() *fault.Error {
	return fault.New(fault.FieldRequired, "one of table, tables and query is required").At("table").Suggest("Add table, such as table: orders.")
}

// Streams names the streams, or their patterns.
func (s *Selection) Streams() []string { return slices.Clone(s.names) }

// CheckQueryStream refuses a request for a stream other than the query's.
func CheckQueryStream(only string) error {
	if only != "" && only != QueryStream {
		return unknownStream(only, []string{QueryStream})
	}
	return nil
}

func unknownStream(name string, streams []string) error {
	return fault.New(fault.NotFound, "the source has no stream %s", fault.Quote(name)).Suggest("%s", fault.Choose(name, streams))
}

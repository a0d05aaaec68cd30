package sqltable

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// Drift is what a sink does when rows do not match their table.
type Drift string

// The answers to drift.
const (
	Evolve Drift = "evolve"
	Ignore Drift = "ignore"
	Fail   Drift = "fail"
)

// SinkSettings are the settings of every SQL sink.
type SinkSettings struct {
	Table      setting.Template      `json:"table" plain:"true" default:"${stream}" example:"orders" doc:"The table to write, created if it is missing. ${stream} stands for the stream's name."`
	Write      connector.WriteMode   `json:"write" plain:"true" enum:"append,overwrite,upsert,delete" example:"upsert" doc:"What to do with the rows. Left out, it appends, but refuses a table that already has rows."`
	Key        []string              `json:"key" plain:"true" example:"[id]" doc:"The columns that identify a row, for upsert, delete and a new table's primary key. Left out, it is the source's key, or else the table's."`
	OnDrift    Drift                 `json:"on_drift" plain:"true" enum:"evolve,ignore,fail" default:"evolve" doc:"When rows do not match the table: evolve adds and widens columns, ignore leaves new columns out and refuses values that do not fit, fail stops the run."`
	Deletes    Deletes               `json:"deletes" plain:"true" enum:"hard,soft" default:"hard" doc:"When a change deletes a row: hard removes it, soft keeps it and sets its column _deleted_at."`
	AllowEmpty bool                  `json:"allow_empty" plain:"true" doc:"Let an overwrite replace the table's rows with none."`
	Renames    setting.Pairs[string] `json:"renames" example:"{mail: email}" doc:"Columns to rename in the table, as old: new. Rows that still use the old name go to the new one."`

	RequireTable bool          `json:"require_table" plain:"true" doc:"Fail if the table is missing, instead of creating it."`
	JSONColumn   string        `json:"json_column" example:"data" doc:"Write each row as one JSON object, into the column of this name."`
	DeleteMarker *DeleteMarker `json:"delete_marker" example:"{column: op, values: [d]}" doc:"For an upsert: marks the rows that delete their key's row."`
	Truncates    string        `json:"truncates" plain:"true" enum:"apply,skip" default:"apply" doc:"When the source's table is truncated: apply does the same under an upsert, and skip keeps the rows."`
}

// Database is what a connector adds to the sink.
type Database interface {
	// TableFor names a stream's table, without I/O. Unless the stream's name is qualified, no part of it names a schema.
	TableFor(template setting.Template, stream string, qualified bool) string
	// Place is as in a connector.Located.
	Place() string
	// Open starts a run's transaction.
	Open(ctx context.Context, run Run) (Live, error)
	Rehearse(ctx context.Context, run Run) (Rehearsal, error)
	// Check tests what the run needs of the database and of these tables, and changes nothing.
	Check(ctx context.Context, run Run, tables []string) []connector.Check
}

type sink struct {
	settings SinkSettings
	database Database
	// epoch is the last that it took. Opening again after a failure must not take the tables back from a later run.
	epoch atomic.Int64
}

// NewSink checks the settings, and returns a sink that is also a Resumer, a Rehearser and a Checker.
func NewSink(settings SinkSettings, database Database) (connector.Sink, fault.List) {
	findings := settings.checkShape()
	if settings.Table.Empty() {
		findings = append(findings, fault.New(fault.FieldInvalid, "table is empty").At("table").Suggest("Name a table, or leave the key out to use the stream's name."))
	}
	for i, name := range settings.Key {
		if slices.Index(settings.Key, name) < i {
			findings = append(findings, fault.New(fault.FieldInvalid, "key names %s twice", fault.Quote(name)).At("key", strconv.Itoa(i)).Suggest("Name each column once."))
		}
	}
	for i, rename := range settings.Renames {
		_, chained := settings.Renames.Get(rename.Value)
		taken := slices.ContainsFunc(settings.Renames[:i], func(earlier setting.Pair[string]) bool { return earlier.Value == rename.Value })
		if chained || taken || rename.Value == "" {
			findings = append(findings, fault.New(fault.FieldInvalid, "%s cannot be renamed to %s", fault.Quote(rename.Key), fault.Quote(rename.Value)).
				At("renames", rename.Key).Suggest("Renames apply on every run, so each new name must be distinct and not itself renamed."))
		}
	}
	if settings.Deletes == Soft && settings.Write != "" && settings.Write != connector.Upsert {
		findings = append(findings, fault.New(fault.FieldInvalid, "soft deletes are made by upsert, not by %s", settings.Write).At("deletes").Suggest("Set write to upsert, or leave deletes out."))
	}
	return &sink{settings: settings, database: database}, findings
}

func (s *sink) Mode(read connector.ReadMode) connector.WriteMode {
	if read == connector.CDC {
		return cmp.Or(s.settings.Write, connector.Upsert)
	}
	return cmp.Or(s.settings.Write, connector.Append)
}

func (s *sink) Place() string { return s.database.Place() }

// Contended holds even for different tables, which may share a lock, a schema or a foreign key.
func (*sink) Contended() bool { return true }

// run settles the write mode. It stays "" only where it must refuse a table that has rows.
func (s *sink) run(request connector.OpenRequest) Run {
	settings := s.settings
	switch mode := s.Mode(request.Read); {
	case request.Adding && mode == connector.Overwrite:
		settings.Write = connector.Append
	case request.Adding || mode != connector.Append:
		settings.Write = mode
	}
	return Run{&settings, request}
}

func (s *sink) Open(ctx context.Context, request connector.OpenRequest) (connector.Writer, error) {
	run := s.run(request)
	live, err := s.database.Open(ctx, run)
	if err != nil {
		return nil, err
	}
	if !run.Read.Resumes() {
		return s.writer(live, run), nil
	}
	resumer, err := s.takeOver(ctx, live, run)
	if err != nil {
		_ = live.Close() // the first error is the one to tell
		return nil, err
	}
	return resumer, nil
}

func (s *sink) writer(session Session, run Run) *writer {
	return &writer{database: s.database, run: run, session: session,
		byStream: map[string]*target{}, schemas: map[string]*record.Schema{}, sourceKeys: map[string][]string{}}
}

func (s *sink) Check(ctx context.Context, streams []record.Object) []connector.Check {
	return s.CheckerFor("", connector.Full).Check(ctx, streams)
}

func (s *sink) CheckerFor(pipeline string, read connector.ReadMode) connector.Checker {
	return checker{s, connector.OpenRequest{Pipeline: pipeline, Read: read, Warn: func(*fault.Error) {}}}
}

type checker struct {
	*sink
	request connector.OpenRequest
}

func (s checker) Check(ctx context.Context, streams []record.Object) []connector.Check {
	run := s.run(s.request)
	if !s.settings.Table.PerStream() {
		streams = make([]record.Object, 1)
	}
	var tables []string
	for _, stream := range streams {
		run.Streams, tables = append(run.Streams, stream.Name), append(tables, s.database.TableFor(s.settings.Table, stream.Name, stream.Qualified))
	}
	return s.database.Check(ctx, run, tables)
}

// renamed returns the name in the table of a column of the rows.
func (s *SinkSettings) renamed(name string) string {
	renamed, _ := s.Renames.Get(name)
	return cmp.Or(renamed, name)
}

func (s *SinkSettings) soft() bool { return s.Deletes == Soft && s.Write == connector.Upsert }

// Keyed reports whether rows are matched by their key.
func (s *SinkSettings) Keyed() bool {
	return s.Write == connector.Upsert || s.Write == connector.Delete
}

// Package sqlite reads and writes the tables of an SQLite file.
package sqlite

import (
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

const system = "sqlite"

// File is the setting that both ends have.
type File struct {
	Path string `json:"path" required:"true" role:"path" example:"data.db" doc:"The database file. A sink creates it if it is missing."`
}

// check refuses a URL, which as a path would name a new file in an odd place.
func (f File) check() fault.List {
	if !strings.HasPrefix(f.Path, "sqlite:") {
		return nil
	}
	return fault.List{fault.New(fault.FieldInvalid, "the database is named by its path, not by a URL").At("path").Suggest("Take sqlite: off the value, or off the variable that holds it.")}
}

type sourceSettings struct {
	File
	Read connector.ReadMode `json:"read" plain:"true" enum:"full,incremental" default:"full" doc:"full reads every row on each run, and incremental those that are new by cursor. SQLite has no change log to read."`
	sqltable.SourceSettings
}

type sinkSettings struct {
	File
	sqltable.SinkSettings
}

// Source reads tables, or one query.
func Source() connector.Definition[connector.Source] {
	info := connector.Info{Name: system, Tier: connector.Certified, Description: "Reads the tables of an SQLite file in one snapshot, or one read-only query."}
	return connector.Define(info, func(settings sourceSettings, env *connector.Env) (connector.Source, error) {
		selection, findings := settings.Select(settings.Read, sqltable.Syntax{}, env)
		return &source{Selection: selection, File: settings.File, env: env}, append(findings, settings.check()...).Err()
	})
}

// Sink writes tables, in one transaction for a run.
func Sink() connector.Definition[connector.Sink] {
	info := connector.Info{Name: system, Tier: connector.Certified, Description: "Appends to, overwrites, upserts into or deletes from the tables of an SQLite file, creating and widening them as needed."}
	return connector.Define(info, func(settings sinkSettings, env *connector.Env) (connector.Sink, error) {
		sink, findings := sqltable.NewSink(settings.SinkSettings, database{settings.File, env, disputes{}})
		return sink, append(findings, settings.check()...).Err()
	})
}

// fold is how SQLite compares names: without case, in ASCII only.
func fold(name string) string { return sqltable.LowerASCII(name) }

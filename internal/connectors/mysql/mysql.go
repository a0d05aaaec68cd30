// Package mysql reads and writes the tables of MySQL and MariaDB, and reads their binary log.
package mysql

import (
	"sync/atomic"

	my "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

const system = "mysql"

var syntax = sqltable.Syntax{MySQL: true}

// Server is the setting that both ends have.
type Server struct {
	URL string `json:"url" required:"true" role:"url" secret:"true" example:"${env:DATABASE_URL}" formerly:"connection_url,dsn" doc:"The database, as mysql://user:password@host:3306/database?ssl-mode=verify_identity."`
}

type sourceSettings struct {
	Server
	Read connector.ReadMode `json:"read" plain:"true" enum:"full,incremental,cdc" default:"full" doc:"full reads every row on each run, incremental those that are new by cursor, and cdc a snapshot and then every change."`
	sqltable.SourceSettings
	ZeroDates zeroPolicy `json:"zero_dates" plain:"true" enum:"nullify,fail,text" default:"nullify" doc:"For a date that is on no calendar, such as 0000-00-00: nullify reads it as NULL and counts it in a warning, fail stops the stream, and text reads every date column as a string."`
}

type sinkSettings struct {
	Server
	sqltable.SinkSettings
}

// Source reads tables, or one query.
func Source() connector.Definition[connector.Source] {
	info := connector.Info{Name: system, Tier: connector.Certified, Description: "Reads MySQL or MariaDB tables in one snapshot, their changes from the binary log, or one read-only query."}
	return connector.Define(info, func(settings sourceSettings, env *connector.Env) (connector.Source, error) {
		selection, findings := settings.Select(settings.Read, syntax, env)
		address, err := parseAddress(settings.URL, env)
		findings.Add(err, fault.FieldInvalid)
		return &source{Selection: selection, address: address, zeroDates: settings.ZeroDates}, findings.Err()
	})
}

// Sink writes tables, the rows of a run in one transaction.
func Sink() connector.Definition[connector.Sink] {
	info := connector.Info{Name: system, Tier: connector.Certified, Description: "Appends to, overwrites, upserts into or deletes from MySQL or MariaDB tables, creating and widening them as needed."}
	return connector.Define(info, func(settings sinkSettings, env *connector.Env) (connector.Sink, error) {
		address, err := parseAddress(settings.URL, env)
		sink, findings := sqltable.NewSink(settings.SinkSettings, database{address, new(atomic.Pointer[my.MyError])})
		findings.Add(err, fault.FieldInvalid)
		return sink, findings.Err()
	})
}

// Package postgres reads and writes PostgreSQL tables.
package postgres

import (
	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

const system = "postgres"

// Server is the setting that both ends have.
type Server struct {
	URL string `json:"url" required:"true" role:"url" secret:"true" example:"${env:DATABASE_URL}" formerly:"connection_url,dsn" doc:"The database, as postgres://user:password@host:5432/database?sslmode=require."`
}

type sourceSettings struct {
	Server
	Read        connector.ReadMode `json:"read" plain:"true" enum:"full,incremental,cdc" default:"full" doc:"full reads every row on each run, incremental those that are new by cursor, and cdc a snapshot and then every change."`
	Snapshot    bool               `json:"snapshot" plain:"true" default:"true" doc:"cdc: copy the rows that a table has when it is first read. Without that, only later changes are sent."`
	Publication string             `json:"publication" plain:"true" example:"shop_pub" doc:"cdc: an existing publication whose tables are read, in place of tables. With table or tables, those must be in it. It may not filter rows, columns or kinds of change."`
	Readers     int                `json:"readers" plain:"true" default:"1" min:"1" max:"8" doc:"How many connections read a large table at once, in a full read or a snapshot. The rows and their order stay the same."`
	sqltable.SourceSettings
}

type sinkSettings struct {
	Server
	sqltable.SinkSettings
}

// Source reads tables, or one query.
func Source() connector.Definition[connector.Source] {
	info := connector.Info{Name: system, Tier: connector.Certified, Description: "Reads PostgreSQL tables in one snapshot, their changes from the log, or one read-only query."}
	return connector.Define(info, func(settings sourceSettings, env *connector.Env) (connector.Source, error) {
		allPublished := settings.Publication != "" && settings.Table == "" && len(settings.Tables) == 0 && settings.Query.Empty()
		if allPublished {
			settings.Tables = []string{"*"}
		}
		selection, findings := settings.Select(settings.Read, sqltable.Syntax{Postgres: true}, env)
		address, err := parseAddress(settings.URL, env)
		findings.Add(err, fault.FieldInvalid)
		if !settings.Snapshot && settings.Read != connector.CDC {
			findings = append(findings, fault.New(fault.FieldInvalid, "only a cdc read can do without its snapshot").At("snapshot").Suggest("Remove snapshot, or set read to cdc."))
		}
		if settings.Publication != "" && settings.Read != connector.CDC {
			findings = append(findings, fault.New(fault.FieldInvalid, "only a cdc read takes its tables from a publication").At(publicationKey).Suggest("Use tables, or set read to cdc."))
		}
		if settings.Readers > 1 && (settings.Read == connector.Incremental || !settings.Query.Empty()) {
			findings = append(findings, fault.New(fault.FieldInvalid, "only whole tables can be shared among readers").At("readers").Suggest("Remove readers from a query or an incremental read."))
		}
		return &source{Selection: selection, address: address, changesOnly: !settings.Snapshot, readers: settings.Readers, publication: settings.Publication, allPublished: allPublished}, findings.Err()
	})
}

// Sink writes tables, in one transaction for a run.
func Sink() connector.Definition[connector.Sink] {
	info := connector.Info{Name: system, Tier: connector.Certified, Description: "Appends to, overwrites, upserts into or deletes from PostgreSQL tables, creating and widening them as needed."}
	return connector.Define(info, func(settings sinkSettings, env *connector.Env) (connector.Sink, error) {
		address, err := parseAddress(settings.URL, env)
		sink, findings := sqltable.NewSink(settings.SinkSettings, sinkDatabase{address, env, culprits{}})
		findings.Add(err, fault.FieldInvalid)
		return sink, findings.Err()
	})
}

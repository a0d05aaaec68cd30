package sqltable

import (
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-io/penstock/connector"
)

// Run is what a database is told of a run.
type Run struct {
	*SinkSettings
	connector.OpenRequest
}

// OneTable reports whether the run is known to write no more than one table.
func (r Run) OneTable() bool {
	return !r.Table.PerStream() || (len(r.Streams) == 1 && !strings.ContainsAny(r.Streams[0], "*?["))
}

// Repeatable reports whether it is harmless to try again after a commit whose outcome is unknown: the rows would replace
// themselves, or the position tells. Rows that are added to an earlier run's move no position.
func (r Run) Repeatable() bool {
	return (r.Read.Resumes() && !r.Adding) || r.Keyed() || r.Write == connector.Overwrite
}

// settingsFor gives a stream its own key, unless the sink has one for all.
func (r Run) settingsFor(stream string) *SinkSettings {
	settings := *r.SinkSettings
	if len(settings.Key) == 0 {
		settings.Key = r.KeyOf(stream)
	}
	return &settings
}

// MayWrite reports whether a stream of the run could go to a table of this name, which has no schema.
func (r Run) MayWrite(table string) bool {
	return r.Streams == nil || slices.ContainsFunc(r.Streams, func(stream string) bool {
		name := strings.ToLower(strings.ReplaceAll(r.Table.For(stream), `"`, ""))
		return strings.ContainsAny(name, "*?[") || strings.HasSuffix("."+name, "."+strings.ToLower(strings.ReplaceAll(table, `"`, "")))
	})
}

// Owner tells apart the writers that keep positions in one table.
func (r Run) Owner() string { return r.Part + strconv.Quote(r.Pipeline) + r.Tables() }

// Tables is the setting that gives the positions their meaning.
func (r Run) Tables() string { return r.Table.For("${stream}") }

// LedgerSchema is the one that the table setting names for all streams, or "" for the default one.
func (r Run) LedgerSchema() string {
	if schema, _ := SplitName(r.Table.For(anyStream)); !strings.Contains(schema, anyStream) {
		return schema
	}
	return ""
}

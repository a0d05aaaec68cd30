package sqltable

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/penstock-io/penstock/record"
)

// cursorNames are for names in lower case and without separators, so that updated_at and LastUpdateTime are alike.
var cursorNames = sync.OnceValue(func() (names struct{ changed, version, created *regexp.Regexp }) {
	const moment = `(at|on|date|time|datetime|timestamp|ts)?(utc|gmt)?$`
	names.changed = regexp.MustCompile(`(updated?|modified|changed|edited|^lastmod|^mtime)` + moment)
	names.version = regexp.MustCompile(`^(rowversion|seq|sequence|seqno|sequencenumber)$`)
	names.created = regexp.MustCompile(`(created?|creation|inserted|added|ingested|loaded)` + moment)
	return names
})

// cursors lists the columns that are likely to grow as rows arrive. Those that also move when a row is updated come first.
func cursors(fields []record.Field, key []string) []string {
	var changed, counting, created, other []string
	names := cursorNames()
	for _, field := range fields {
		name := strings.ToLower(strings.ReplaceAll(strings.ReplaceAll(field.Name, "_", ""), " ", ""))
		timed := field.Type == record.Timestamp || field.Type == record.TimestampTZ
		// SQLite keeps times as text or numbers, and only a column's name tells.
		mayBeTime := timed || field.Type == record.Date || field.Type == record.Int || field.Type == record.String
		switch {
		case mayBeTime && names.changed.MatchString(name):
			changed = append(changed, field.Name)
		case field.Type == record.Int && (slices.Equal(key, []string{field.Name}) || names.version.MatchString(name)):
			counting = append(counting, field.Name)
		case mayBeTime && names.created.MatchString(name):
			created = append(created, field.Name)
		case timed:
			other = append(other, field.Name)
		}
	}
	return slices.Concat(changed, counting, created, other)
}

package mysql

import (
	"context"
	"slices"
	"strings"

	my "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// loggedColumn is a column as the log describes it.
type loggedColumn struct {
	cellReader
	// place is its position in the log's rows, and stored its type there.
	place   int
	stored  *columnType
	charset *charset
}

// readerFor goes by the columns that the table had at this place in the log.
func (f *follower) readerFor(ctx context.Context, t *feed, table *replication.TableMapEvent) (_ *rowReader, err error) {
	names := table.ColumnNameString()
	if len(names) != int(table.ColumnCount) {
		return nil, f.missing(t, "they were logged while binlog_row_metadata was not FULL")
	}
	r := &rowReader{table: table.TableID}
	var fields []record.Field
	unsigned, collations, labelCollations := table.UnsignedMap(), table.CollationMap(), table.EnumSetCollationMap()
	enumLabels, setLabels := table.EnumStrValueMap(), table.SetStrValueMap()
	for i, name := range names {
		// The server adds columns of its own for an index on a hash or an expression.
		if t.definition.column(name) == nil && (strings.HasPrefix(name, "DB_ROW_HASH_") || strings.HasPrefix(name, "!hidden!")) {
			continue
		}
		c := &loggedColumn{place: i, stored: loggedType(table, i, unsigned[i], collations[i] == binaryCollation)}
		if c.stored == nil {
			return nil, f.missing(t, "a column's type there is not known")
		}
		if collation := max(collations[i], labelCollations[i]); collation != 0 {
			if c.charset, err = f.charsets.of(ctx, collation); err != nil {
				return nil, err
			}
		}
		for _, label := range slices.Concat(enumLabels[i], setLabels[i]) {
			converted, err := c.charset.toUTF8(ctx, []byte(label))
			if err != nil {
				return nil, err
			}
			c.stored.labels = append(c.stored.labels, string(converted))
		}
		c.cellReader = cellReader{name: name, kind: t.declared(name, c.stored), zeroDates: f.zeroDates}
		r.columns, fields = append(r.columns, c), append(fields, c.kind.field(name, true, f.zeroDates))
	}
	var key []string
	for _, place := range table.PrimaryKey {
		key = append(key, names[min(int(place), len(names)-1)])
	}
	if r.schema, err = sqltable.KeyedSchema(fields, pick(key == nil, t.schema.Key, key), t.schema.Key); err != nil {
		return nil, err
	}
	needs := t.needs
	if r.schema.Equal(t.schema) {
		r.schema = t.schema
	} else if needs, err = sqltable.NeedsOf(f.ReadRequest, &t.Object, r.schema); err != nil {
		return nil, err
	}
	for _, name := range needs.Key {
		if r.schema.Index(name) < 0 {
			return nil, notInLog(name)
		}
		r.key = append(r.key, r.columns[r.schema.Index(name)])
	}
	for _, name := range needs.Whole {
		if i := r.schema.Index(name); i >= 0 {
			r.whole = append(r.whole, r.columns[i])
		}
	}
	return r, nil
}

// declared finds a type that is stored as the log says, since the log does not tell a uuid from bytes or MariaDB's json
// from text. It tries the column's type when the stream was last level, and then its present one.
func (t *capturedTable) declared(name string, stored *columnType) *columnType {
	var candidates []*columnType
	present := t.definition.column(name)
	for _, c := range t.at.Columns {
		if c.Name == name && (present == nil || c.Type != present.kind.String()) {
			candidates = append(candidates, c.kind())
		}
	}
	if present != nil {
		candidates = append(candidates, present.kind)
	}
	for _, kind := range candidates {
		switch {
		case kind.family == uuids || kind.family == addresses:
			if stored.base == "binary" && stored.size == pick(kind.base == "inet4", 4, 16) {
				return kind
			}
		case kind.family == documents && stored.family == texts:
			return kind
		case kind.family != stored.family:
		case kind.family == integers || kind.family == bitFields:
			if kind.width() == stored.width() && kind.unsigned == stored.unsigned {
				return kind
			}
		case kind.family != decimals || (kind.size == stored.size && kind.scale == stored.scale):
			return kind
		}
	}
	return stored
}

// loggedType is nil for a type that cannot be read.
func loggedType(table *replication.TableMapEvent, i int, unsigned, binary bool) *columnType {
	meta := int(table.ColumnMeta[i])
	switch kind := table.ColumnType[i]; {
	case table.IsEnumColumn(i):
		return newType("enum", 0, 0, false)
	case table.IsSetColumn(i):
		return newType("set", 0, 0, false)
	case kind == my.MYSQL_TYPE_STRING && binary:
		return newType("binary", meta&0xff, 0, false)
	case kind == my.MYSQL_TYPE_STRING || kind == my.MYSQL_TYPE_VARCHAR || kind == my.MYSQL_TYPE_VAR_STRING || kind == my.MYSQL_TYPE_BLOB:
		return newType(pick(binary, "longblob", "longtext"), 0, 0, false)
	case kind == my.MYSQL_TYPE_NEWDECIMAL:
		return newType("decimal", meta>>8, meta&0xff, false)
	case kind == my.MYSQL_TYPE_BIT:
		return newType("bit", meta>>8*8+meta&0xff, 0, false)
	}
	base := map[byte]string{
		my.MYSQL_TYPE_TINY: "tinyint", my.MYSQL_TYPE_SHORT: "smallint", my.MYSQL_TYPE_INT24: "mediumint", my.MYSQL_TYPE_LONG: "int", my.MYSQL_TYPE_LONGLONG: "bigint",
		my.MYSQL_TYPE_YEAR: "year", my.MYSQL_TYPE_FLOAT: "float", my.MYSQL_TYPE_DOUBLE: "double", my.MYSQL_TYPE_DATE: "date", my.MYSQL_TYPE_DATETIME2: "datetime",
		my.MYSQL_TYPE_TIMESTAMP2: "timestamp", my.MYSQL_TYPE_TIME2: "time", my.MYSQL_TYPE_JSON: "json", my.MYSQL_TYPE_GEOMETRY: "geometry", my.MYSQL_TYPE_VECTOR: "longblob",
	}[table.ColumnType[i]]
	if base == "" {
		return nil
	}
	t := newType(base, 0, 0, unsigned && strings.HasSuffix(base, "int"))
	if t.calendar() || t.family == durations {
		t.size = meta
	}
	return t
}

package mysql

import (
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// The lengths of a key's text: at first, and at most. An index of InnoDB has 3072 bytes, and a character may take four.
const keyLength, longestKey = 255, 700

const widestDecimal = "decimal(65,30)"

// typeFor is the type of a new column. Keyed counts the key's columns if it is one of them.
func typeFor(field record.Field, keyed int) *columnType {
	t := nativeType(field)
	if t == nil {
		t = typeNamed([...]string{
			record.String: "longtext", record.Bool: "tinyint(1)", record.Int: "bigint", record.Float: "double", record.Decimal: widestDecimal, record.Bytes: "longblob",
			record.Date: "date", record.Time: "time(6)", record.Timestamp: "datetime(6)", record.TimestampTZ: "datetime(6)", record.UUID: "char(36)", record.JSON: "json",
		}[field.Type])
		if field.Type == record.Decimal && field.Precision > 0 && field.Precision <= mostDigits && field.Scale >= 0 && field.Scale <= min(mostScale, field.Precision) {
			t.size, t.scale = field.Precision, field.Scale
		}
	}
	if keyed > 0 && t.long() {
		t = newType(pick(t.family == binaries, "varbinary", "varchar"), min(keyLength, longestKey/keyed), 0, false)
	}
	t.mark(markPrefix + field.Type.String())
	return t
}

// long reports whether its values are stored apart from the row, so that no index has all of one.
func (t *columnType) long() bool {
	return t.family == documents || strings.HasSuffix(t.base, "text") || strings.HasSuffix(t.base, "blob")
}

// nativeType is the source's own, if that was MySQL and both servers can have it in utf8mb4. It is spelt anew, since
// a field may have come from anywhere.
func nativeType(field record.Field) *columnType {
	t := typeNamed(field.Native.Name)
	switch {
	case field.Native.System != system || t.holds != field.Type || t.family == uuids || t.family == addresses || t.scale > mostScale:
	case t.family == binaries && !strings.HasSuffix(t.base, "binary") && !slices.Contains([]string{"tinyblob", "blob", "mediumblob", "longblob"}, t.base):
	case t.family == texts && field.Native.Detail != "utf8mb4" && t.size > keyLength: // a row's 65,535 bytes might not hold them all
	case (t.family == enums || t.family == sets) && (t.labels == nil || slices.ContainsFunc(t.labels, func(label string) bool { return strings.Contains(label, unprintable) })):
	default:
		return t
	}
	return nil
}

// Wider keeps to types that the server converts a column to without changing how a value reads. A fresh column has
// no rows but the run's own, which are written again.
func (t *columnType) Wider(fresh bool) (wider []sqltable.Type) {
	if t.fixed {
		return nil
	}
	names, toText := t.widerInKind()
	if (toText || fresh) && t.family != singles && t.family != binaries && t.family != bitFields && !t.counting {
		names = append(names, t.lengths("varchar", "longtext")...)
	}
	for _, name := range names {
		next := typeNamed(name)
		if next.usage = t.usage; t.holds == record.JSON {
			next.mark(markPrefix + record.JSON.String())
		} else if t.family == datetimes && next.family == datetimes {
			next.holds, next.marked = t.holds, t.marked
		}
		if next.checksJSON = false; t.family != texts {
			next.charset = "utf8mb4"
		}
		if next.String() != t.String() {
			wider = append(wider, next)
		}
	}
	return wider
}

func (t *columnType) widerInKind() (names []string, toText bool) {
	switch {
	case t.marked && t.family != datetimes && t.holds != record.JSON:
	case t.family == integers:
		for _, base := range []string{"smallint", "int", "bigint"} {
			if typeNamed(base).width() > t.width() {
				names = append(names, base+pick(t.unsigned, " unsigned", ""), base)
			}
		}
		return append(names, pick(t.counting, nil, []string{widestDecimal})...), true
	case t.family == decimals:
		return pick(t.size-t.scale <= mostDigits-mostScale && t.scale <= mostScale, []string{widestDecimal}, nil), t.scale < mostScale // text would have its thirty digits
	case t.family == dates:
		return []string{"datetime(6)"}, false
	case t.calendar() || t.family == durations:
		return []string{t.base + "(6)"}, false
	case t.family == binaries && (t.long() || strings.HasSuffix(t.base, "binary")):
		return t.lengths("varbinary", "longblob"), false
	default:
		return nil, slices.Contains([]family{texts, doubles, enums, sets, documents}, t.family)
	}
	return nil, false
}

// lengths lists the types that an index on the column allows, of those that are no shorter.
func (t *columnType) lengths(varying, long string) (names []string) {
	if !t.indexed || t.long() {
		return []string{long}
	}
	for _, length := range []int{keyLength, longestKey} {
		if length >= t.size {
			names = append(names, fmt.Sprintf("%s(%d)", varying, length))
		}
	}
	return names
}

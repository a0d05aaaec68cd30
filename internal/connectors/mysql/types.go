package mysql

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	my "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// family is the types whose values are read and written alike.
type family uint8

const (
	texts family = iota
	binaries
	integers
	bitFields
	years
	decimals
	singles
	doubles
	dates
	datetimes
	timestamps
	durations
	enums
	sets
	documents
	uuids
	addresses
)

// The bounds of a decimal.
const mostDigits, mostScale = 65, 30

// markPrefix starts a column's comment that says what it holds, where MySQL has no type for that.
const markPrefix = "penstock:"

// columnType is a type as DDL spells it.
type columnType struct {
	base     string
	family   family
	unsigned bool
	// size and scale are the numbers after its name, if it has any.
	size, scale int
	labels      []string
	// holds is the type of its values. If marked, the column's comment says so.
	holds  record.Type
	marked bool
	usage
}

// usage is what a sink must know of the column that has the type.
type usage struct {
	charset string
	// indexed and counting (AUTO_INCREMENT) each narrow what it may become, and fixed keeps it as it is.
	indexed, counting, fixed bool
	// fillsNull says that the server would store a value of its own in place of NULL.
	fillsNull bool
	// checksJSON marks MariaDB's json, which is text with a check.
	checksJSON bool
}

func familyOf(base string) (family, record.Type) {
	switch base {
	case "char", "varchar", "tinytext", "text", "mediumtext", "longtext":
		return texts, record.String
	case "tinyint", "smallint", "mediumint", "int", "bigint":
		return integers, record.Int
	case "bit":
		return bitFields, record.Int
	case "year":
		return years, record.Int
	case "decimal":
		return decimals, record.Decimal
	case "float":
		return singles, record.Float
	case "double":
		return doubles, record.Float
	case "date":
		return dates, record.Date
	case "datetime":
		return datetimes, record.Timestamp
	case "timestamp":
		return timestamps, record.TimestampTZ
	case "time":
		return durations, record.String // it runs from -838:59:59 to 838:59:59
	case "enum":
		return enums, record.String
	case "set":
		return sets, record.String
	case "json":
		return documents, record.JSON
	case "uuid":
		return uuids, record.UUID
	case "inet4", "inet6":
		return addresses, record.String
	}
	return binaries, record.Bytes // geometries and vectors too
}

func newType(base string, size, scale int, unsigned bool) *columnType {
	t := &columnType{base: base, size: size, scale: scale, unsigned: unsigned}
	switch t.family, t.holds = familyOf(base); {
	case (base == "bigint" && unsigned) || (base == "bit" && size == 64):
		t.holds = record.Decimal
	case base == "bit" && size <= 1:
		t.holds = record.Bool
	case t.family == years || (t.family == integers && (base != "tinyint" || size != 1)):
		t.size = 0 // only a width for display
	}
	return t
}

// typeNamed reads what String spells.
func typeNamed(text string) *columnType {
	tokens := phraseOf(text)
	if len(tokens) == 0 || tokens[0].Kind != sqltable.Word {
		return newType("longtext", 0, 0, false)
	}
	t, rest := readType(tokens)
	if len(rest) == 2 && rest[0].Is("comment") {
		t.mark(rest[1].Bare())
	}
	return t
}

// readType reads the type that tokens start with.
func readType(tokens phrase) (_ *columnType, rest phrase) {
	var numbers [2]int
	var labels []string
	rest = tokens[1:]
	if len(rest) > 0 && rest[0].Is("(") {
		var items []phrase
		items, rest = rest.list()
		for i, item := range items {
			switch {
			case len(item) == 1 && item[0].Kind == sqltable.Text:
				labels = append(labels, item[0].Bare())
			case len(item) == 1 && i < len(numbers):
				numbers[i], _ = strconv.Atoi(item[0].Text) // 0 for no number
			default:
				labels = append(labels, unprintable)
			}
		}
	}
	unsigned := false
	for ; len(rest) > 0 && rest[0].Is("unsigned", "zerofill"); rest = rest[1:] {
		unsigned = true
	}
	t := newType(strings.ToLower(tokens[0].Text), numbers[0], numbers[1], unsigned)
	t.labels = labels
	return t, rest
}

// unprintable is how the server shows a character of a label that its catalog cannot hold.
const unprintable = "?"

// mark takes a column's comment.
func (t *columnType) mark(comment string) {
	name, marked := strings.CutPrefix(comment, markPrefix)
	holds, _ := record.TypeNamed(name)
	if marked && ((holds == record.Bool && t.family == integers) || (holds == record.TimestampTZ && t.family == datetimes) ||
		((holds == record.UUID || holds == record.JSON) && t.family == texts)) {
		t.holds, t.marked = holds, true
	}
}

// bare is String without the mark.
func (t *columnType) bare() string {
	spelt := t.base
	switch {
	case t.family == enums || t.family == sets:
		spelt += "(" + sqltable.List(t.labels, ",", literal) + ")"
	case t.family == decimals || (t.size > 0 && (t.family == singles || t.family == doubles)):
		spelt += fmt.Sprintf("(%d,%d)", t.size, t.scale)
	case t.size > 0 || slices.Contains([]string{"char", "varchar", "binary", "varbinary"}, t.base):
		spelt += fmt.Sprintf("(%d)", t.size)
	}
	return spelt + pick(t.unsigned, " unsigned", "")
}

func (t *columnType) comment() string {
	return pick(t.marked, " COMMENT "+literal(markPrefix+t.holds.String()), "")
}

func (t *columnType) String() string {
	if t.checksJSON {
		return "json"
	}
	return t.bare() + t.comment()
}

func (t *columnType) Keeps() record.Type { return t.holds }

func (t *columnType) calendar() bool { return t.family >= dates && t.family <= timestamps }

// width is how many bits an integer or a bit field has.
func (t *columnType) width() int {
	if t.family == bitFields {
		return max(t.size, 1)
	}
	return map[string]int{"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}[t.base]
}

// field describes a column of the type. Native says that the type is the table's own, not one that a result only resembles.
func (t *columnType) field(name string, native bool, zeroDates zeroPolicy) record.Field {
	field := record.Field{Name: name, Type: t.holds}
	if t.calendar() && zeroDates == asText {
		return record.Field{Name: name}
	}
	if t.family == decimals {
		field.Precision, field.Scale = t.size, t.scale
	} else if t.holds == record.Decimal {
		field.Precision = len("18446744073709551615")
	}
	if native {
		field.Native = record.Native{System: system, Name: t.String(), Detail: t.charset}
	}
	return field
}

const binaryCollation = 63

// typeOfResult is the type of a query's or a view's column.
func typeOfResult(f *my.Field) *columnType {
	unsigned := f.Flag&my.UNSIGNED_FLAG != 0
	plain := func(base string) *columnType { return newType(base, 0, 0, false) }
	switch f.Type {
	case my.MYSQL_TYPE_TINY, my.MYSQL_TYPE_SHORT, my.MYSQL_TYPE_INT24, my.MYSQL_TYPE_LONG, my.MYSQL_TYPE_YEAR:
		return plain("bigint")
	case my.MYSQL_TYPE_LONGLONG:
		return newType("bigint", 0, 0, unsigned)
	case my.MYSQL_TYPE_BIT:
		return newType("bit", int(min(f.ColumnLength, 64)), 0, false)
	case my.MYSQL_TYPE_DECIMAL, my.MYSQL_TYPE_NEWDECIMAL:
		// The length has room for the sign and the point. That of an expression is only an estimate.
		if digits := int(f.ColumnLength) - pick(unsigned, 0, 1) - min(int(f.Decimal), 1); len(f.OrgTable) > 0 && digits <= mostDigits && digits >= int(f.Decimal) {
			return newType("decimal", digits, int(f.Decimal), false)
		}
		return plain("decimal")
	case my.MYSQL_TYPE_FLOAT:
		return plain("float")
	case my.MYSQL_TYPE_DOUBLE:
		return plain("double")
	case my.MYSQL_TYPE_DATE, my.MYSQL_TYPE_NEWDATE:
		return plain("date")
	case my.MYSQL_TYPE_DATETIME:
		return plain("datetime")
	case my.MYSQL_TYPE_TIMESTAMP:
		return plain("timestamp")
	case my.MYSQL_TYPE_TIME:
		return plain("time")
	case my.MYSQL_TYPE_JSON:
		return plain("json")
	}
	if f.Flag&(my.ENUM_FLAG|my.SET_FLAG) != 0 {
		return plain("enum")
	}
	return plain(pick(f.Charset == binaryCollation && f.Type != my.MYSQL_TYPE_NULL, "longblob", "longtext"))
}

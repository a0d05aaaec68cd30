package postgres

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// The OIDs that pgtype does not name, and the first that the server gives to a user's object.
const (
	moneyOID     = 790
	firstUserOID = 16384
)

// noModifier is the modifier of a type without a length or precision.
const noModifier = -1

type typeID struct {
	oid      uint32
	modifier int
}

// columnType is a PostgreSQL type, and how its values travel.
type columnType struct {
	// name is the type as DDL spells it. A domain is described by the type under it in all but name.
	name string
	// plain is the name without any domain, length or precision.
	plain string
	typeID
	domain, enum, pseudo bool
	moneyScale           int
	// element is set for an array.
	element   *columnType
	delimiter byte
	// needs is what a database must have before it can have this type, in order.
	needs []definition
}

// definition is how to recreate a type that is not built in.
type definition struct {
	Name   string `json:"name"`
	Schema string `json:"schema"`
	// Statement is empty for a type that only Extension, or C code, can make.
	Statement string `json:"statement,omitempty"`
	Extension string `json:"extension,omitempty"`
}

// builtIn returns a type without a modifier.
func builtIn(name string, oid uint32) *columnType {
	return &columnType{name: name, plain: name, typeID: typeID{oid, noModifier}}
}

func (t *columnType) String() string { return t.name }

// holds says in which type the values travel, and whether in PostgreSQL's binary
// form. The others travel in its text form, which every type has and reads back.
func (t *columnType) holds() (held record.Type, binary bool) {
	switch t.oid {
	case pgtype.BoolOID:
		return record.Bool, true
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID:
		return record.Int, true
	case pgtype.Float4OID, pgtype.Float8OID:
		return record.Float, true
	case pgtype.NumericOID, moneyOID:
		return record.Decimal, true
	case pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID, pgtype.NameOID:
		return record.String, true
	case pgtype.ByteaOID:
		return record.Bytes, true
	case pgtype.DateOID:
		return record.Date, true
	case pgtype.TimeOID:
		return record.Time, true
	case pgtype.TimestampOID:
		return record.Timestamp, true
	case pgtype.TimestamptzOID:
		return record.TimestampTZ, true
	case pgtype.UUIDOID:
		return record.UUID, true
	case pgtype.JSONOID, pgtype.JSONBOID:
		return record.JSON, true
	}
	if t.element != nil {
		return record.JSON, false
	}
	return record.String, t.enum
}

// modifierBase is added to the modifier of numeric, varchar and char.
const modifierBase = 4

// digits unpacks numeric's modifier. The scale is a signed number of 11 bits.
func (t *columnType) digits() (precision, scale int) {
	packed := t.modifier - modifierBase
	return packed >> 16, (packed&0x7ff ^ 0x400) - 0x400
}

// field describes a column of this type to the rest of the pipeline.
func (t *columnType) field(name string) record.Field {
	field := record.Field{Name: name}
	field.Type, _ = t.holds()
	if t.oid == pgtype.NumericOID && t.modifier != noModifier {
		precision, scale := t.digits()
		field.Scale = max(scale, 0)
		field.Precision = max(precision-scale, 0) + field.Scale
	}
	if !t.pseudo {
		field.Native = t.native()
	}
	return field
}

// native tells apart two types that have one name but different definitions.
func (t *columnType) native() record.Native {
	native := record.Native{System: system, Name: t.name}
	if len(t.needs) > 0 {
		detail, _ := json.Marshal(t.needs) // strings always marshal
		native.Detail = string(detail)
	}
	return native
}

// typeFor spells the type of a new column. A numeric without a scale keeps each value's own.
func typeFor(field record.Field) string {
	if field.Native.System == system {
		return field.Native.Name
	}
	return [...]string{
		record.String: "text", record.Bool: "boolean", record.Int: "bigint", record.Float: "double precision",
		record.Decimal: "numeric", record.Bytes: "bytea", record.Date: "date", record.Time: "time",
		record.Timestamp: "timestamp", record.TimestampTZ: "timestamptz", record.UUID: "uuid", record.JSON: "jsonb",
	}[field.Type]
}

// typeQuery leaves out a domain's constraints that are NOT VALID, which stored values may break.
const typeQuery = `
SELECT format_type(t.oid, w.modifier), format_type(t.oid, -1), t.typtype, t.typbasetype, t.typtypmod, e.oid, e.typdelim, n.nspname,
	(SELECT x.extname FROM pg_depend d JOIN pg_extension x ON x.oid = d.refobjid
		WHERE d.classid = 'pg_type'::regclass AND d.objid = t.oid AND d.deptype = 'e'),
	CASE t.typtype
	WHEN 'e' THEN format('CREATE TYPE %s AS ENUM (%s)', t.oid::regtype,
		(SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid))
	WHEN 'd' THEN format('CREATE DOMAIN %s AS %s%s%s%s', t.oid::regtype, format_type(t.typbasetype, t.typtypmod),
		' DEFAULT ' || pg_get_expr(t.typdefaultbin, 0), CASE WHEN t.typnotnull THEN ' NOT NULL' END,
		(SELECT string_agg(format(' CONSTRAINT %I %s', conname, pg_get_constraintdef(oid)), '' ORDER BY conname)
			FROM pg_constraint WHERE contypid = t.oid AND contype = 'c' AND convalidated))
	WHEN 'c' THEN format('CREATE TYPE %s AS (%s)', t.oid::regtype,
		(SELECT string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ', ' ORDER BY attnum)
			FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped))
	WHEN 'r' THEN (SELECT format('CREATE TYPE %s AS RANGE (subtype = %s%s)', t.oid::regtype, rngsubtype::regtype,
		(SELECT format(', collation = %s.%I', collnamespace::regnamespace, collname) FROM pg_collation WHERE oid = rngcollation))
		FROM pg_range WHERE rngtypid = t.oid)
	END, t.oid, w.modifier
FROM unnest(string_to_array($1, ' ')::oid[], string_to_array($2, ' ')::int[]) w (id, modifier) JOIN pg_type t ON t.oid = w.id
	JOIN pg_namespace n ON n.oid = t.typnamespace LEFT JOIN pg_type e ON e.oid = t.typelem AND e.typarray = t.oid`

const partsQuery = `
SELECT refobjid FROM pg_depend WHERE classid = 'pg_type'::regclass AND objid = $1 AND refclassid = 'pg_type'::regclass
UNION SELECT atttypid FROM pg_attribute JOIN pg_type t ON attrelid = t.typrelid WHERE t.oid = $1 AND attnum > 0 AND NOT attisdropped
ORDER BY 1`

// typeOf looks a type up. It must run inCatalog.
func (c *conn) typeOf(ctx context.Context, id typeID) (*columnType, error) {
	if err := c.learnTypes(ctx, id); err != nil {
		return nil, err
	}
	if c.types[id] == nil {
		return nil, fault.New(fault.DataUnsupported, "the type with OID %d is not in the catalog", id.oid).Suggest("Run again: it was made or dropped just now.")
	}
	return c.types[id], nil
}

// learnTypes looks up all that are not known yet in one query.
func (c *conn) learnTypes(ctx context.Context, ids ...typeID) error {
	var oids, modifiers []string
	for i, id := range ids {
		if c.types[id] == nil && !slices.Contains(ids[:i], id) {
			oids, modifiers = append(oids, oidText(id.oid)), append(modifiers, strconv.Itoa(id.modifier))
		}
	}
	if oids == nil {
		return nil
	}
	rows, err := c.query(ctx, typeQuery, strings.Join(oids, " "), strings.Join(modifiers, " "))
	if err != nil {
		return err
	}
	for _, r := range rows {
		if id := (typeID{r.oid(10), r.int(11)}); c.types[id] == nil {
			t, err := c.typeFrom(ctx, id, r)
			if err != nil {
				return err
			}
			c.types[id] = t
		}
	}
	return nil
}

// typeFrom takes a row of typeQuery.
func (c *conn) typeFrom(ctx context.Context, id typeID, r row) (_ *columnType, err error) {
	t := &columnType{plain: r[1], typeID: id, enum: r[2] == "e", pseudo: r[2] == "p", moneyScale: c.moneyScale}
	if r[2] == "d" {
		base, err := c.typeOf(ctx, typeID{r.oid(3), r.int(4)})
		if err != nil {
			return nil, err
		}
		*t = *base
		t.domain, t.needs = true, nil
	} else if r[5] != "" {
		if t.element, err = c.typeOf(ctx, typeID{r.oid(5), id.modifier}); err != nil {
			return nil, err
		}
		t.delimiter = r[6][0]
	}
	t.name = r[0]
	if id.oid >= firstUserOID {
		if t.needs, err = c.needsOf(ctx, oidText(id.oid)); err != nil {
			return nil, err
		}
		if r[5] == "" {
			t.needs = append(t.needs, definition{Name: r[1], Schema: r[7], Extension: r[8], Statement: r[9]})
		}
	}
	return t, nil
}

// needsOf lists the definitions of the types that a type is built from.
func (c *conn) needsOf(ctx context.Context, oid string) ([]definition, error) {
	parts, err := c.query(ctx, partsQuery, oid)
	if err != nil {
		return nil, err
	}
	var needs []definition
	for _, r := range parts {
		part, err := c.typeOf(ctx, typeID{r.oid(0), noModifier})
		if err != nil {
			return nil, err
		}
		for _, need := range part.needs {
			if !slices.Contains(needs, need) {
				needs = append(needs, need)
			}
		}
	}
	return needs, nil
}

func oidText(oid uint32) string { return strconv.FormatUint(uint64(oid), 10) }

package postgres

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// draft is what a rehearsal knows of a table, beside the target that shows it as the run would leave it.
type draft struct {
	// stored is the table's columns as they are. It and may are nil if the run would create the table.
	stored  []tableColumn
	may     *tableRights
	rules   rules
	samples []*sample
	// tangled says that changes have come whose outcome only the run can tell. The samples end before them.
	tangled bool
}

// imagine makes a change in the picture of a table.
func (r *rehearsal) imagine(ctx context.Context, t *target, change sqltable.Change) (err error) {
	var kind *columnType
	switch change.Kind {
	case sqltable.Rename:
		t.columns[change.Place].Name = change.NewName
		if i := slices.Index(t.key, r.drafts[t].stored[change.Place].Name); i >= 0 {
			t.key[i] = change.NewName
		}
		return nil
	case sqltable.Widen:
		kind, err = r.typeNamed(ctx, change.To.String())
	case sqltable.Settle:
		kind, err = r.typeOfNew(ctx, change.Fields[0])
	default:
		return r.imagineColumns(ctx, t, change)
	}
	t.columns[change.Place].kind, t.columns[change.Place].Type = kind, kind
	return err
}

func (r *rehearsal) imagineColumns(ctx context.Context, t *target, change sqltable.Change) error {
	for _, field := range change.Fields {
		kind, err := r.typeOfNew(ctx, field)
		if err != nil {
			return err
		}
		t.columns = append(t.columns, tableColumn{Column: sqltable.Column{Name: field.Name, Type: kind}, kind: kind})
	}
	if change.Kind == sqltable.Create {
		t.key, r.drafts[t] = change.Key, &draft{}
	}
	if change.Kind == sqltable.Create && len(t.key) > 0 {
		r.drafts[t].rules.unique = []uniqueRule{{name: "the primary key", keys: sqltable.List(t.key, ", ", sqltable.Quote), size: len(t.key), where: "true"}}
	}
	return nil
}

// typeOfNew describes the type of a new column. A type that the run would create first takes the values that it came with.
func (r *rehearsal) typeOfNew(ctx context.Context, field record.Field) (*columnType, error) {
	missing, err := r.missingTypes(ctx, field)
	if err != nil {
		return nil, err
	}
	if missing == nil {
		return r.typeNamed(ctx, typeFor(field))
	}
	for _, need := range missing {
		if err := r.needSchema(ctx, need.Schema, true); err != nil {
			return nil, err
		}
	}
	standIn := builtIn("json", pgtype.JSONOID)
	if field.Type != record.JSON {
		if standIn, err = r.typeNamed(ctx, typeFor(record.Field{Type: field.Type})); err != nil {
			return nil, err
		}
	}
	renamed := *standIn
	renamed.name = field.Native.Name
	return &renamed, nil
}

// typeNamed has the server parse a type. Only a result's description shows the modifier, and only regtype a domain.
func (r *rehearsal) typeNamed(ctx context.Context, name string) (kind *columnType, err error) {
	described, err := r.pg.Prepare(ctx, "", "SELECT NULL::"+name, nil)
	if err != nil {
		return nil, err
	}
	found, err := r.row(ctx, "SELECT $1::regtype::oid", name)
	if err != nil {
		return nil, err
	}
	id := typeID{found.oid(0), noModifier}
	if field := described.Fields[0]; field.DataTypeOID == id.oid {
		id.modifier = int(field.TypeModifier)
	}
	err = r.inCatalog(ctx, func() error {
		kind, err = r.typeOf(ctx, id)
		return err
	})
	return kind, err
}

package postgres

import (
	"context"
	"encoding/json"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

func (s *session) Apply(ctx context.Context, table *sqltable.Table, change sqltable.Change) error {
	t, doing := s.targetOf(table), change.Describe(s, table)
	if err := checkName("column", change.NewName); err != nil && change.Kind == sqltable.Rename {
		return err.At("renames")
	}
	return s.do(ctx, doing, func() error {
		if err := s.merge(ctx, t); err != nil {
			return err
		}
		for _, field := range change.Fields {
			if err := checkName("column", field.Name); err != nil {
				return err.InField(field.Name)
			}
			if err := s.provideType(ctx, field); err != nil {
				return err
			}
		}
		if change.Kind == sqltable.Create {
			if err := s.provideSchema(ctx, t.schema); err != nil {
				return err
			}
		}
		err := s.exec(ctx, s.statements(table, change)...)
		if refusal := serverError(err, stateUnsupported, classData); refusal != nil {
			return fault.New(fault.SinkDrift, "could not %s: %s", doing, words(refusal)).
				Suggest("Make that change yourself, or mend the values with a transform.")
		}
		return err
	})
}

// statements spells a change.
func (s *session) statements(table *sqltable.Table, change sqltable.Change) []string {
	retype := func(to, using string) []string {
		return []string{"ALTER TABLE " + table.SQL + " ALTER COLUMN " + table.Quoted(change.Place) + " TYPE " + to + " USING " + using}
	}
	switch change.Kind {
	case sqltable.Widen:
		column, to := s.targetOf(table).columns[change.Place], change.To.(*columnType)
		// A change of type resets the collation unless it is given again.
		return retype(to.name+column.collation, column.kind.widening(table.Quoted(change.Place), to))
	case sqltable.Settle:
		return retype(typeFor(change.Fields[0]), "NULL")
	default:
		return change.Statements(s, table)
	}
}

// provideSchema looks first, because CREATE SCHEMA IF NOT EXISTS needs the privilege even when it does nothing.
func (s *session) provideSchema(ctx context.Context, schema string) error {
	found, err := s.query(ctx, `SELECT FROM pg_catalog.pg_namespace WHERE nspname = $1`, schema)
	if err != nil || len(found) > 0 {
		return err
	}
	return s.exec(ctx, "CREATE SCHEMA "+sqltable.Quote(schema))
}

// provideType creates the enums, domains and other types of the source that a new column needs.
func (s *session) provideType(ctx context.Context, field record.Field) error {
	if field.Native.System != system || field.Native.Detail == "" {
		return nil
	}
	var needs []definition
	if err := json.Unmarshal([]byte(field.Native.Detail), &needs); err != nil {
		return fault.New(fault.Internal, "the definition of the type %s is damaged: %v", field.Native.Name, err)
	}
	for _, need := range needs {
		found, err := s.row(ctx, `SELECT pg_catalog.to_regtype($1) IS NOT NULL`, need.Name)
		if err != nil {
			return err
		}
		if found.bool(0) {
			continue
		}
		if need.Statement == "" || need.Extension != "" {
			missing := fault.New(fault.DataUnsupported, "the column %q needs the type %s, which the destination lacks", field.Name, need.Name).InField(field.Name)
			if need.Extension == "" {
				return missing.Suggest("Create the type there, or cast the column to string.")
			}
			return missing.Suggest("Run CREATE EXTENSION %s SCHEMA %s there, or cast the column to string.", sqltable.Quote(need.Extension), sqltable.Quote(need.Schema))
		}
		if err := s.provideSchema(ctx, need.Schema); err != nil {
			return err
		}
		if err := s.exec(ctx, need.Statement); err != nil {
			return err
		}
	}
	return nil
}

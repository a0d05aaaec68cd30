package postgres

import (
	"context"
	"encoding/json"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

func (s *session) Apply(ctx context.Context, table *sqltable.Table, change sqltable.Change) (ddl []string, err error) {
	doing := change.Describe(s, table)
	err = s.do(ctx, doing, func() error {
		if ddl, err = s.ddl(ctx, table, change); err != nil {
			return err
		}
		err := s.exec(ctx, ddl...)
		if refusal := serverError(err, stateUnsupported, classData); refusal != nil {
			return cannotChange(doing, words(refusal))
		}
		return err
	})
	return ddl, err
}

func cannotChange(doing, reason string) error {
	return fault.New(fault.SinkDrift, "could not %s: %s", doing, reason).Suggest("Make that change yourself, or mend the values with a transform.")
}

// ddl returns all that must be run for a change, and only reads.
func (s *session) ddl(ctx context.Context, table *sqltable.Table, change sqltable.Change) ([]string, error) {
	t := s.targetOf(table)
	if err := checkName("column", change.NewName); err != nil && change.Kind == sqltable.Rename {
		return nil, err.At("renames")
	}
	var ddl []string
	var err error
	for _, field := range change.Fields {
		if err := checkName("column", field.Name); err != nil {
			return nil, err.InField(field.Name)
		}
		if ddl, err = s.provideType(ctx, ddl, field); err != nil {
			return nil, err
		}
	}
	switch change.Kind {
	case sqltable.Create:
		ddl, err = s.provideSchema(ctx, ddl, t.schema)
	case sqltable.Widen:
		var obstacle string
		if obstacle, err = s.obstacleTo(ctx, t, t.columns[change.Place], change.To.(*columnType)); obstacle != "" {
			return nil, cannotChange(change.Describe(s, table), obstacle)
		}
	default:
	}
	return append(ddl, s.statements(table, change)...), err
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

// provide adds a statement, unless an earlier change has.
func (s *session) provide(ddl []string, statement string) []string {
	if s.provided[statement] {
		return ddl
	}
	s.provided[statement] = true
	return append(ddl, statement)
}

// provideSchema looks first, because CREATE SCHEMA IF NOT EXISTS needs the privilege even when it does nothing.
func (s *session) provideSchema(ctx context.Context, ddl []string, schema string) ([]string, error) {
	found, err := s.query(ctx, `SELECT FROM pg_catalog.pg_namespace WHERE nspname = $1`, schema)
	if err != nil || len(found) > 0 {
		return ddl, err
	}
	return s.provide(ddl, "CREATE SCHEMA "+sqltable.Quote(schema)), nil
}

// missingTypes lists the enums, domains and other types of the source that a new column needs and the database lacks.
func (s *session) missingTypes(ctx context.Context, field record.Field) ([]definition, error) {
	if field.Native.System != system || field.Native.Detail == "" {
		return nil, nil
	}
	var needs, missing []definition
	if err := json.Unmarshal([]byte(field.Native.Detail), &needs); err != nil {
		return nil, fault.New(fault.Internal, "the definition of the type %s is damaged: %v", field.Native.Name, err)
	}
	for _, need := range needs {
		found, err := s.row(ctx, `SELECT pg_catalog.to_regtype($1) IS NOT NULL`, need.Name)
		if err != nil {
			return nil, err
		}
		if !found.bool(0) {
			missing = append(missing, need)
		}
	}
	return missing, nil
}

func (s *session) provideType(ctx context.Context, ddl []string, field record.Field) ([]string, error) {
	needs, err := s.missingTypes(ctx, field)
	if err != nil {
		return nil, err
	}
	for _, need := range needs {
		if need.Statement == "" || need.Extension != "" {
			missing := fault.New(fault.DataUnsupported, "the column %q needs the type %s, which the destination lacks", field.Name, need.Name).InField(field.Name)
			if need.Extension == "" {
				return nil, missing.Suggest("Create the type there, or cast the column to string.")
			}
			return nil, missing.Suggest("Run CREATE EXTENSION %s SCHEMA %s there, or cast the column to string.", sqltable.Quote(need.Extension), sqltable.Quote(need.Schema))
		}
		if ddl, err = s.provideSchema(ctx, ddl, need.Schema); err != nil {
			return nil, err
		}
		ddl = s.provide(ddl, need.Statement)
	}
	return ddl, nil
}

type dialect struct{}

func (dialect) Fold(name string) string { return name }

func (dialect) TypeFor(_ *sqltable.Table, field record.Field) string { return typeFor(field) }

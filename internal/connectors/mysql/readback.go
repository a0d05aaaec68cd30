package mysql

import (
	"context"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// storedTable reads a sink's table back.
type storedTable struct {
	dialect
	address *address
	table   relation
}

func (d database) ReadBack(ctx context.Context, name string) (*sqltable.Table, sqltable.Reader, error) {
	s, err := d.newSession(ctx, sqltable.Run{})
	if err != nil {
		return nil, nil, d.address.writing().explain(ctx, connecting, err)
	}
	defer s.main.close()
	table, err := s.describe(ctx, name)
	if err != nil {
		return nil, nil, s.explain(ctx, "look at the table "+name, err)
	}
	return table, &storedTable{address: d.address, table: s.side.relation(s.targets[table.SQL].name, false)}, nil
}

func (s *storedTable) Read(ctx context.Context, out connector.Output) error {
	c, err := connect(ctx, s.address)
	if err != nil {
		return s.address.writing().explain(ctx, connecting, err)
	}
	defer c.close()
	stream := s.table.stream()
	if stream.definition, err = c.define(ctx, s.table.name, s.table.name.sql()); err == nil {
		err = stream.takeColumns(nullify)
	}
	if err == nil {
		err = (&reader{conn: c, out: out}).read(ctx, stream)
	}
	return c.writing().explain(ctx, "read "+s.table.Name, err)
}

func (*storedTable) Respell(_ context.Context, column sqltable.Column, field record.Field, values *record.Column) (record.Column, error) {
	if kind := column.Type.(*columnType); kind.family == durations || kind.family == addresses {
		respelt, _ := kind.Fit(field, values) // a misfit stays as it is
		return respelt, nil
	}
	return sqltable.QuoteForJSON(column, field, values), nil
}

func (*storedTable) Close() {}

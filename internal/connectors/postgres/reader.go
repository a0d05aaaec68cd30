package postgres

import (
	"context"
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/ordered"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// reader reads streams one after another in one transaction.
type reader struct {
	*conn
	out            connector.Output
	preview        bool
	done, estimate int
	// readers is how many connections to address may read a table.
	readers int
	address *address
}

func (r *reader) read(ctx context.Context, s stream) error {
	d, bind, err := r.prepare(ctx, s)
	if err != nil {
		return s.explain(ctx, err)
	}
	// A failure downstream must also end a wait for the server.
	working, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	failing := func(err error) error {
		if err != nil {
			fail(err)
		}
		return err
	}
	pipe := ordered.New(working, func(batch *record.Batch) error {
		if r.done += batch.Rows; r.estimate > 0 {
			r.out.Progress(min(float64(r.done)/float64(r.estimate), 1))
		}
		batch.Origin.Object = &s.Object
		return failing(r.out.Emit(batch))
	})
	defer pipe.Abort()
	sent := 0
	submit := func(c chunk) error {
		first := int64(sent + 1)
		sent += c.rows
		return failing(pipe.Submit(2*len(c.messages), func() (*record.Batch, error) {
			batch, err := d.decode(c.messages, c.rows, first)
			return batch, failing(err)
		}))
	}
	take := func(c chunk) error {
		if c.rows == 0 {
			return nil
		}
		return submit(c)
	}
	stripes, err := r.stripe(working, s)
	if stripes != nil {
		err = stripes.fetch(working, s.query.SQL, bind.ResultFormatCodes, take)
	} else if err == nil {
		err = r.fetch(working, bind, r.preview, take)
	}
	if err == nil && sent == 0 {
		err = submit(chunk{})
	}
	switch {
	case working.Err() != nil:
		return context.Cause(working)
	case err != nil:
		return s.explain(ctx, err)
	}
	return pipe.Wait()
}

// prepare learns a stream's columns without running it.
func (c *conn) prepare(ctx context.Context, s stream) (*decoder, *pgproto3.Bind, error) {
	// The name keeps the statement while others look at the catalog.
	const statement = "penstock_read"
	parameterTypes, values := parametersOf(s.query)
	bind := &pgproto3.Bind{PreparedStatement: statement, Parameters: values}
	if err := c.pg.Deallocate(ctx, statement); err != nil {
		return nil, nil, err
	}
	description, err := c.pg.Prepare(ctx, statement, s.query.SQL, parameterTypes)
	if err != nil {
		return nil, nil, err
	}
	d := &decoder{stream: s.Name}
	var fields []record.Field
	var key []string
	err = c.inCatalog(ctx, func() (err error) {
		var table layout
		if s.table != "" {
			if table, err = c.layoutOf(ctx, s.table); err != nil {
				return err
			}
		}
		if !table.inherited {
			key = table.key
		}
		for _, described := range description.Fields {
			t, err := c.typeOf(ctx, typeID{described.DataTypeOID, int(described.TypeModifier)})
			if err != nil {
				return err
			}
			// A result shows only the type under a domain.
			if i := slices.IndexFunc(table.columns, func(column tableColumn) bool { return column.Name == described.Name }); i >= 0 && table.columns[i].kind.oid == t.oid {
				t = table.columns[i].kind
			}
			format := int16(pgtype.TextFormatCode)
			if _, binary := t.holds(); binary {
				format = pgtype.BinaryFormatCode
			}
			d.types, fields, bind.ResultFormatCodes = append(d.types, t), append(fields, t.field(described.Name)), append(bind.ResultFormatCodes, format)
		}
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	if d.schema, err = record.NewSchema(fields, key...); err != nil {
		return nil, nil, fault.From(err, fault.ColumnConflict).Suggest("Give each of the query's columns its own name with AS.")
	}
	return d, bind, nil
}

func parametersOf(query sqltable.Query) (types []uint32, values [][]byte) {
	for _, argument := range query.Arguments {
		// Text gets no type, so that the server reads it as it would a quoted literal.
		oid := map[record.Type]uint32{record.Bool: pgtype.BoolOID, record.Int: pgtype.Int8OID, record.Float: pgtype.NumericOID}[argument.Type]
		if _, err := strconv.ParseInt(argument.Text, 10, 32); err == nil && oid == pgtype.Int8OID {
			oid = pgtype.Int4OID // as for a literal; date + bigint does not exist
		}
		if argument.Type == record.Bytes {
			raw, _ := base64.StdEncoding.DecodeString(argument.Text) // it is a cell's own text
			oid, argument.Text = pgtype.ByteaOID, `\x`+hex.EncodeToString(raw)
		}
		types, values = append(types, oid), append(values, append([]byte{}, argument.Text...))
	}
	return types, values
}

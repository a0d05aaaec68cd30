package postgres

import (
	"context"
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

type source struct {
	*sqltable.Selection
	address *address
}

// stream is a statement to read, and what the catalog says of it.
type stream struct {
	record.Object
	query sqltable.Query
	// table is the quoted name of the table or view, if one is read.
	table    string
	lockable bool
	filtered bool
	estimate int
}

func (s *source) Read(ctx context.Context, request connector.ReadRequest, out connector.Output) error {
	c, err := connect(ctx, s.address)
	if err != nil {
		return reading.explain(ctx, "connect to PostgreSQL", err)
	}
	defer c.close()
	streams, err := s.streams(ctx, c, request.Stream)
	if err != nil {
		return reading.explain(ctx, "list the tables", err)
	}
	// To a snapshot taken before its lock, a table that was truncated and refilled meanwhile looks empty.
	// A lone statement takes its snapshot after its locks; several share one, so they are locked first.
	isolation := "READ COMMITTED"
	if len(streams) > 1 {
		isolation = "REPEATABLE READ"
	}
	if err := c.begin(ctx, "READ ONLY, ISOLATION LEVEL "+isolation); err != nil {
		return reading.explain(ctx, "start reading", err)
	}
	r := &reader{conn: c, out: out, preview: request.Preview}
	for _, stream := range streams {
		r.estimate += stream.estimate
		if stream.lockable && len(streams) > 1 {
			if err := c.exec(ctx, "LOCK TABLE "+stream.table+" IN ACCESS SHARE MODE"); err != nil {
				return reading.explain(ctx, "read "+stream.Name, err)
			}
		}
	}
	for _, stream := range streams {
		if stream.filtered {
			out.Warn(fault.New(fault.DataSkipped, "row-level security applies to %s, so only the rows that this user may see are read", stream.Name).
				Suggest("To read every row, connect as the table's owner or as a user with BYPASSRLS."))
		}
		if err := r.read(ctx, stream); err != nil {
			return err
		}
	}
	return nil
}

func (s *source) streams(ctx context.Context, c *conn, only string) ([]stream, error) {
	if s.Query != nil {
		return []stream{s.queryStream()}, sqltable.CheckQueryStream(only)
	}
	relations, catalog, err := s.relations(ctx, c)
	if err != nil {
		return nil, err
	}
	chosen, err := catalog.Resolve(only)
	streams := make([]stream, len(chosen))
	for n, i := range chosen {
		streams[n] = relations[i].stream()
	}
	return streams, err
}

func (s *source) queryStream() stream { return stream{Object: sqltable.QueryObject(), query: *s.Query} }

func (r *relation) stream() stream {
	table := r.name.sql()
	return stream{
		Object: r.Object, query: sqltable.Query{SQL: "SELECT * FROM " + table}, table: table,
		lockable: r.granted && (!r.View || r.kind == kindView), filtered: r.filtered, estimate: max(r.rows, 0),
	}
}

// reader reads streams one after another in one transaction.
type reader struct {
	*conn
	out            connector.Output
	preview        bool
	done, estimate int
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
	err = r.fetch(working, bind, r.preview, func(c chunk) error {
		if c.rows == 0 {
			return nil
		}
		return submit(c)
	})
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

func (s stream) explain(ctx context.Context, err error) error {
	refusal := serverError(err, classSyntax, stateReadOnly, stateUnsupported)
	if s.table != "" || refusal == nil || refusal.Code == statePrivilege {
		return reading.explain(ctx, "read "+s.Name, err)
	}
	return fault.New(fault.SourceQuery, "PostgreSQL refused the query: %s", words(refusal)).At("query").Suggest("%s", refusal.Hint)
}

// prepare learns a stream's columns without running it.
func (r *reader) prepare(ctx context.Context, s stream) (*decoder, *pgproto3.Bind, error) {
	// The name keeps the statement while others look at the catalog.
	const statement = "penstock_read"
	bind := &pgproto3.Bind{PreparedStatement: statement}
	var parameterTypes []uint32
	for _, argument := range s.query.Arguments {
		// Text gets no type, so that the server reads it as it would a quoted literal.
		oid := map[record.Type]uint32{record.Bool: pgtype.BoolOID, record.Int: pgtype.Int8OID, record.Float: pgtype.NumericOID}[argument.Type]
		if _, err := strconv.ParseInt(argument.Text, 10, 32); err == nil && oid == pgtype.Int8OID {
			oid = pgtype.Int4OID // as for a literal; date + bigint does not exist
		}
		parameterTypes, bind.Parameters = append(parameterTypes, oid), append(bind.Parameters, append([]byte{}, argument.Text...))
	}
	if err := r.pg.Deallocate(ctx, statement); err != nil {
		return nil, nil, err
	}
	description, err := r.pg.Prepare(ctx, statement, s.query.SQL, parameterTypes)
	if err != nil {
		return nil, nil, err
	}
	d := &decoder{stream: s.Name}
	var fields []record.Field
	var key []string
	err = r.inCatalog(ctx, func() (err error) {
		var table layout
		if s.table != "" {
			if table, err = r.layoutOf(ctx, s.table); err != nil {
				return err
			}
		}
		if !table.inherited {
			key = table.key
		}
		for _, described := range description.Fields {
			t, err := r.typeOf(ctx, typeID{described.DataTypeOID, int(described.TypeModifier)})
			if err != nil {
				return err
			}
			// A result shows only the type under a domain.
			if i := slices.IndexFunc(table.columns, func(c tableColumn) bool { return c.Name == described.Name }); i >= 0 && table.columns[i].kind.oid == t.oid {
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

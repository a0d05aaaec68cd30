package postgres

import (
	"context"
	"encoding/base64"
	"encoding/hex"
	"math"
	"slices"
	"strconv"
	"strings"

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
	address     *address
	changesOnly bool
	readers     int
	// publication is the user's, if the settings name one. allPublished says that they name no tables beside it.
	publication  string
	allPublished bool
}

// stream is a statement to read, and what the catalog says of it.
type stream struct {
	record.Object
	query sqltable.Query
	// table is the quoted name of the table or view, if one is read.
	table string
	// relation is set if query only selects columns of it.
	relation *relation
	lockable bool
	filtered bool
	estimate int
}

func (s *source) Read(ctx context.Context, request connector.ReadRequest, out connector.Output) error {
	c, err := reading.connect(ctx, s.address)
	if err != nil {
		return err
	}
	defer c.close()
	if s.Incremental(request) {
		return s.ReadIncrementally(ctx, request, out, s.poll(c, request, out))
	}
	if s.ReadMode() == connector.CDC {
		return s.readChanges(ctx, c, request, out)
	}
	return s.Timed(ctx, func(ctx context.Context) error { return s.read(ctx, c, request, out) })
}

func (s *source) read(ctx context.Context, c *conn, request connector.ReadRequest, out connector.Output) error {
	streams, err := s.streams(ctx, c, request.Stream, request.Skip...)
	if err != nil {
		return reading.explain(ctx, "list the tables", err)
	}
	// To a snapshot taken before its lock, a table that was truncated and refilled meanwhile looks empty.
	// A lone statement takes its snapshot after its locks; several share one, so they are locked first.
	isolation, shared := "READ COMMITTED", len(streams) > 1 || (s.readers > 1 && len(streams) == 1 && streams[0].lockable)
	if shared {
		isolation = "REPEATABLE READ"
	}
	if err := s.begin(ctx, c, isolation); err != nil {
		return err
	}
	r := &reader{conn: c, out: out, preview: request.Preview, readers: s.readers, address: s.address}
	for _, stream := range streams {
		r.estimate += stream.estimate
		if stream.lockable && shared {
			if err := c.exec(ctx, "LOCK TABLE "+stream.table+" IN ACCESS SHARE MODE"); err != nil {
				return stream.explain(ctx, err)
			}
		}
	}
	for _, stream := range streams {
		if stream.filtered {
			out.Warn(hiddenRows(stream.Name))
		}
		if err := r.read(ctx, stream); err != nil {
			return err
		}
	}
	return nil
}

// limitQuery has the server stop a query too, in case this process dies first. A shorter limit of the role's stays.
const limitQuery = `
SELECT pg_catalog.set_config(name, $1::bigint::text, true) FROM pg_catalog.pg_settings
WHERE name = 'statement_timeout' AND setting::bigint NOT BETWEEN 1 AND $1`

// begin starts a read-only transaction, in which the source's query, if it has one, is fit to run.
func (s *source) begin(ctx context.Context, c *conn, isolation string) error {
	err := c.begin(ctx, "READ ONLY, ISOLATION LEVEL "+isolation)
	if err == nil && s.Query != nil {
		// The margin lets this side's clock speak first.
		if _, err = c.query(ctx, limitQuery, strconv.FormatInt(min(s.Timeout().Milliseconds()+1000, math.MaxInt32), 10)); err == nil {
			err = s.screenCalls(ctx, c)
		}
	}
	return reading.explain(ctx, "start reading", err)
}

func (s *source) streams(ctx context.Context, c *conn, only string, skip ...string) ([]stream, error) {
	if s.Query != nil {
		if slices.Contains(skip, sqltable.QueryStream) {
			return nil, nil
		}
		return []stream{s.queryStream()}, sqltable.CheckQueryStream(only)
	}
	relations, catalog, err := s.relations(ctx, c)
	if err != nil {
		return nil, err
	}
	chosen, err := catalog.Resolve(only, skip...)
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
		Object: r.Object, query: sqltable.Query{SQL: "SELECT * FROM " + table}, table: table, relation: r,
		lockable: r.granted && (!r.View || r.kind == kindView), filtered: r.filtered, estimate: int(max(r.estimate(), 0)),
	}
}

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

func (s stream) explain(ctx context.Context, err error) error {
	return sqltable.OfStream(s.Name, s.code(ctx, err))
}

func (s stream) code(ctx context.Context, err error) error {
	if late := serverError(err, stateCancelled); late != nil && strings.Contains(late.Message, "timeout") {
		return fault.New(fault.SourceTimeout, "could not read %s: %s", s.Name, late.Message).
			Suggest("The server's own limit is the cause. Read less, or raise it with statement_timeout=1h in the url.")
	}
	refusal := serverError(err, classSyntax, stateReadOnly, stateUnsupported)
	if s.table != "" || refusal == nil || refusal.Code == statePrivilege {
		return reading.explain(ctx, "read "+s.Name, err)
	}
	return fault.New(fault.SourceQuery, "PostgreSQL refused the query: %s", words(refusal)).At("query").Suggest("%s", refusal.Hint)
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

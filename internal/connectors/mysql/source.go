package mysql

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	my "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

type source struct {
	*sqltable.Selection
	address   *address
	zeroDates zeroPolicy
}

// stream is a statement to read. Until it has been described it has only an Object, a table and a query.
type stream struct {
	record.Object
	// table is nil for the source's query, and definition for a view too.
	table      *relation
	definition *definition
	query      sqltable.Query
	schema     *record.Schema
	cells      []*cellReader
}

func (r *relation) stream() *stream {
	return &stream{Object: r.Object, table: r, query: sqltable.Query{SQL: "SELECT * FROM " + r.name.sql()}}
}

func (s *source) queryStream() *stream {
	return &stream{Object: sqltable.QueryObject(), query: *s.Query}
}

func (s *source) connect(ctx context.Context) (*conn, error) {
	c, err := connect(ctx, s.address)
	return c, s.address.reading().explain(ctx, connecting, err)
}

func (s *source) Read(ctx context.Context, request connector.ReadRequest, out connector.Output) error {
	c, err := s.connect(ctx)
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
	streams, err := s.streams(ctx, c, request)
	if err != nil {
		return err
	}
	if err := s.begin(ctx, c); err != nil {
		return err
	}
	r := &reader{conn: c, out: out, preview: request.Preview}
	for _, stream := range streams {
		if err := s.hold(ctx, c, stream); err != nil {
			return err
		}
		if stream.table != nil {
			r.estimate += max(stream.table.rows, 0)
		}
	}
	for _, stream := range streams {
		if err := r.read(ctx, stream); err != nil {
			return err
		}
	}
	return nil
}

func (s *source) streams(ctx context.Context, c *conn, request connector.ReadRequest) (streams []*stream, _ error) {
	if s.Query != nil {
		if slices.Contains(request.Skip, sqltable.QueryStream) {
			return nil, nil
		}
		return []*stream{s.queryStream()}, sqltable.CheckQueryStream(request.Stream)
	}
	chosen, err := s.chosen(ctx, c, request)
	for _, r := range chosen {
		streams = append(streams, r.stream())
	}
	return streams, err
}

// begin takes a read-only snapshot, in which the source's query, if it has one, is fit to run.
func (s *source) begin(ctx context.Context, c *conn) error {
	statements := []string{"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"}
	// A table is read for as long as it takes. A query is stopped by the server too, in case this process dies first.
	var limit int64
	if s.Query != nil {
		if err := s.screenCalls(c); err != nil {
			return err
		}
		limit = min(s.Timeout().Milliseconds()+1000, math.MaxInt32)
	}
	// MariaDB would end a recursion at its limit with only a warning.
	limits := pick(c.maria, fmt.Sprintf("SET max_recursive_iterations = %d, max_statement_time = %d", uint32(math.MaxUint32), (limit+999)/1000),
		fmt.Sprintf("SET cte_max_recursion_depth = %d, max_execution_time = %d", uint32(math.MaxUint32), limit))
	return c.reading().explain(ctx, "start reading", c.exec(ctx, append([]string{limits}, statements...)...))
}

// hold describes a stream, whose table no one can alter until the transaction ends.
func (s *source) hold(ctx context.Context, c *conn, stream *stream) error {
	if stream.table != nil && !stream.table.View {
		if err := c.exec(ctx, "SELECT 1 FROM "+stream.table.name.sql()+" LIMIT 0"); err != nil {
			return c.explain(ctx, stream, err)
		}
	}
	return s.describe(ctx, c, stream)
}

// describe learns a stream's columns, and that it may be read, without running it.
func (s *source) describe(ctx context.Context, c *conn, stream *stream) error {
	results, err := c.probe(ctx, stream.query.SQL)
	if err == nil && stream.table != nil && !stream.table.View {
		stream.definition, err = c.define(ctx, stream.table.name, stream.table.name.sql())
	}
	if err != nil {
		return c.explain(ctx, stream, err)
	}
	if stream.definition != nil {
		return stream.takeColumns(s.zeroDates)
	}
	if len(results) == 0 {
		return fault.New(fault.SourceQuery, "the query gives no columns").At("query").Suggest("Give a single SELECT.")
	}
	var fields []record.Field
	for _, result := range results {
		cell := &cellReader{name: string(result.Name), kind: typeOfResult(result), zeroDates: s.zeroDates}
		stream.cells, fields = append(stream.cells, cell), append(fields, cell.kind.field(cell.name, false, s.zeroDates))
	}
	if stream.schema, err = record.NewSchema(fields); err != nil {
		return fault.From(err, fault.ColumnConflict).Suggest("Give each of the query's columns its own name with AS.")
	}
	return nil
}

// losslessly converts text to UTF-8. The server would put a question mark for a character that Unicode lacks, so text
// that gains one becomes a byte that no reader takes for UTF-8.
const losslessly = "if(char_length(replace(convert(%[1]s USING utf8mb4), '?', '')) < char_length(replace(%[1]s, '?', '')), x'ff', cast(convert(%[1]s USING utf8mb4) AS binary))"

// takeColumns selects all that the definition has. A star would leave out the invisible ones.
func (s *stream) takeColumns(zeroDates zeroPolicy) (err error) {
	var fields []record.Field
	var selected []string
	for _, column := range s.definition.columns {
		name := syntax.Quote(column.name)
		if set := column.kind.charset; set != "" && set != "latin1" && set != "ucs2" && !strings.HasPrefix(set, "utf") {
			name = fmt.Sprintf(losslessly+" AS %[1]s", name)
		}
		selected = append(selected, name)
		s.cells = append(s.cells, &cellReader{name: column.name, kind: column.kind, zeroDates: zeroDates})
		fields = append(fields, column.kind.field(column.name, true, zeroDates))
	}
	if s.schema, err = sqltable.KeyedSchema(fields, s.definition.key()); err == nil {
		s.query.SQL = "SELECT " + strings.Join(selected, ", ") + " FROM " + s.table.name.sql()
	}
	return err
}

// explain gives a code to a failure to read the stream.
func (c *conn) explain(ctx context.Context, s *stream, err error) error {
	if done, told := sqltable.Settled(ctx, err); done {
		return sqltable.OfStream(s.Name, told)
	}
	coded := fault.From(c.reading().explain(ctx, "read "+s.Name, err), fault.SourceFailed)
	switch {
	case serverError(err, mariaTimeout, mysqlTimeout) != nil:
		coded.Code = fault.SourceTimeout
		coded.Suggest("Make the query cheaper, or raise query_timeout.")
	case denied(err) && s.table != nil:
		coded.Suggest("As an administrator, run: GRANT SELECT ON %s TO %s;", c.granted(s.table.name), c.grantee())
	case s.table != nil && serverError(err, my.ER_NO_SUCH_TABLE) != nil:
		coded.Code = fault.SourceNotFound
	case s.table == nil && coded.Code == fault.SourceFailed:
		coded = fault.New(fault.SourceQuery, "MySQL refused the query: %s", c.words(serverError(err))).At("query")
	}
	return sqltable.OfStream(s.Name, coded)
}

package sqlite

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	lib "modernc.org/sqlite/lib"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

type source struct {
	*sqltable.Selection
	File
	env *connector.Env
}

func (s *source) Read(ctx context.Context, request connector.ReadRequest, out connector.Output) error {
	if s.Incremental(request) {
		return s.ReadIncrementally(ctx, request, out, s.poll(request, out))
	}
	return s.Timed(ctx, func(ctx context.Context) error {
		return s.eachStream(ctx, request, out, func(_ *conn, all *scanner) error { return all.scan(request.Preview) })
	})
}

// eachStream gives read a scanner of each stream that is wanted, all in one snapshot.
func (s *source) eachStream(ctx context.Context, request connector.ReadRequest, out connector.Output, read func(*conn, *scanner) error) error {
	c, err := s.open(ctx)
	if err != nil {
		return reading.explain(ctx, "open "+s.Path, err)
	}
	defer c.close()
	if s.Query != nil {
		return sqltable.OfStream(sqltable.QueryStream, reading.explain(ctx, "run the query", s.readQuery(c, request, out, read)))
	}
	relations, catalog, err := s.relations(c)
	if err != nil {
		return reading.explain(ctx, "list the tables of "+s.Path, err)
	}
	chosen, err := catalog.Resolve(request.Stream, request.Skip...)
	for n, i := range chosen {
		if err := readTable(c, relations[i].Object, out, read); err != nil {
			return sqltable.OfStream(relations[i].Name, reading.explain(ctx, "read "+relations[i].Name, err))
		}
		out.Progress(float64(n+1) / float64(len(chosen)))
	}
	return err
}

// open returns a connection that holds its snapshot and cannot write.
func (s *source) open(ctx context.Context) (*conn, error) {
	file, err := s.env.Path(s.Path)
	if err != nil {
		return nil, fault.From(err, fault.TrustPath).At("path")
	}
	// Only SQLite opens the file: closing another descriptor of it would drop this process's locks.
	switch info, err := file.Stat(); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fault.New(fault.SourceNotFound, "there is no file %s", s.Path).At("path").Suggest("Check the path; a relative one starts at the workspace.")
	case err != nil:
		return nil, fault.New(fault.SourceDenied, "could not open %s: %v", s.Path, errors.Unwrap(err)).At("path").
			Suggest("Let this user into each folder on the way to the file, which namei -l lists, with chmod +x.")
	case !info.Mode().IsRegular():
		return nil, fault.New(fault.SourceNotFound, "%s is not a file", s.Path).At("path").Suggest("Give the path of the database's file.")
	}
	// A database's journal stands beside the file itself, not beside a link to it.
	path := file.Real()
	// A read-only connection to a WAL database leaves -wal and -shm files behind, which one that
	// may write removes. That one would also fold an existing log into the file, or roll a journal back.
	flags, logged := int32(lib.SQLITE_OPEN_READWRITE), exists(path+"-wal")
	if logged || exists(path+"-journal") {
		flags = lib.SQLITE_OPEN_READONLY
	}
	c, err := open(ctx, path, flags)
	if err != nil {
		return nil, err
	}
	if logged && !exists(path+"-shm") {
		c.afterClose = func() { removeLogIndex(context.WithoutCancel(ctx), path) }
	}
	if err = c.exec("PRAGMA query_only = ON", "BEGIN"); err == nil {
		err = c.execPatiently(ctx, "SELECT 1 FROM sqlite_schema LIMIT 1")
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// removeLogIndex removes the -shm file that reading made. Like SQLite, it does so only under an exclusive
// lock, which proves that nobody else has the database open. Otherwise the file is theirs to remove.
func removeLogIndex(ctx context.Context, path string) {
	c, err := open(ctx, path, lib.SQLITE_OPEN_READWRITE)
	if err != nil {
		return
	}
	defer c.close()
	if c.configure(lib.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1) == nil && c.exec("PRAGMA locking_mode = EXCLUSIVE", "SELECT 1 FROM sqlite_schema LIMIT 1") == nil {
		_ = os.Remove(path + "-shm") // it holds nothing that the log does not
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func (s *source) relations(c *conn) ([]sqltable.Relation, *sqltable.Catalog, error) {
	rows, err := c.query("SELECT name, type FROM pragma_table_list WHERE schema = 'main' AND name <> 'sqlite_schema' ORDER BY name")
	if err != nil {
		return nil, nil, err
	}
	// SQLite knows the shadow tables only of the modules that it has. They all start with their virtual table's name.
	var shadowing []string
	for _, row := range rows {
		if row[1] == "virtual" {
			shadowing = append(shadowing, fold(row[0])+"_")
		}
	}
	relations := make([]sqltable.Relation, len(rows))
	for i, row := range rows {
		r, folded := &relations[i], fold(row[0])
		if r.Name = row[0]; folded != r.Name {
			r.Aliases = []string{folded}
		}
		r.View, r.System = row[1] == "view", row[1] == "shadow" || strings.HasPrefix(folded, "sqlite_") || sqltable.IsOwn(folded)
		r.Derived = r.System || row[1] != "table" || slices.ContainsFunc(shadowing, func(prefix string) bool { return strings.HasPrefix(folded, prefix) })
	}
	return relations, s.Among(relations, fold), nil
}

func readTable(c *conn, table record.Object, out connector.Output, read func(*conn, *scanner) error) error {
	scanner, err := c.scanTable(table, out)
	if err != nil {
		return err
	}
	defer scanner.statement.close()
	return read(c, scanner)
}

// scanTable and scanQuery compile a statement, and do not run it.
func (c *conn) scanTable(table record.Object, out connector.Output) (*scanner, error) {
	key, err := c.primaryKey(table.Name)
	if err != nil {
		return nil, err
	}
	statement, err := c.prepare("SELECT * FROM " + sqltable.Quote(table.Name))
	if err != nil {
		return nil, err
	}
	return newScanner(statement, table, key, out)
}

func (c *conn) primaryKey(table string) ([]string, error) {
	rows, err := c.query("SELECT name FROM pragma_table_info(?) WHERE pk > 0 ORDER BY pk", table)
	var key []string
	for _, row := range rows {
		key = append(key, row[0])
	}
	return key, err
}

func (s *source) readQuery(c *conn, request connector.ReadRequest, out connector.Output, read func(*conn, *scanner) error) error {
	if err := sqltable.CheckQueryStream(request.Stream); err != nil || slices.Contains(request.Skip, sqltable.QueryStream) {
		return err
	}
	scanner, err := s.scanQuery(c, out)
	if err != nil {
		return err
	}
	err = read(c, scanner)
	refusal := s.env.Permit(connector.AnyQuery)
	switch {
	case refusal != nil && hasCode(err, lib.SQLITE_AUTH):
		refusal.Message = "the query runs a PRAGMA that does not describe tables: " + refusal.Message
	case refusal != nil && hasCode(err, lib.SQLITE_TOOBIG):
		refusal.Message = fmt.Sprintf("the query handles a value of more than %d MiB: %s", longestValue>>20, refusal.Message)
	default:
		return err
	}
	return refusal.At("query")
}

func (s *source) scanQuery(c *conn, out connector.Output) (*scanner, error) {
	err := c.strictQuotes()
	if err == nil && s.env.Permit(connector.AnyQuery) != nil {
		err = c.confine()
	}
	if err != nil {
		return nil, err
	}
	statement, err := c.prepare(s.Query.SQL)
	switch {
	case hasCode(err, lib.SQLITE_ERROR):
		return nil, fault.New(fault.SourceQuery, "SQLite refused the query: %v", err).At("query").Suggest("Mend the query.")
	case err != nil:
		return nil, err
	case !statement.readOnly():
		return nil, fault.New(fault.SourceQuery, "the query would change the database").At("query")
	case statement.parameters() != len(s.Query.Arguments):
		return nil, fault.New(fault.SourceQuery, "the query has a parameter that nothing gives a value").At("query").
			Suggest("Write ${param.NAME} there, and declare it under params.")
	}
	if err := statement.bindArguments(s.Query.Arguments); err != nil {
		return nil, err
	}
	return newScanner(statement, sqltable.QueryObject(), nil, out)
}

func (s *statement) bindArguments(arguments []sqltable.Argument) error {
	for _, argument := range arguments {
		value := record.Column{Type: argument.Type}
		if err := value.AppendParsed([]byte(argument.Text)); err != nil {
			return fault.New(fault.SourceQuery, "a directive's value is not a valid %s", argument.Type).At("query")
		}
		typeNamed("", false).bind(s, &value, 0)
	}
	return nil
}

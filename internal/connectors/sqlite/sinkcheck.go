package sqlite

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

func (d database) Check(ctx context.Context, run sqltable.Run, tables []string) []connector.Check {
	checks := []connector.Check{d.checkWritable()}
	s, err := d.newSession(run)
	if err != nil {
		return checks
	}
	isDatabase := connector.Check{Name: "database", Passed: "the file is an SQLite database"}
	switch file, err := connector.OwnPath(s.location).Stat(); {
	case errors.Is(err, fs.ErrNotExist):
		isDatabase.Passed = "the file does not exist, and will be created"
		checks = append(checks, isDatabase)
		for _, name := range tables {
			checks = append(checks, s.checkNewTable(run, name)...)
		}
		return checks
	case err != nil || !file.Mode().IsRegular():
		return checks
	}
	if s.conn, err = d.openToRead(ctx); err != nil {
		return append(checks, connector.Check{Name: isDatabase.Name, Problem: fault.From(writing.explain(ctx, "open "+d.Path, err), fault.SinkFailed)})
	}
	defer s.close()
	checks = append(append(checks, isDatabase), run.CheckLedger(ctx, s)...)
	for _, name := range tables {
		ofTable, err := s.checkTable(ctx, run, name)
		if checks = append(checks, ofTable...); err != nil {
			checks = append(checks, connector.Check{Name: "table " + name, Problem: fault.From(writing.explain(ctx, "look at the table "+name, err), fault.SinkFailed)})
		}
	}
	return checks
}

// checkWritable asks of the folder too, since the journal is a new file there.
func (d database) checkWritable() connector.Check {
	check := connector.Check{Name: "writable"}
	file, err := d.env.Path(d.Path)
	if err != nil {
		check.Problem = fault.From(err, fault.TrustPath).At("path")
		return check
	}
	denied := func(what string, err error, path string) *fault.Error {
		if failure, ok := errors.AsType[*fs.PathError](err); ok {
			err = failure.Err
		}
		return fault.New(fault.SinkDenied, "%s cannot be written to: %v", what, err).At("path").
			Suggest("Give this user the right, as with chmod u+w '%s', or choose another path.", strings.ReplaceAll(path, "'", `'\''`))
	}
	info, missing := file.Stat()
	if missing == nil && !info.Mode().IsRegular() {
		check.Problem = fault.New(fault.SinkDenied, "%s is not a file", d.Path).At("path").Suggest("Give the path of the database's file.")
	} else if err := file.Beside(filepath.Base(file.Real()) + "-journal").CheckWritable(); err != nil {
		check.Problem = denied("the folder of "+d.Path, err, filepath.Dir(d.Path))
	} else if err := file.CheckWritable(); err != nil {
		check.Problem = denied(d.Path, err, d.Path)
	} else {
		check.Passed = "the file and its folder can be written to"
	}
	return check
}

func (s *session) checkNewTable(run sqltable.Run, name string) []connector.Check {
	if refusal := s.admit(name, nil); refusal != nil {
		return []connector.Check{{Name: "table " + name, Problem: refusal}}
	}
	return run.CheckTable(s, &sqltable.Table{Name: name}, false, nil)
}

func (s *session) checkTable(ctx context.Context, run sqltable.Run, name string) ([]connector.Check, error) {
	table, err := s.describe(ctx, name)
	if err != nil {
		return nil, err
	}
	if !table.Exists {
		return s.checkNewTable(run, name), nil
	}
	hasRows, err := s.hasRows(table)
	if err != nil {
		return nil, err
	}
	unique, err := s.uniqueIndexes(table)
	return run.CheckTable(s, table, hasRows, func(key []string) bool {
		return slices.ContainsFunc(unique, func(index uniqueIndex) bool {
			return !index.partial && len(index.columns) == len(key) &&
				!slices.ContainsFunc(index.columns, func(c indexed) bool { return c.place < 0 || !slices.Contains(key, table.Columns[c.place].Name) })
		})
	}), err
}

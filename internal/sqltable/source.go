package sqltable

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
)

// QueryStream is the name of a query's stream.
const QueryStream = "query"

// SourceSettings are the settings of every SQL source.
type SourceSettings struct {
	Table  string           `json:"table" scaffold:"true" example:"orders" doc:"The table or view to read. Give exactly one of table, tables and query."`
	Tables []string         `json:"tables" example:"[orders, \"line_*\"]" doc:"Names or globs of tables, each read as its own stream, all in one snapshot."`
	Query  setting.Template `json:"query" role:"sql" example:"SELECT id, amount FROM orders" doc:"One SELECT, run read-only. Directives in it are bound as values. Its stream is named query."`
	Read   string           `json:"read" enum:"full" default:"full" doc:"How to read: full reads every row on each run."`
}

// Selection is what a source reads: a query or tables.
type Selection struct {
	// Query is nil if tables are read.
	Query *Query

	names []string
	globs bool
}

// Select checks the settings.
func (s SourceSettings) Select(syntax Syntax) (*Selection, fault.List) {
	var given []string
	for key, set := range map[string]bool{"table": s.Table != "", "tables": len(s.Tables) > 0, "query": !s.Query.Empty()} {
		if set {
			given = append(given, key)
		}
	}
	slices.Sort(given)
	switch {
	case len(given) == 0:
		return nil, fault.List{fault.New(fault.FieldRequired, "one of table, tables and query is required").At("table").Suggest("Add table, such as table: orders.")}
	case len(given) > 1:
		return nil, fault.List{fault.New(fault.FieldInvalid, "%s cannot be used together", strings.Join(given, " and ")).At(given[1]).Suggest("Keep one of them.")}
	case s.Table != "":
		return &Selection{names: []string{s.Table}}, nil
	case len(s.Tables) > 0:
		return &Selection{names: s.Tables, globs: true}, nil
	}
	query, err := syntax.Compile(s.Query)
	if err != nil {
		return nil, fault.List{err.At("query")}
	}
	return &Selection{Query: query, names: []string{QueryStream}}, nil
}

// Streams names the streams, or their patterns.
func (s *Selection) Streams() []string { return slices.Clone(s.names) }

// Relation is a table or view that a database has.
type Relation struct {
	// Stream is the name of its stream, and Aliases are other names that mean it.
	Stream  string
	Aliases []string
	// Outside says that it is not in the default schema, so only a glob with a dot matches it.
	Outside bool
	// NamedOnly keeps it from every glob, as for a view or one of the database's own tables.
	NamedOnly bool
	// Whole is the stream of the table that it is a partition of, if it is one.
	Whole string
}

// Resolve returns the positions of the relations to read, in the order of the
// settings. Fold is how the database compares names. If only is set, it is the one stream wanted.
func (s *Selection) Resolve(relations []Relation, fold func(string) string, only string) ([]int, error) {
	named := map[string]int{}
	for i, relation := range relations {
		for _, alias := range relation.Aliases {
			named[fold(alias)] = i
		}
	}
	for i, relation := range relations {
		named[fold(relation.Stream)] = i
	}
	var chosen []int
	byName := map[int]bool{} // of each chosen relation
	for n, name := range s.names {
		exact, isName := named[fold(name)]
		matches := []int{exact}
		if !isName {
			if matches = s.match(relations, fold, name); len(matches) == 0 {
				return nil, s.missing(relations, n)
			}
		}
		for _, i := range matches {
			if _, already := byName[i]; !already {
				chosen = append(chosen, i)
			}
			byName[i] = byName[i] || isName
		}
	}
	// A partition's rows are already read through its table.
	chosen = slices.DeleteFunc(chosen, func(i int) bool {
		for whole := relations[i].Whole; whole != "" && !byName[i]; whole = relations[named[fold(whole)]].Whole {
			if _, read := byName[named[fold(whole)]]; read {
				return true
			}
		}
		return false
	})
	if only == "" {
		return chosen, nil
	}
	if i, found := named[fold(only)]; found && slices.Contains(chosen, i) {
		return []int{i}, nil
	}
	streams := make([]string, len(chosen))
	for n, i := range chosen {
		streams[n] = relations[i].Stream
	}
	return nil, unknownStream(only, streams)
}

// CheckQueryStream refuses a request for a stream other than the query's.
func CheckQueryStream(only string) error {
	if only != "" && only != QueryStream {
		return unknownStream(only, []string{QueryStream})
	}
	return nil
}

func unknownStream(name string, streams []string) error {
	return fault.New(fault.NotFound, "the source has no stream %s", fault.Quote(name)).Suggest("%s", fault.Choose(name, streams))
}

func (s *Selection) match(relations []Relation, fold func(string) string, pattern string) []int {
	// Package path would stop a star at a slash, which is an ordinary character in a table's name.
	plain := func(name string) string { return strings.ReplaceAll(fold(name), "/", "\x00") }
	fits := func(name string) bool {
		matched, _ := path.Match(plain(pattern), plain(name)) // a malformed pattern matches nothing, which is reported
		return matched
	}
	var matches []int
	qualified := strings.Contains(pattern, ".")
	for i, r := range relations {
		if s.globs && !r.NamedOnly && (qualified || !r.Outside) && (fits(r.Stream) || (qualified && slices.ContainsFunc(r.Aliases, fits))) {
			matches = append(matches, i)
		}
	}
	return matches
}

func (s *Selection) missing(relations []Relation, n int) error {
	name, streams := s.names[n], make([]string, len(relations))
	for i, relation := range relations {
		streams[i] = relation.Stream
	}
	err := fault.New(fault.SourceNotFound, "there is no table %s", fault.Quote(name)).At("table").Suggest("%s", fault.Choose(name, streams))
	if s.globs {
		err.At("tables", strconv.Itoa(n))
	}
	if strings.ContainsAny(name, "*?[") {
		if !s.globs {
			return err.Suggest("Globs go in tables, not table.")
		}
		err.Message = "no table matches " + fault.Quote(name)
	}
	return err
}

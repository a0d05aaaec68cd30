package sqltable

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// Relation is a table or view that a database has. Its Name is that of its stream.
type Relation struct {
	record.Object
	// Spellings are more ways for a setting to name it. They are no aliases, or an operator's glob could match their quotes.
	Spellings []string
	// Outside says that it is not in the default schema, so only a glob with a dot matches it.
	Outside bool
	// View and System, which marks the database's own tables, keep it from every glob.
	View, System bool
	// Whole is the Name of the table that it is a partition of, if it is one.
	Whole string
}

// Catalog is a database's relations, as one source may see them. Its methods give positions in the list that it was made from.
type Catalog struct {
	*Selection
	relations []Relation
	fold      func(string) string
	named     map[string]int
	admitted  []bool
	group     *Group
}

// Among asks the Env about each relation. Fold is how the database compares names.
func (s *Selection) Among(relations []Relation, fold func(string) string) *Catalog {
	c := &Catalog{s, relations, fold, map[string]int{}, make([]bool, len(relations)), nil}
	// Where a name could mean two relations, the later loop wins.
	for _, namesOf := range []func(*Relation) []string{
		func(r *Relation) []string { return r.Spellings },
		func(r *Relation) []string { return r.Aliases },
		func(r *Relation) []string { return []string{r.Name} },
	} {
		for i := range relations {
			for _, name := range namesOf(&relations[i]) {
				c.named[fold(name)] = i
			}
		}
	}
	for i := range relations {
		c.admitted[i] = s.env.Admit(relations[i].Object) == nil
	}
	return c
}

// Resolve returns the relations to read, in the order of the settings. If only is set, it is the one stream wanted.
// Skip names streams to leave out.
func (c *Catalog) Resolve(only string, skip ...string) ([]int, error) {
	chosen, err := c.Chosen(skip)
	if err != nil {
		return nil, err
	}
	for _, name := range skip {
		if skipped, found := c.named[c.fold(name)]; found {
			chosen = slices.DeleteFunc(chosen, func(i int) bool { return i == skipped })
		}
	}
	if only == "" {
		return chosen, nil
	}
	if i, found := c.named[c.fold(only)]; found && slices.Contains(chosen, i) {
		return []int{i}, nil
	}
	return nil, unknownStream(only, c.namesAt(chosen))
}

// Chosen returns all that the settings pick. A listed table that is missing is an error, unless its stream has failed already.
func (c *Catalog) Chosen(failed []string) ([]int, error) {
	chosen, problems := c.choose()
	if i := slices.IndexFunc(problems, func(problem *fault.Error) bool { return !slices.Contains(failed, problem.Stream) }); i >= 0 {
		return nil, problems[i]
	}
	return chosen, nil
}

// choose returns what the settings pick, and an error for each name that picks nothing.
func (c *Catalog) choose() (chosen []int, problems fault.List) {
	if len(c.names) == 0 {
		return nil, fault.List{nothingPicked()}
	}
	byName := map[int]bool{} // of each chosen relation
	for n, name := range c.names {
		exact, isName := c.named[c.fold(name)]
		matches := []int{exact}
		if isName = isName && c.admitted[exact] && !c.group.takesAll(); !isName {
			matches = c.match(name)
		}
		if len(matches) == 0 && !c.group.takesAll() {
			problems = append(problems, c.missing(name).At(c.keysOf(n)...))
		} else if matches = slices.DeleteFunc(matches, c.group.lacks); len(matches) == 0 {
			problems = append(problems, c.group.missing(name))
		}
		for _, i := range matches {
			if _, already := byName[i]; !already {
				chosen = append(chosen, i)
			}
			byName[i] = byName[i] || isName
		}
	}
	// A partition's rows are already read through its table.
	return slices.DeleteFunc(chosen, func(i int) bool {
		for whole := c.relations[i].Whole; whole != "" && !byName[i]; whole = c.relations[c.named[c.fold(whole)]].Whole {
			if _, read := byName[c.named[c.fold(whole)]]; read {
				return true
			}
		}
		return false
	}), problems
}

func (c *Catalog) keysOf(n int) []string {
	if c.globs {
		return []string{"tables", strconv.Itoa(n)}
	}
	return []string{"table"}
}

// offered returns all that the config may know of, but the database's own tables.
func (c *Catalog) offered() []int {
	var offered []int
	for i, r := range c.relations {
		if c.admitted[i] && !r.System {
			offered = append(offered, i)
		}
	}
	return offered
}

func (c *Catalog) namesAt(positions []int) []string {
	names := make([]string, len(positions))
	for n, i := range positions {
		names[n] = c.relations[i].Name
	}
	return names
}

func (c *Catalog) match(pattern string) []int {
	// Package path would stop a star at a slash, which is an ordinary character in a table's name.
	plain := func(name string) string { return strings.ReplaceAll(c.fold(name), "/", "\x00") }
	fits := func(name string) bool {
		matched, _ := path.Match(plain(pattern), plain(name)) // a malformed pattern matches nothing, which is reported
		return matched
	}
	qualified := strings.Contains(pattern, ".")
	return slices.DeleteFunc(c.offered(), func(i int) bool {
		r := &c.relations[i]
		if !c.globs || r.View || (r.Outside && !qualified && !c.group.takesAll()) {
			return true
		}
		return !fits(r.Name) && (!qualified || !slices.ContainsFunc(slices.Concat(r.Aliases, r.Spellings), fits))
	})
}

// missing explains a name that picks nothing. A name that the Env refuses gets the same answer whether or not there is such a table.
func (c *Catalog) missing(name string) *fault.Error {
	glob := strings.ContainsAny(name, "*?[")
	err := fault.New(fault.SourceNotFound, "there is no table %s", fault.Quote(name)).Suggest("%s", fault.Choose(name, c.namesAt(c.offered())))
	switch {
	case glob && c.globs:
		err.Message = "no table matches " + fault.Quote(name)
		return err
	case glob:
		return err.Suggest("Globs go in tables, not table.")
	}
	if refusal := c.env.Admit(record.Object{Name: name}); refusal != nil {
		return refusal
	}
	// The name is open to the config, so it may learn that the kind of object is not.
	if i, found := c.named[c.fold(name)]; found && c.relations[i].Derived {
		return c.env.Admit(c.relations[i].Object)
	}
	if c.globs {
		err.Stream = name
	}
	return err
}

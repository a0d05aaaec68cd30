package sqlite

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// disputes holds, by foreign key, the values that had no parent when a commit was refused, as SQL. When the rows are
// sent again the key is enforced at once for those values, and still waits for the commit for all others.
type disputes map[string]map[string]bool

func (k *link) id() string { return fmt.Sprintf("%q", []any{k.child, k.from, k.parent, k.to}) }

// inquire answers a refused commit with a Resend, if rows may be rejected and it finds new values to dispute.
func (s *session) inquire(refusal error) error {
	if !s.run.Tolerant || fault.From(refusal, fault.SinkFailed).Code != fault.SinkRejected {
		return refusal
	}
	found := 0
	for before := -1; found > before && found <= sqltable.MostRefused; {
		before = found
		for _, table := range slices.Sorted(maps.Keys(s.orphans)) {
			added, err := s.disputeOrphans(table)
			if found += added; err != nil || !s.inTransaction() {
				before = found // what has been found may be enough
				break
			}
		}
	}
	if found == 0 {
		return refusal
	}
	return connector.Resend{Cause: refusal}
}

// disputeOrphans also deletes them, in a transaction that is given up, which makes orphans of their own children.
func (s *session) disputeOrphans(table string) (added int, _ error) {
	links, err := s.linksOf(table)
	if err != nil {
		return 0, err
	}
	for _, k := range slices.DeleteFunc(links, func(k *link) bool { return k.child != table }) {
		orphans := " FROM " + sqltable.Quote(table) + " AS child WHERE " + k.orphan("child")
		literals := sqltable.List(k.from, " || ',' || ", func(name string) string { return "quote(child." + sqltable.Quote(name) + ")" })
		values, err := s.query("SELECT DISTINCT " + literals + orphans + " LIMIT " + strconv.Itoa(sqltable.MostRefused+1))
		if err != nil {
			return added, err
		}
		if s.disputes[k.id()] == nil {
			s.disputes[k.id()] = map[string]bool{}
		}
		known := s.disputes[k.id()]
		added -= len(known)
		for _, value := range values {
			known["("+value[0]+")"] = true
		}
		added += len(known)
		if err := s.exec("DELETE" + orphans); err != nil {
			return added, err
		}
	}
	return added, nil
}

// disputed names a temporary table of the key's disputed values, or returns "" if it has none.
func (s *session) disputed(k *link) (string, error) {
	values := s.disputes[k.id()]
	if len(values) == 0 {
		return "", nil
	}
	if name := s.listed[k.id()]; name != "" {
		return name, nil
	}
	name := sqltable.OwnPrefix + "disputed_" + strconv.Itoa(len(s.listed))
	s.listed[k.id()] = name
	// Selecting no row of the child gives the columns their affinities, without which the index is not used.
	return name, s.exec("CREATE TEMP TABLE "+name+" AS SELECT "+tuple(k.from)+" FROM "+sqltable.Quote(k.child)+" LIMIT 0",
		"INSERT INTO "+name+" VALUES "+strings.Join(slices.Collect(maps.Keys(values)), ","), "CREATE INDEX temp."+name+"_index ON "+name+" ("+tuple(k.from)+")")
}

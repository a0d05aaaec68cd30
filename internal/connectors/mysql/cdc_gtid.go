package mysql

import (
	"maps"
	"slices"
	"strings"

	my "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/penstock-io/penstock/internal/sqltable"
)

// gtids is the transactions that have been read, by their global ids. MySQL lists them all. MariaDB names the last of
// each domain, and tells them apart by their server.
type gtids struct {
	listed my.MysqlGTIDSet
	last   map[uint32]my.MariadbGTID
}

func mariaGTIDs(text string) (list []my.MariadbGTID) {
	for one := range strings.SplitSeq(text, ",") {
		if gtid, err := my.ParseMariadbGTID(strings.TrimSpace(one)); err == nil && one != "" {
			list = append(list, *gtid)
		}
	}
	return list
}

func parseGTIDs(text string) *gtids {
	g := &gtids{my.NewMysqlGTIDSet(), map[uint32]my.MariadbGTID{}}
	g.add(text)
	return g
}

// add takes one id or many, as the server spells them.
func (g *gtids) add(text string) {
	if strings.Contains(text, ":") {
		_ = g.listed.Update(text) // what is left out is asked for again, and then refused
		return
	}
	for _, gtid := range mariaGTIDs(text) {
		g.last[gtid.DomainID] = gtid
	}
}

func (g *gtids) String() string {
	if len(g.last) == 0 {
		return g.listed.String()
	}
	return sqltable.List(slices.Sorted(maps.Keys(g.last)), ",", func(domain uint32) string { return new(g.last[domain]).String() })
}

// covers reports whether those of one text are all among those of another. MariaDB's may have several of a domain,
// one for each server, and then the server must be the same if exact is set.
func covers(all, some string, exact bool) bool {
	if strings.Contains(some, ":") {
		return parseGTIDs(all).listed.Contain(&parseGTIDs(some).listed)
	}
	have := mariaGTIDs(all)
	return !slices.ContainsFunc(mariaGTIDs(some), func(wanted my.MariadbGTID) bool {
		return !slices.ContainsFunc(have, func(had my.MariadbGTID) bool {
			return had.DomainID == wanted.DomainID && had.SequenceNumber >= wanted.SequenceNumber && (!exact || had.ServerID == wanted.ServerID)
		})
	})
}

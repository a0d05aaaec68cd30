package postgres

import (
	"context"
	"slices"
	"strconv"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// culprits holds the rows that a commit was refused for, so that they can be rejected when they are sent again:
// by table, by fingerprint, and by rank among the rows with that fingerprint.
type culprits map[tableName]map[string]map[int]*fault.Error

// decidingQuery names the columns in a table's unique indexes and foreign keys.
const decidingQuery = `
SELECT attname FROM pg_catalog.pg_attribute WHERE attrelid = $1::regclass AND attnum IN (
	SELECT pg_catalog.unnest(indkey) FROM pg_catalog.pg_index WHERE indrelid = $1::regclass AND indisunique
	UNION SELECT refobjsubid FROM pg_catalog.pg_depend JOIN pg_catalog.pg_index ON indexrelid = objid AND indisunique WHERE refobjid = $1::regclass
	UNION SELECT pg_catalog.unnest(conkey) FROM pg_catalog.pg_constraint WHERE conrelid = $1::regclass AND contype = 'f')`

// fingerprint is SQL for a staged row's. It leaves out the other columns, which may differ the next time, as now() does.
func (s *session) fingerprint(ctx context.Context, t *target) (string, error) {
	deciding, err := s.query(ctx, decidingQuery, t.sql())
	cells := []string{"step::text"}
	for place, column := range t.stage.columns {
		if slices.Contains(t.stage.key, place) || slices.ContainsFunc(deciding, func(r row) bool { return r[0] == column.Name }) {
			cells = append(cells, staged(place)+"::text")
		}
	}
	return "pg_catalog.sha256(pg_catalog.textsend(ARRAY[" + sqltable.List(cells, ", ", func(cell string) string { return cell + ` COLLATE "C"` }) + "]::text))", err
}

// startsChange is true of a staged row unless it is the second half of a move.
var startsChange = "step < " + stepNumber(sqltable.MoveTo)

// remember adds dropped rows, with their causes, and reports whether any was not known.
func (s *session) remember(ctx context.Context, t *target, causes map[int]*fault.Error) (news bool, _ error) {
	fingerprint, err := s.fingerprint(ctx, t)
	if err != nil || len(causes) == 0 {
		return false, err
	}
	rows, err := s.query(ctx, "SELECT ~n, f, rank FROM (SELECT n, f, row_number() OVER (PARTITION BY f ORDER BY greatest(n, ~n)) AS rank FROM (SELECT n, "+
		fingerprint+" AS f FROM "+t.stage.name.sql()+" WHERE "+startsChange+") s) s WHERE n < 0")
	if s.culprits[t.tableName] == nil {
		s.culprits[t.tableName] = map[string]map[int]*fault.Error{}
	}
	known := s.culprits[t.tableName]
	for _, r := range rows {
		if cause := causes[r.int(0)]; cause != nil {
			if known[r[1]] == nil {
				known[r[1]] = map[int]*fault.Error{}
			}
			news, known[r[1]][r.int(2)] = news || known[r[1]][r.int(2)] == nil, cause
		}
	}
	return news, err
}

// rejectCulprits takes them out of the rows just staged, which are numbered from first.
func (s *session) rejectCulprits(ctx context.Context, t *target, load *sqltable.Load, first int) error {
	known, st := s.culprits[t.tableName], t.stage
	if len(known) == 0 {
		return nil
	}
	fingerprint, err := s.fingerprint(ctx, t)
	if err != nil {
		return err
	}
	rows, err := s.query(ctx, "SELECT n, "+fingerprint+" FROM "+st.span()+" AND "+startsChange+" ORDER BY n", strconv.Itoa(first), strconv.Itoa(st.rows))
	if err != nil {
		return err
	}
	var refused []int
	for _, r := range rows {
		if known[r[1]] == nil {
			continue
		}
		st.met[r[1]]++
		if cause := known[r[1]][st.met[r[1]]]; cause != nil {
			refused = append(refused, r.int(0))
			if err := load.Refuse(r.int(0)-first, new(*cause)); err != nil {
				return err
			}
		}
	}
	return s.drop(ctx, st, refused)
}

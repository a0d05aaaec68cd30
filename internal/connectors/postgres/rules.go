package postgres

import (
	"context"
	"strconv"
	"strings"
)

// rules is what a table demands of a row, beside its columns' types and its foreign keys.
// Their SQL uses the columns' bare names.
type rules struct {
	checks []checkRule
	unique []uniqueRule
	// triggered says that a trigger or rule acts on writes, and rewritten that one may change a row before it is judged.
	triggered, rewritten bool
}

type checkRule struct {
	name, condition string
	// columns holds the attnums that it reads.
	columns []int
}

type uniqueRule struct {
	name string
	// keys lists size expressions, and where picks the rows that are indexed.
	keys, where string
	size        int
	columns     []int
	// plain says that the keys are just the columns, of every row.
	plain bool
}

// checksQuery also has the condition that some partition takes the row.
const checksQuery = `
SELECT format('the check constraint %I', conname), pg_get_expr(conbin, conrelid), array_to_string(conkey, ' ')
FROM pg_constraint WHERE conrelid = $1::regclass AND contype = 'c'
UNION ALL SELECT 'the bounds of every partition', coalesce(string_agg(format('(%s)', coalesce(pg_get_partition_constraintdef(relid), 'true')), ' OR '), 'false'),
	(SELECT partattrs::text FROM pg_partitioned_table WHERE partrelid = $1::regclass)
FROM pg_partition_tree($1::regclass) WHERE isleaf HAVING EXISTS (SELECT FROM pg_partitioned_table WHERE partrelid = $1::regclass)
ORDER BY 1`

const uniqueQuery = `
SELECT format('the unique index %I', c.relname), (SELECT string_agg(pg_get_indexdef(i.indexrelid, k, false), ', ' ORDER BY k) FROM generate_series(1, i.indnkeyatts) k),
	coalesce(pg_get_expr(i.indpred, i.indrelid), 'true'), i.indnkeyatts, i.indexprs IS NULL AND i.indpred IS NULL,
	(SELECT string_agg(number::text, ' ') FROM (SELECT i.indkey[k - 1] FROM generate_series(1, i.indnkeyatts) k
		UNION SELECT refobjsubid FROM pg_depend WHERE classid = c.tableoid AND objid = c.oid AND refclassid = c.tableoid AND refobjid = i.indrelid
			AND (i.indexprs IS NOT NULL OR i.indpred IS NOT NULL)) used (number) WHERE number <> 0)
FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid WHERE i.indrelid = $1::regclass AND i.indisunique AND i.indisvalid ORDER BY 1`

// triggersQuery reads tgtype's bits: 1 is for each row, 2 is before, 4 is insert and 16 is update.
const triggersQuery = `
SELECT count(*) > 0, bool_or(early) FROM (
	SELECT tgtype & 3 = 3 AND tgtype & 20 <> 0 FROM pg_trigger WHERE NOT tgisinternal AND tgenabled IN ('O', 'A')
		AND (tgrelid = $1::regclass OR tgrelid IN (SELECT relid FROM pg_partition_tree($1::regclass)))
	UNION ALL SELECT true FROM pg_rewrite WHERE ev_class = $1::regclass) acting (early)`

func (c *conn) rulesOf(ctx context.Context, t *target) (found rules, err error) {
	err = c.inCatalog(ctx, func() error {
		rows, err := c.query(ctx, checksQuery, t.sql())
		if err != nil {
			return err
		}
		for _, r := range rows {
			found.checks = append(found.checks, checkRule{r[0], r[1], attnums(r[2])})
		}
		if rows, err = c.query(ctx, uniqueQuery, t.sql()); err != nil {
			return err
		}
		for _, r := range rows {
			found.unique = append(found.unique, uniqueRule{name: r[0], keys: r[1], where: r[2], size: r.int(3), plain: r.bool(4), columns: attnums(r[5])})
		}
		triggers, err := c.row(ctx, triggersQuery, t.sql())
		if err == nil {
			found.triggered, found.rewritten = triggers.bool(0), triggers.bool(1)
		}
		return err
	})
	return found, err
}

func attnums(list string) (numbers []int) {
	for text := range strings.FieldsSeq(list) {
		number, _ := strconv.Atoi(text) // the server's own integer
		numbers = append(numbers, number)
	}
	return numbers
}

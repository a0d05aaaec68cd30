package postgres

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// mentions is the names in a query, as the server reads them.
type mentions struct {
	All []string `json:"names"`
	// Called stand before a parenthesis. Dotted stand after a dot, where x.f can mean f(x).
	Called []string `json:"called"`
	Dotted []string `json:"dotted"`
	// escaped says that a name is written as U&"…", and so is not among them.
	escaped bool
}

func mentionsIn(query *sqltable.Query) mentions {
	tokens, _ := sqltable.Syntax{Postgres: true}.Lex(query.SQL) // it was compiled
	m := mentions{All: []string{}, Called: []string{}, Dotted: []string{}}
	for i, token := range tokens {
		if token.Kind != sqltable.Word && token.Kind != sqltable.QuotedName {
			continue
		}
		name := token.Name()
		m.All = append(m.All, name)
		m.escaped = m.escaped || (token.Kind == sqltable.QuotedName && strings.HasSuffix(strings.ToLower(query.SQL[max(token.Start-2, 0):token.Start]), "u&"))
		if i+1 < len(tokens) && tokens[i+1].Is("(") {
			m.Called = append(m.Called, name)
		} else if i > 0 && tokens[i-1].Is(".") {
			m.Dotted = append(m.Dotted, name)
		}
	}
	return m
}

// names reports whether the query seems to read the relation.
func (m *mentions) names(r *relation) bool {
	return slices.Contains(m.All, r.name.table) && (r.onPath || slices.Contains(m.All, r.name.schema))
}

// effectsQuery finds the functions that a query may mean, and that may have effects. A function with effects must be
// declared volatile, and the built-in ones that read files or run SQL are too. Extensions' functions that run SQL
// from text, such as crosstab, call themselves stable; they are C and return sets.
const effectsQuery = `
SELECT DISTINCT p.proname, n.nspname = 'pg_catalog', p.proname = ANY (m.called)
FROM pg_catalog.json_to_record($1) m (names name[], called name[], dotted name[]), pg_catalog.pg_proc p
	JOIN pg_catalog.pg_namespace n ON n.oid = p.pronamespace JOIN pg_catalog.pg_language l ON l.oid = p.prolang
WHERE p.proname = ANY (m.called || m.dotted) AND (p.proname = ANY (m.called) OR p.pronargs > 0 AND p.pronargs - p.pronargdefaults <= 1)
	AND (p.provolatile = 'v' OR p.provolatile = 's' AND p.proretset AND l.lanname = 'c')
	AND NOT 'pg_catalog.internal'::pg_catalog.regtype = ANY (p.proargtypes)
	AND (pg_catalog.pg_function_is_visible(p.oid) OR n.nspname = ANY (m.names))
ORDER BY 1`

// harmless are the built-in functions that are volatile only because their results vary. The timeout bounds a sleep.
var harmless = []string{
	"random", "random_normal", "array_sample", "array_shuffle", "gen_random_uuid", "uuidv4", "uuidv7", "clock_timestamp", "timeofday",
	"pg_sleep", "pg_sleep_for", "pg_sleep_until", "pg_is_in_recovery", "pg_partition_tree", "pg_partition_ancestors",
	"pg_relation_size", "pg_table_size", "pg_indexes_size", "pg_total_relation_size", "pg_database_size",
}

// screenCalls refuses a query that could act in spite of its read-only transaction, unless the config may run any.
// What a view, an operator or a stable function calls is its owner's choice.
func (s *source) screenCalls(ctx context.Context, c *conn) error {
	refusal := s.address.env.Permit(connector.AnyQuery)
	if refusal == nil {
		return nil
	}
	refuse := func(what string) *fault.Error {
		return fault.New(refusal.Code, "the query %s: %s", what, refusal.Message).At("query").Suggest("%s", refusal.Suggestion)
	}
	m := mentionsIn(s.Query)
	if m.escaped {
		return refuse(`has a U&"…" name, which could hide a function's`).Suggest("Write the name's characters as they are.")
	}
	encoded, _ := json.Marshal(m) // strings always marshal
	functions, err := c.query(ctx, effectsQuery, string(encoded))
	for _, f := range functions {
		if f.bool(1) && slices.Contains(harmless, f[0]) {
			continue
		}
		refused := refuse("calls " + f[0] + ", a function that may have effects or read the server's files")
		if !f.bool(1) {
			refused.Suggestion += " A function that only reads can be declared STABLE by its owner."
		}
		if !f.bool(2) {
			refused.Suggestion += " If a column is meant, write it without its table."
		}
		return refused
	}
	return err
}

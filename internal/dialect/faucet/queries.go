package faucet

import (
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/dialect"
)

func (k *keys) server(entry *setting.Value, kind string) dialect.Block {
	k.need("connection_url")
	return typed(entry, kind).Set("url", k.text("connection_url"))
}

// databaseFile takes the path out of sqlite:PATH?OPTIONS.
func (k *keys) databaseFile(entry *setting.Value) dialect.Block {
	k.need("database_url")
	native, url := typed(entry, "sqlite"), k.text("database_url")
	if url == nil {
		return native
	}
	name, options, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(url.Text, "sqlite://"), "sqlite:"), "?")
	if name == ":memory:" || strings.Contains(options, "mode=memory") {
		k.unsupported(url, "a database in memory is not supported").Suggest("Name a file.")
	} else if options != "" && options != "mode=rwc" {
		k.differs(url, "the options after ? are not applied").Suggest("Remove them.")
	}
	return native.Set("path", dialect.Text(url, name))
}

func (c sourceConfig) postgres() source {
	native := c.server(c.entry, "postgres")
	return c.query(native, c.withArguments(c.text("query"), itemsOf(c.list("params"))))
}

func (c sourceConfig) mysql() source { return c.query(c.server(c.entry, "mysql"), c.text("query")) }

func (c sourceConfig) sqlite() source { return c.query(c.databaseFile(c.entry), c.text("query")) }

func (c sourceConfig) query(native dialect.Block, query *setting.Value) source {
	c.need("query")
	c.tuning("max_connections", "batch_size=1000", "shard", "read_timeout_secs", "json_big_numbers", "state_key")
	if text := textOf(query); strings.Contains(text, "${bookmark}") || strings.Contains(text, "@bookmark") {
		c.unsupported(query, "the bookmark cannot stand in the query").Suggest("Remove that condition. The replication column is compared around the query.")
	}
	read := source{native: native.Set("query", query).Value}
	if c.value("replication") == nil {
		return read
	}
	k := c.block("replication")
	if k.variant([]string{"full", "incremental"}) != "incremental" {
		return read
	}
	k.need("column", "initial_value")
	column, initial := k.word("column"), k.text("initial_value")
	if column == nil || initial == nil {
		return read
	}
	read.steps = []*setting.Value{filterStep(initial, c.compared(cellOf(column.Text), ">=", initial))}
	if read.resumes = c.stateful; read.resumes {
		native.SetText("read", "incremental").Set("cursor", column)
	}
	return read
}

// sqlPieces matches a parameter, and all in which a dollar sign is none.
var sqlPieces = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)\b[Ee]'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/|\$\{[^}]*\}|[\pL_][\pL\pN_$]*|\$\d+|\$\w*\$`)
})

// withArguments writes PostgreSQL's $1, $2 and so on as literals.
func (c sourceConfig) withArguments(query *setting.Value, arguments []*setting.Value) *setting.Value {
	if query == nil || len(arguments) == 0 {
		return query
	}
	return dialect.Text(query, sqlPieces().ReplaceAllStringFunc(query.Text, func(piece string) string {
		if piece[0] != '$' || piece[1] == '{' {
			return piece
		}
		n, err := strconv.Atoi(piece[1:])
		if err != nil {
			c.unsupported(query, "params cannot be used in a query with dollar quotes").Suggest("Use single quotes.")
		} else if n < 1 || n > len(arguments) {
			c.invalid(query, "params has no value for %s", piece).Suggest("Add one.")
		} else if c.spent += len(arguments[n-1].Text); c.spent <= maxBytes {
			return c.sqlLiteral(arguments[n-1])
		}
		return piece
	}))
}

// sqlLiteral leaves directives to be bound. It refuses a backslash, whose meaning depends on the server's settings.
func (t *translator) sqlLiteral(v *setting.Value) string {
	switch _, whole := wholeDirective(v); {
	case v.Shape == setting.Null:
		return " NULL "
	case whole:
		return "(" + v.Text + ")"
	case v.Shape == setting.Bool || v.Shape == setting.Number:
		return "(" + t.plain(v) + ")"
	case v.Shape != setting.Text || strings.Contains(v.Text, `\`):
		t.unsupported(v, "a list, a map or text with a backslash cannot be one of params").Suggest("Declare a param of the pipeline, and write ${param.NAME} in the query.")
	}
	return "('" + betweenDirectives(v.Text, func(text string) string { return strings.ReplaceAll(text, "'", "''") }) + "')"
}

package sqltable

import (
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// Query is one reading statement, with a parameter wherever a directive stood.
// Its text alone cannot show that it changes nothing: it must still run read-only.
type Query struct {
	SQL       string
	Arguments []Argument
	// chosen holds the values that say which rows it is about, which the date does not.
	chosen []string
}

// Identity is the same for queries that differ only in their spacing and in the date.
func (q *Query) Identity() string {
	return strings.Join(append(strings.Fields(q.SQL), q.chosen...), " ")
}

// Argument is the value of a parameter.
type Argument struct {
	Type record.Type
	Text string
}

// marker stands for a directive while the text around it is lexed. SQL cannot hold it.
const marker = "\x00"

// Compile checks that the template is one reading statement, and takes its directives' values out of the text.
func (s Syntax) Compile(template setting.Template) (*Query, *fault.Error) {
	sql, values, err := markDirectives(template)
	if err != nil {
		return nil, err
	}
	tokens, err := s.Lex(sql)
	if err != nil {
		return nil, err
	}
	if tokens, err = oneSelect(tokens); err != nil {
		return nil, err
	}
	// A read-only transaction does not keep MySQL from writing a file, and only the server knows which comments it would run.
	if i := slices.IndexFunc(tokens, func(t Token) bool { return t.Is("outfile", "dumpfile", "into", RunComment) }); i >= 0 && s.MySQL {
		return nil, fault.New(fault.SourceQuery, "the query has %s", tokens[i].Text).Suggest("Give a plain SELECT that returns its rows. A name that is spelt so needs quotes.")
	}
	query, copied := &Query{}, 0
	for _, value := range values {
		if !value.Today {
			query.chosen = append(query.chosen, strconv.Quote(value.Text))
		}
	}
	var text strings.Builder
	for i, token := range tokens {
		if token.Kind == Word && token.Text[0] == '$' || token.Is("?") && !s.Postgres {
			return nil, fault.New(fault.SourceQuery, "the query has the parameter %s, which nothing gives a value", token.Text).
				Suggest("Write ${param.NAME} there, and declare it under params.")
		}
		if !strings.Contains(token.Text, marker) {
			continue
		}
		own := values[strings.Count(sql[:token.Start], marker):]
		argument, err := s.argumentOf(token, own)
		if err == nil && own[0].Cell {
			argument.Type, err = s.cellType(argument.Type, tokens[:i])
		}
		if err != nil {
			return nil, err
		}
		query.Arguments = append(query.Arguments, argument)
		start, parameter := token.Start, "?"
		if s.Postgres {
			parameter = "$" + strconv.Itoa(len(query.Arguments))
			// DATE '…' takes only a literal.
			if before := tokens[i-1]; token.Kind == Text && before.Is("date", "time", "timestamp", "timestamptz", "interval", "numeric", "uuid", "json", "jsonb") {
				start, parameter = before.Start, "CAST("+parameter+" AS "+before.Text+")"
			}
		}
		text.WriteString(sql[copied:start] + " " + parameter + " ")
		copied = token.End()
	}
	text.WriteString(sql[copied:tokens[len(tokens)-1].End()])
	// The markers that are left stand in comments.
	query.SQL = strings.ReplaceAll(text.String(), marker, " ")
	return query, nil
}

// cellType says how to send a parent row's value, so that it equals the cell that it came from.
func (s Syntax) cellType(kind record.Type, before []Token) (record.Type, *fault.Error) {
	inDateFunction := len(before) > 1 && before[len(before)-1].Is("(") && before[len(before)-2].Is("date", "time", "datetime", "julianday", "unixepoch")
	switch {
	case s.MySQL:
		return kind, nil
	case (kind == record.Decimal && s.Postgres) || (kind == record.Float && !s.Postgres):
		return record.Float, nil
	case kind == record.Int || kind == record.Bool || kind == record.Bytes:
		return kind, nil
	case (kind == record.Time || kind == record.Timestamp || kind == record.TimestampTZ) && !s.Postgres && !inDateFunction:
		return kind, fault.New(fault.SourceQuery, "SQLite compares times as text, and the parent's %s may be spelt otherwise there", kind).
			Suggest("Compare what they mean, as in julianday(at) = julianday(${parent.at}).")
	}
	return record.String, nil // it is read in the type of the column that it meets, which for a float may be real
}

func markDirectives(template setting.Template) (string, []setting.Part, *fault.Error) {
	var sql strings.Builder
	var values []setting.Part
	for _, part := range template.Parts {
		switch {
		case part.Kind == setting.Stream:
			return "", nil, fault.New(fault.FieldInvalid, "a query cannot use ${stream}").Suggest("Name the table, or use tables to read several.")
		case part.Kind != setting.Literal:
			values = append(values, part)
			sql.WriteString(marker)
		case strings.Contains(part.Text, marker):
			return "", nil, fault.New(fault.SourceQuery, "the query holds a NUL character").Suggest("Remove it.")
		default:
			sql.WriteString(part.Text)
		}
	}
	return sql.String(), values, nil
}

// oneSelect returns the tokens without their closing semicolons.
func oneSelect(tokens []Token) ([]Token, *fault.Error) {
	for len(tokens) > 0 && tokens[len(tokens)-1].Is(";") {
		tokens = tokens[:len(tokens)-1]
	}
	if slices.ContainsFunc(tokens, func(t Token) bool { return t.Is(";") }) {
		return nil, fault.New(fault.SourceQuery, "the query is more than one statement").Suggest("Give a single SELECT.")
	}
	first := slices.IndexFunc(tokens, func(t Token) bool { return !t.Is("(") })
	if first < 0 || !tokens[first].Is("select", "with", "values", "table") {
		return nil, fault.New(fault.SourceQuery, "the query does not start with SELECT, WITH or VALUES").
			Suggest("Give a single SELECT. A directive stands only for a value in it, never for SQL.")
	}
	depth := 0
	for _, token := range tokens {
		if token.Is("(") {
			depth++
		} else if token.Is(")") {
			if depth--; depth < 0 {
				break
			}
		}
	}
	if depth != 0 {
		return nil, fault.New(fault.SourceQuery, "the query's parentheses do not match").Suggest("Close each one that is opened, and no others.")
	}
	return tokens, nil
}

// argumentOf gives the value of a directive, or of the whole quoted literal that holds some.
func (s Syntax) argumentOf(token Token, values []setting.Part) (Argument, *fault.Error) {
	var body string
	switch text := token.Text; {
	case token.Kind == Symbol:
		return Argument{values[0].Type, values[0].Text}, nil
	case token.Kind == QuotedName:
		return Argument{}, fault.New(fault.SourceQuery, "a directive stands inside a quoted name").
			Suggest("In a query a directive is a value. To choose a table by a directive, use table.")
	case s.MySQL:
		if body = token.Bare(); strings.Count(body, marker) != strings.Count(text, marker) {
			return Argument{}, fault.New(fault.SourceQuery, `a directive stands in a string that has \0`).Suggest("Join the pieces with CONCAT.")
		}
	case text[0] == '\'':
		body = strings.ReplaceAll(text[1:len(text)-1], "''", "'")
	case text[0] == '$':
		tag := strings.IndexByte(text[1:], '$') + 2
		body = text[tag : len(text)-tag]
	default:
		return Argument{}, fault.New(fault.SourceQuery, "a directive stands inside an E'…' string").Suggest("Use a plain string, or join the pieces with ||.")
	}
	pieces := strings.Split(body, marker)
	for i := range len(pieces) - 1 {
		pieces[i] += values[i].Text
	}
	return Argument{record.String, strings.Join(pieces, "")}, nil
}

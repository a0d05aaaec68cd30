package mysql

import (
	"cmp"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/fault"
)

// shape is as much of a table's history as it takes to notice rows changing without a word in the log.
type shape struct {
	// Columns and Key are as they were when the log was last read to its end.
	Columns []columnShape `json:"columns"`
	Key     []string      `json:"key,omitempty"`
	// Former names the columns that have been dropped, of which the sink has old values.
	Former []string `json:"former,omitempty"`
	// Stale says what has changed rows behind the log's back since the snapshot.
	Stale   string `json:"stale,omitempty"`
	Dropped bool   `json:"dropped,omitempty"`
}

type columnShape struct {
	Name    string `json:"name"`
	Type    string `json:"type"`
	Charset string `json:"charset,omitempty"`
	// Filled says that the server puts a value of its own in the place of NULL.
	Filled bool `json:"filled,omitempty"`
}

func (c columnShape) kind() *columnType {
	kind := typeNamed(c.Type)
	kind.charset = c.Charset
	return kind
}

// reshape brings the position's shape up to the catalog's. The log must have been read up to when that was looked at.
func (t *capturedTable) reshape() {
	was := t.at.shape
	t.at.Columns, t.at.Key = nil, t.schema.Key
	for _, column := range t.definition.columns {
		now := columnShape{column.name, column.kind.String(), column.kind.charset, column.kind.fillsNull}
		t.at.Columns = append(t.at.Columns, now)
		switch i := slices.IndexFunc(was.Columns, func(c columnShape) bool { return c.Name == now.Name }); {
		case t.at.Stale != "" || was.Columns == nil:
		case now.Filled && (i < 0 || !was.Columns[i].Filled):
			t.at.Stale = "the server has filled the column " + fault.Quote(now.Name) + " with numbers or the time"
		case i >= 0 && !now.kind().keepsAll(was.Columns[i].kind()):
			t.at.Stale = "the column " + fault.Quote(now.Name) + " was changed to " + fault.Cut(now.Type, 40)
		}
	}
	if len(was.Key) > 0 && !slices.Equal(was.Key, t.at.Key) && t.at.Stale == "" {
		t.at.Stale = "its key was changed"
	}
}

// keepsAll reports whether a column that is altered to this type shows every value as it did before.
// The server refuses to cut text or an integer, but rounds and trims spaces without a word.
func (t *columnType) keepsAll(old *columnType) bool {
	switch {
	case t.String() == old.String():
		return true
	case t.family != old.family || t.marked != old.marked:
		return t.family == texts && t.base != "char" && old.family == enums
	case t.family == decimals:
		return t.scale >= old.scale
	case t.family == enums || t.family == sets:
		return len(t.labels) >= len(old.labels) && slices.Equal(t.labels[:len(old.labels)], old.labels) || (t.family == enums && within(old.labels, t.labels))
	case t.calendar() || t.family == durations:
		return t.size >= old.size
	}
	return t.family == integers || (t.family == texts && (t.long() || (!old.long() && t.size >= old.size && (t.base != "char" || old.base == "char")))) || (t.family == binaries && t.base != "binary")
}

// alteredBy follows one clause of an ALTER TABLE. It says how that has changed rows, or gives "", and which column it
// has renamed. A change of type is left to reshape.
func (s *shape) alteredBy(clause phrase) (cause, renamed string) {
	verb := strings.ToLower(clause.next())
	if clause.starts("partition") || slices.Contains([]string{"discard", "import"}, verb) || (verb == "convert" && clause.starts("table")) {
		return pick(slices.Contains([]string{"drop", "truncate", "exchange", "convert", "discard", "import"}, verb), "a partition or a tablespace was dropped, truncated or exchanged", ""), ""
	}
	explicit := clause.take("column")
	_ = clause.take("if", "exists") || clause.take("if", "not", "exists")
	if len(clause) == 0 || clause[0].Is("index", "key", "constraint", "primary", "unique", "foreign", "fulltext", "spatial", "check") ||
		clause.starts("period", "for") || clause.starts("system", "versioning") || clause.starts("vector", "index") || clause.starts("vector", "key") {
		return "", ""
	}
	switch {
	case verb == "add":
		columns := []phrase{clause}
		if clause.starts("(") {
			columns, _ = clause.list()
		}
		for _, column := range columns {
			cause = cmp.Or(cause, s.added(column))
		}
	case verb == "drop":
		if name := strings.ToLower(clause.next()); !slices.Contains(s.Former, name) {
			s.Former = append(s.Former, name)
		}
	case verb == "change" || (verb == "rename" && explicit):
		old := clause.next()
		if clause.take("to"); len(clause) > 0 && clause[0].Bare() != old {
			return "the column " + fault.Quote(old) + " was renamed to " + fault.Quote(clause.next()), old
		}
		fallthrough
	case verb == "modify":
		cause = pick(clause.has("as", "("), "the expression of a generated column was changed", "")
	}
	return cause, ""
}

func (s *shape) added(column phrase) string {
	name := column.next()
	fallback, defaulted := column.after("default")
	switch {
	case slices.Contains(s.Former, strings.ToLower(name)):
		return "the column " + fault.Quote(name) + " was replaced"
	case (defaulted && !fallback.starts("null")) || column.has("not", "null") || column.has("as") || column.has("auto_increment") || column.has("primary") || column.starts("serial"):
		return "the column " + fault.Quote(name) + " was added with a default"
	}
	return ""
}

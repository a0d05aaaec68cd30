package trust

import (
	"path"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/record"
)

// maskRule is an entry of a connection's mask. It matches without regard to case, since hiding too much is the safe mistake.
type maskRule struct {
	written, pattern, method string
}

func (t *Terms) maskRules() []maskRule {
	rules := make([]maskRule, len(t.Mask))
	for i, entry := range t.Mask {
		rules[i] = maskRule{entry.Key, strings.ToLower(entry.Key), entry.Value}
	}
	return rules
}

// NamesColumn reports whether a pattern, as a mask's, fits the object's column.
func NamesColumn(pattern string, object *record.Object, column string) bool {
	return maskRule{pattern: strings.ToLower(pattern)}.hides(object, column)
}

// tableNames adds a file's names without its folders: people.email and people.csv.email hold for people.csv wherever it is.
func tableNames(object *record.Object) []string {
	names := object.Names()
	for _, name := range names {
		if strings.HasPrefix(name, object.Name) {
			names = append(names, path.Base(name))
		}
	}
	return names
}

// hides tries a pattern with a dot both ways, because a column's own name may have one.
// A header's repeated name gets a number, so email covers email_2.
func (r maskRule) hides(object *record.Object, column string) bool {
	column = strings.TrimSpace(strings.ToLower(column))
	base, numbered := strings.CutSuffix(strings.TrimRight(column, "0123456789"), "_")
	return r.matches(object, column) || (numbered && !strings.HasSuffix(column, "_") && r.matches(object, base))
}

func (r maskRule) matches(object *record.Object, column string) bool {
	return fits(r.pattern, object, column) || slices.ContainsFunc(r.spellings(), func(pattern string) bool { return fits(pattern, object, column) })
}

func fits(pattern string, object *record.Object, column string) bool {
	if Matches(pattern, column) {
		return true
	}
	return strings.Contains(pattern, ".") && slices.ContainsFunc(slices.Concat(tableNames(object), object.Kin), func(table string) bool {
		return Matches(pattern, strings.ToLower(table)+"."+column)
	})
}

// spellings returns a pattern for each name of a rule such as people.email|mail, which is one column under any of them. It is nil for other rules.
func (r maskRule) spellings() (patterns []string) {
	first, others, several := strings.Cut(r.pattern, "|")
	if !several {
		return nil
	}
	table := first[:strings.LastIndexByte(first, '.')+1]
	for name := range strings.SplitSeq(others, "|") {
		if name = strings.TrimSpace(name); strings.Contains(name, ".") {
			patterns = append(patterns, name)
		}
		patterns = append(patterns, table+name)
	}
	return append(patterns, strings.TrimSpace(first))
}

// spells reports whether one of the rule's spellings is the column's very name. A glob may stand for several columns.
func (r maskRule) spells(object *record.Object, column string) bool {
	return slices.ContainsFunc(r.spellings(), func(pattern string) bool {
		return !strings.ContainsAny(pattern[strings.LastIndexByte(pattern, '.')+1:], "*?[") && fits(pattern, object, strings.TrimSpace(strings.ToLower(column)))
	})
}

// table returns the one table that the rule names.
func (r maskRule) table() (table string, named bool) {
	first, _, _ := strings.Cut(r.pattern, "|")
	dot := strings.LastIndexByte(first, '.')
	if dot < 0 || strings.ContainsAny(r.pattern[:dot], "*?[") {
		return "", false
	}
	return r.pattern[:dot], true
}

// fitsUnderAnyTable reports whether what follows one of the rule's dots matches one of the fields.
func (r maskRule) fitsUnderAnyTable(fields []record.Field) bool {
	_, rest, dotted := strings.Cut(r.pattern, ".")
	column := maskRule{pattern: rest}
	return dotted && (column.hidesAny(&record.Object{}, fields) || column.fitsUnderAnyTable(fields))
}

// names reports whether the rule is about this very object.
func (r maskRule) names(object *record.Object) bool {
	return slices.ContainsFunc(tableNames(object), func(name string) bool { return strings.HasPrefix(r.pattern, strings.ToLower(name)+".") })
}

// covers reports whether what stands before one of the rule's dots matches the object.
func (r maskRule) covers(object *record.Object) bool {
	for i, c := range r.pattern {
		if c == '.' && slices.ContainsFunc(tableNames(object), func(name string) bool { return Matches(r.pattern[:i], strings.ToLower(name)) }) {
			return true
		}
	}
	return false
}

func (r maskRule) hidesAny(object *record.Object, fields []record.Field) bool {
	return slices.ContainsFunc(fields, func(field record.Field) bool { return r.hides(object, field.Name) })
}

// namedByARow reports whether the columns' names look like values, as those of a file that has lost its header.
func namedByARow(fields []record.Field) bool {
	return strings.Trim(fields[0].Name, "0123456789+-.:/ ") == "" ||
		slices.ContainsFunc(fields, func(field record.Field) bool { return strings.IndexByte(field.Name, '@') > 0 })
}

// methodFor returns how a column is masked, or "". Of several rules, the one that shows least wins.
func methodFor(rules []maskRule, object *record.Object, column string) string {
	for _, method := range []string{"redact", "hash", "partial"} {
		if slices.ContainsFunc(rules, func(r maskRule) bool { return r.method == method && r.hides(object, column) }) {
			return method
		}
	}
	return ""
}

// masked returns the fields and key that a pipeline sees, and each field's method. Only a hash keeps keys apart.
func masked(rules []maskRule, object *record.Object, fields []record.Field, key []string) (_ []record.Field, _, methods []string) {
	fields, methods = slices.Clone(fields), make([]string, len(fields))
	for i, field := range fields {
		if methods[i] = methodFor(rules, object, field.Name); methods[i] == "" {
			continue
		}
		if fields[i] = (record.Field{Name: field.Name}); methods[i] != "hash" && slices.Contains(key, field.Name) {
			key = nil
		}
	}
	return fields, key, methods
}

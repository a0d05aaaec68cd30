package sqltable

import (
	"slices"
	"strings"
	"testing"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
)

// template makes a directive with the value of each § in sql.
func template(sql, value string) setting.Template {
	var t setting.Template
	for piece := range strings.SplitSeq(sql, "§") {
		t.Parts = append(t.Parts, setting.Part{Text: piece}, setting.Part{Kind: setting.Bound, Text: value})
	}
	t.Parts = t.Parts[:len(t.Parts)-1]
	return t
}

func TestDirectivesBecomeParameters(t *testing.T) {
	for _, c := range []struct {
		postgres  bool
		sql, want string
		arguments []string
	}{
		{true, "select §, '%§_§''';;", "select $1 , $2", []string{"v", "%v_v'"}},
		{true, "select interval '§ days'", "select CAST($1 AS interval)", []string{"v days"}},
		{true, "select $a$ ';§ $a$, a$b", "select $1 , a$b", []string{" ';v "}},
		{true, `select /* § /* ; */ ; */ E'\';', j ? 'k'`, `select /* /* ; */ ; */ E'\';', j ? 'k'`, nil},
		{false, "select [a;'], `b;`, '\\', § -- §", "select [a;'], `b;`, '\\', ?", []string{"v"}},
	} {
		query, err := Syntax{Postgres: c.postgres}.Compile(template(c.sql, "v"))
		if err != nil {
			t.Errorf("%s: %v", c.sql, err)
			continue
		}
		var arguments []string
		for _, argument := range query.Arguments {
			arguments = append(arguments, argument.Text)
		}
		if got := strings.Join(strings.Fields(query.SQL), " "); got != c.want || !slices.Equal(arguments, c.arguments) {
			t.Errorf("%s became %s with %q", c.sql, got, arguments)
		}
	}
}

func TestWhatIsNotOneSelectIsRefused(t *testing.T) {
	for _, sql := range []string{"§", ";", "-- nothing", "select 'open", "select /* open", "select $a$ open", "select (1", `select "§"`, "select E'§'", "select 1 --\r; delete from t", "select '\x00'"} {
		if _, err := (Syntax{Postgres: true}).Compile(template(sql, "select 1")); err == nil || err.Code != fault.SourceQuery || err.Suggestion == "" {
			t.Errorf("%q gave %v", sql, err)
		}
	}
}

func FuzzAValueNeverChangesTheSQL(f *testing.F) {
	f.Add("select § from t where a like '%§' -- §", "'; drop table t; --", true)
	f.Add("(values (date '§', $$§$$))", "$$", true)
	f.Add("with a as (select [§]) select 1", "]", false)
	f.Fuzz(func(t *testing.T, sql, value string, postgres bool) {
		query, err := Syntax{Postgres: postgres}.Compile(template(sql, value))
		harmless, harmlessErr := Syntax{Postgres: postgres}.Compile(template(sql, "x"))
		if (err == nil) != (harmlessErr == nil) || (err == nil && (query.SQL != harmless.SQL || strings.Contains(query.SQL, marker))) {
			t.Errorf("got %v (%v), but %v (%v) with a harmless value", query, err, harmless, harmlessErr)
		}
	})
}

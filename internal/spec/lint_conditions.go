package spec

import (
	"strings"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/expression"
)

// constantCondition warns of a step's condition, or a comparison in it, that no row can change.
func (l *linter) constantCondition(step block, key string) {
	value := step.Get(key)
	if value == nil {
		return
	}
	template := setting.Template{Parts: value.Parts}
	if value.Parts == nil {
		template = setting.Plain(value.Text)
	}
	condition, err := expression.CompileCondition(template)
	if err != nil {
		return // that is a finding already
	}
	quoted := condition.QuotedColumns()
	holds, always := condition.Always()
	switch {
	case len(quoted) > 0:
		warning := fault.New(fault.LintConstant, "%s is in quotes, so it is text and not a column, and its comparison is the same for every row", fault.Quote(quoted[0].Name)).
			At(key).Suggest("If it is a column, write %s.", fault.Cut(quoted[0].Column, 200))
		if mended, sure := unquote(value.Text, quoted); sure {
			warning.WithFix(fault.FixSet, mended)
		}
		l.warn(warning.Under(step.site.Path))
	case always:
		warning := fault.New(fault.LintConstant, "%s is %t for every row", key, holds).At(key).Suggest("Compare a column, as in amount > 0, or remove it.")
		switch {
		case holds && key == "when":
			warning.WithFix(fault.FixRemove, "")
		// The step keeps all rows, or is never applied.
		case holds || key == "when":
			warning.Fix = &fault.Fix{Op: fault.FixRemove}
		}
		l.warn(warning.Under(step.site.Path))
	}
}

// unquote is not sure if a column's name is also used as text.
func unquote(text string, quoted []expression.Quoted) (mended string, sure bool) {
	for _, column := range quoted {
		if strings.Count(text, column.Written) != column.Times {
			return "", false
		}
		text = strings.ReplaceAll(text, column.Written, column.Column)
	}
	return text, true
}

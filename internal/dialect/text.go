package dialect

import "strings"

// Literal spells text so that none of it is taken for a directive.
func Literal(text string) string { return strings.ReplaceAll(text, "${", "$${") }

// HasDirective reports whether text has a ${ that is not escaped.
func HasDirective(text string) bool {
	return strings.Contains(strings.ReplaceAll(text, "$${", ""), "${")
}

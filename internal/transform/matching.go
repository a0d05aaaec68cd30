package transform

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

const positionMark = "{position}"

type renameMatchingSettings struct {
	Pattern string `json:"pattern" required:"true" maxbytes:"4096" example:"^_sdc_" doc:"An RE2 pattern. Each match in a name is replaced."`
	With    string `json:"with" maxbytes:"128" example:"meta_" formerly:"replacement" doc:"What takes its place. $1 is the first group, and {position} the column's place, counted from 0. By default nothing."`
	Deep
}

type renameMatching struct {
	rename
	pattern *regexp.Regexp
	with    string
}

func newRenameMatching(settings renameMatchingSettings) (connector.Transform, error) {
	pattern, err := regexp.Compile(settings.Pattern)
	if err != nil {
		return nil, fault.New(fault.FieldInvalid, "%v", err).At("pattern").Suggest("Write the pattern in RE2's syntax.")
	}
	if settings.Nested && strings.Contains(settings.With, positionMark) {
		return nil, fault.New(fault.FieldInvalid, "a member of an object has no %s", positionMark).At("with").Suggest("Leave nested out.")
	}
	newName := func(old string) string { return pattern.ReplaceAllString(old, settings.With) }
	return &renameMatching{rename{newName: newName, nested: settings.Nested}, pattern, settings.With}, nil
}

func (r *renameMatching) Bind(stream string, input *record.Schema) (*connector.Binding, error) {
	binding, err := r.bind(stream, input, func(i int) string {
		return r.pattern.ReplaceAllString(input.Fields[i].Name, strings.ReplaceAll(r.with, positionMark, strconv.Itoa(i)))
	})
	if err == nil {
		// What a pattern makes of a member that no row has cannot be known.
		binding.Carries = func(record.Members) []record.Members { return nil }
	}
	return binding, err
}

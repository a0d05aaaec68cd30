package sqltable

import (
	"slices"
	"testing"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
)

func TestASourceNeedsExactlyOneSelection(t *testing.T) {
	for path, settings := range map[string]SourceSettings{
		"/table":  {},
		"/tables": {Table: "a", Tables: []string{"b"}},
		"/query":  {Query: setting.Plain("drop table a")},
	} {
		settings.QueryTimeout = "1s"
		if _, findings := settings.Select(connector.Full, Syntax{}, &connector.Env{}); len(findings) != 1 || findings[0].ConfigPath != path {
			t.Errorf("%+v gave %v, want one finding at %s", settings, findings, path)
		}
	}
}

func TestASinkReportsEveryFaultAtOnce(t *testing.T) {
	_, findings := NewSink(SinkSettings{
		Key:     []string{"a", "a"},
		Renames: setting.Pairs[string]{{Key: "a", Value: "b"}, {Key: "b", Value: "c"}, {Key: "d", Value: "c"}},
	}, nil)
	var paths []string
	for _, finding := range findings {
		paths = append(paths, finding.ConfigPath)
	}
	if want := []string{"/table", "/key/1", "/renames/a", "/renames/d"}; !slices.Equal(paths, want) {
		t.Errorf("got %q, want %q", paths, want)
	}
}

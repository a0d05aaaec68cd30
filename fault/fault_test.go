package fault

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io"
	"log/slog"
	"strconv"
	"testing"
)

func TestEveryCodeIsDescribed(t *testing.T) {
	file, err := parser.ParseFile(token.NewFileSet(), "codes.go", nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	declared := 0
	ast.Inspect(file, func(node ast.Node) bool {
		if spec, ok := node.(*ast.ValueSpec); ok && fmt.Sprint(spec.Type) == "Code" {
			declared++
			name, _ := strconv.Unquote(spec.Values[0].(*ast.BasicLit).Value)
			if d := Code(name).Describe(); d.Meaning == "" || d.Remedy == "" {
				t.Errorf("%s is not in the catalog", name)
			}
		}
		return true
	})
	if declared != len(Catalog()) {
		t.Errorf("%d codes, but %d entries", declared, len(Catalog()))
	}
}

func TestNearestAnswersOnlyWhenSure(t *testing.T) {
	choices := []string{"path", "delimiter", "table", "tables", "on_drift", "file", "id"}
	for typed, want := range map[string]string{
		"pth": "path", "delimeter": "delimiter", "flie": "file", "onDrift": "on_drift", "PATH": "path",
		"tablez": "", "not delimiter": "", "non-delimiter": "", "url": "", "x": "", "": "",
	} {
		if got := Nearest(typed, choices); got != want {
			t.Errorf("Nearest(%q) = %q, want %q", typed, got, want)
		}
	}
}

func TestFromKeepsTheCodeAndTheCause(t *testing.T) {
	coded := New(SinkFailed, "writing: %w", io.ErrShortWrite)
	if got := From(fmt.Errorf("wrapped: %w", List{coded}), Internal); got != coded || !errors.Is(got, io.ErrShortWrite) {
		t.Errorf("got %#v", got)
	}
	if got := From(context.Canceled, Internal).Code; got != Cancelled {
		t.Errorf("a cancellation has the code %s", got)
	}
}

func TestJSONAlwaysHasASuggestion(t *testing.T) {
	text, _ := json.Marshal(New(NotFound, "gone").At("a/b", "~").WithFix(FixRemove, "").Under("/sink"))
	want := `{"code":"common.not_found","message":"gone","suggestion":"` + NotFound.Describe().Remedy +
		`","configPath":"/sink/a~1b/~0","fix":{"op":"remove","configPath":"/sink/a~1b/~0"}}`
	if string(text) != want {
		t.Errorf("got  %s\nwant %s", text, want)
	}
}

func TestGuardTurnsAPanicIntoAnError(t *testing.T) {
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.DiscardHandler))
	if err := Guard(func() error { panic("boom") }); From(err, "").Code != Internal {
		t.Errorf("got %v", err)
	}
}

//go:build unix

package edit

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/penstock-io/penstock/fault"
)

func wantFile(t *testing.T, name, text string, mode os.FileMode) {
	t.Helper()
	got, err := os.ReadFile(name)
	info, _ := os.Stat(name)
	if err != nil || string(got) != text || info.Mode() != mode {
		t.Errorf("%s: %q, %v, %v; want %q with mode %v", name, got, info, err, text, mode)
	}
}

func TestSaveKeepsModeLinksAndEncoding(t *testing.T) {
	for before, after := range map[string]string{"ab": "é", "\xEF\xBB\xBFab": "\xEF\xBB\xBFé", "\xFF\xFEa\x00b\x00": "\xFF\xFE\xE9\x00", "\xFE\xFF\x00a\x00b": "\xFE\xFF\x00\xE9"} {
		for _, link := range []func(string, string) error{os.Symlink, os.Link} {
			folder := t.TempDir()
			file, other := filepath.Join(folder, "file"), filepath.Join(folder, "other")
			if err := errors.Join(os.WriteFile(file, []byte(before), 0o600), os.Chmod(file, 0o664), link(file, other), Save(other, "ab", "é")); err != nil {
				t.Fatal(err)
			}
			wantFile(t, file, after, 0o664)
			wantFile(t, other, after, 0o664)
			if entries, _ := os.ReadDir(folder); len(entries) != 2 {
				t.Errorf("left %v", entries)
			}
		}
	}
}

func TestSaveLosesNoOtherEdit(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	refused := func(read string, code fault.Code) {
		t.Helper()
		if err := Save(file, read, "second"); err == nil || fault.From(err, fault.Internal).Code != code {
			t.Errorf("got %v, want %s", err, code)
		}
		wantFile(t, file, "first", 0o600)
	}
	if err := Save(file, "", "first"); err != nil {
		t.Fatal(err)
	}
	refused("", fault.RepairStale)
	if err := os.WriteFile(file+".new~", []byte("theirs"), 0o600); err != nil {
		t.Fatal(err)
	}
	refused("first", fault.Unavailable)
	wantFile(t, file+".new~", "theirs", 0o600)
}

// Package scaffold writes the Go module of a new plugin.
package scaffold

import (
	"bytes"
	"embed"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"text/template"

	"github.com/penstock-io/penstock"
)

//go:embed connector processor shared
var templates embed.FS

// Kind names a folder of templates.
type Kind string

// The kinds.
const (
	Connector Kind = "connector"
	Processor Kind = "processor"
)

// Module is Penstock's own, which a plugin's replaces with its folder penstock.
const Module = "github.com/penstock-io/penstock"

// Plugin is what to write. Its Name and Module go into Go source as they are.
type Plugin struct {
	Kind         Kind
	Name, Module string
}

// Files returns the module's, by their paths in it.
func (p Plugin) Files() (map[string][]byte, error) {
	files := map[string][]byte{"penstock/go.mod": []byte("module " + Module + "\n\ngo 1.26\n")}
	err := fs.WalkDir(penstock.Sources, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && path.Ext(name) == ".go" && !strings.HasSuffix(name, "_test.go") {
			files[path.Join("penstock", name)], err = penstock.Sources.ReadFile(name)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	own, err := template.ParseFS(templates, "shared/*", string(p.Kind)+"/*")
	if err != nil {
		return nil, err
	}
	for _, file := range own.Templates() {
		var text bytes.Buffer
		if err := file.Execute(&text, p); err != nil {
			return nil, err
		}
		files[strings.TrimSuffix(file.Name(), ".tmpl")] = text.Bytes()
	}
	return files, nil
}

// ErrOccupied is the error for a folder that has something in it.
var ErrOccupied = errors.New("it exists, and is not an empty folder")

// Vacant returns nil if the folder inside root is missing or empty.
func Vacant(root *os.Root, folder string) error {
	if _, err := root.Lstat(folder); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if entries, err := fs.ReadDir(root.FS(), filepath.ToSlash(folder)); err != nil || len(entries) > 0 {
		return ErrOccupied
	}
	return nil
}

// Write replaces no file, and if it fails takes back those that it has made.
func Write(root *os.Root, folder string, files map[string][]byte) (err error) {
	var made []string
	defer func() {
		for i := 0; err != nil && i < len(made); i++ {
			for name := made[i]; name != folder && root.Remove(name) == nil; {
				name = filepath.Dir(name)
			}
		}
	}()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		place := filepath.Join(folder, name)
		if err := root.MkdirAll(filepath.Dir(place), 0o777); err != nil {
			return err
		}
		file, err := root.OpenFile(place, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if err != nil {
			return err
		}
		made = append(made, place)
		_, err = file.Write(files[name])
		if err = errors.Join(err, file.Close()); err != nil {
			return err
		}
	}
	return nil
}

// Package formats lists the file formats and compressions, and finds them by name or extension.
package formats

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/internal/format/csv"
	"github.com/penstock-io/penstock/internal/format/json"
	"github.com/penstock-io/penstock/internal/format/parquet"
	"github.com/penstock-io/penstock/internal/format/plain"
	"github.com/penstock-io/penstock/internal/format/xlsx"
)

// All lists the formats.
func All() []format.Format {
	return []format.Format{csv.Format(), csv.TSV(), json.Lines(), json.Array(), parquet.Format(), xlsx.Format(), plain.Lines(), plain.Whole()}
}

// Readable is the name of any format, as a setting.
type Readable string

// Choices lists the names.
func (Readable) Choices() []string { return names(func(format.Format) bool { return true }) }

// Writable is the name of a format that can be written, as a setting.
type Writable string

// Choices lists the names.
func (Writable) Choices() []string {
	return names(func(f format.Format) bool { return f.NewEncoder != nil })
}

func names(keep func(format.Format) bool) []string {
	var kept []string
	for _, f := range All() {
		if keep(f) {
			kept = append(kept, f.Name)
		}
	}
	return kept
}

// For returns the named format or, without a name, the one that the path's extension stands for.
func For(name, path string) (format.Format, bool) {
	extension := strings.ToLower(filepath.Ext(withoutCompression(path)))
	for _, f := range All() {
		if f.Name == name || (name == "" && slices.Contains(f.Extensions, extension)) {
			return f, true
		}
	}
	return format.Format{}, false
}

// Stem returns a file's name without its folder and extensions.
func Stem(path string) string {
	name := filepath.Base(withoutCompression(path))
	return strings.TrimSuffix(name, filepath.Ext(name))
}

// Package files is what the connectors share that read and write files, wherever those are kept.
package files

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/internal/format/formats"
	"github.com/penstock-io/penstock/record"
)

// GlobMarks are the characters that make a path a glob.
const GlobMarks = "*?[{"

// StreamName is the file's stem, the folder's name, or what a glob's matches have in common.
func StreamName(path string) string {
	if path == "-" {
		return "stdin"
	}
	name := formats.Stem(path)
	if mark := strings.IndexAny(path, GlobMarks); mark >= 0 {
		name = filepath.Base(strings.TrimRight(path[:mark], "-_. "))
	}
	return cmp.Or(strings.Trim(name, `./\`), "files")
}

// IsHidden also covers the lock files that Office leaves beside an open workbook.
func IsHidden(name string) bool {
	return strings.Contains("/"+name, "/.") || strings.Contains("/"+name, "/~$")
}

// Everything is the glob that a folder stands for.
const Everything = "**"

// Takes reports whether a stream of this format, or of any if it is "", reads a file that the pattern has matched.
func Takes(format formats.Readable, name, pattern string) bool {
	own, recognised := formats.For("", name)
	return (recognised && (format == "" || own.Name == string(format))) || (format != "" && pattern != Everything)
}

// OneFormat returns that of all the named files.
func OneFormat(chosen formats.Readable, names []string) (format.Format, error) {
	first, known := formats.For(string(chosen), names[0])
	if !known {
		return first, fault.New(fault.FieldRequired, "the name of %s does not say what format it has", names[0]).At("format").
			Suggest("Set format on the source. %s", fault.Choose("", formats.Readable("").Choices()))
	}
	for _, name := range names {
		if own, _ := formats.For(string(chosen), name); own.Name != first.Name {
			return first, fault.New(fault.DataAmbiguous, "%s is %s, but %s is %s", names[0], first.Name, name, own.Name).At("path").
				Suggest("A stream has one format. Use a glob such as *%s.", first.Extension())
		}
	}
	return first, nil
}

// ObjectAt names a file for an operator's streams and masks: by its place under the root, with and without
// extension, and by each folder that it is in.
func ObjectAt(place string) record.Object {
	object := record.Object{Name: path.Join(path.Dir(place), formats.Stem(place)), Aliases: []string{place}}
	for folder := path.Dir(place); folder != path.Dir(folder); folder = path.Dir(folder) {
		object.Aliases = append(object.Aliases, folder)
	}
	return object
}

// SafeName keeps a stream's name from reaching into another folder.
func SafeName(stream string) string {
	var safe strings.Builder
	for i, c := range []byte(stream) {
		if c < ' ' || strings.IndexByte(`/\%`, c) >= 0 || (i == 0 && c == '.') {
			fmt.Fprintf(&safe, "%%%02X", c)
		} else {
			safe.WriteByte(c)
		}
	}
	return safe.String()
}

// Matches reports whether a glob takes a name. It takes hidden ones only if it names them.
func Matches(pattern, name string) bool {
	return doublestar.MatchUnvalidated(pattern, name) && (!IsHidden(name) || IsHidden(pattern))
}

// FixedPart is what a sink's path starts with for every stream.
func FixedPart(path setting.Template) string {
	const anyStream = "\x00"
	fixed, _, _ := strings.Cut(path.For(anyStream), anyStream)
	return fixed
}

// WrittenAs returns the chosen format or else that of the name, if it can be written.
func WrittenAs(chosen formats.Writable, name string) (format.Format, *fault.Error) {
	as, known := formats.For(string(chosen), name)
	if !known || as.NewEncoder == nil {
		return as, fault.New(fault.FieldInvalid, "the path's extension is not that of a format that can be written").At("path").
			Suggest("Change the extension, end a folder's path with /, or set format. %s", fault.Choose("", formats.Writable("").Choices()))
	}
	return as, nil
}

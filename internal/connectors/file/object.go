package file

import (
	"path"
	"path/filepath"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/internal/format/formats"
	"github.com/penstock-io/penstock/record"
)

// objectAt names a file for an operator's streams and masks: by its place under the root, with and without
// extension, and by each folder that it is in. Links are followed first, so that none gives a file another name.
// Without a root it goes by the last part of the name that it was reached by.
func objectAt(file connector.Path, name string) record.Object {
	place, confined := file.Confined()
	if !confined {
		place = filepath.Base(name)
	}
	place = filepath.ToSlash(place)
	object := record.Object{Name: path.Join(path.Dir(place), formats.Stem(place)), Aliases: []string{place}}
	for folder := path.Dir(place); folder != path.Dir(folder); folder = path.Dir(folder) {
		object.Aliases = append(object.Aliases, folder)
	}
	return object
}

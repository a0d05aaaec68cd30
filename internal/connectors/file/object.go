package file

import (
	"path/filepath"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/internal/files"
	"github.com/penstock-io/penstock/record"
)

// objectAt follows links first, so that none gives a file another name. Without a root it goes by the last part of the name that it was reached by, and has its target's masks too.
func objectAt(file connector.Path, name string) record.Object {
	place, confined := file.Confined()
	if confined {
		return files.ObjectAt(filepath.ToSlash(place))
	}
	object := files.ObjectAt(filepath.Base(name))
	if actual := filepath.Base(file.Real()); actual != filepath.Base(name) {
		target := files.ObjectAt(actual)
		object.Kin = target.Names()
	}
	return object
}

// memberAt is objectAt for one of a folder's or glob's files.
func (s *source) memberAt(file connector.Path, name string) record.Object {
	object := objectAt(file, name)
	if _, confined := file.Confined(); !confined {
		// The path is the operator's own, and so is the name that it gives the stream.
		object.Aliases = append(object.Aliases, files.StreamName(s.Path))
	}
	return object
}

// objectOf gives the names that the file was admitted by. It asks nothing of the disk, where a link may have changed since.
func (s *source) objectOf(file *input) record.Object {
	switch {
	case file.temporary:
		return record.Object{Name: files.StreamName(s.Path)}
	case file.member:
		return s.memberAt(file.path(), file.name)
	}
	return objectAt(file.path(), file.name)
}

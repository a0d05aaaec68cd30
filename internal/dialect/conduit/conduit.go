// Package conduit translates Conduit's pipeline files.
//
// Rows become OpenCDC records as they leave their source, and the processors edit those. From PostgreSQL to PostgreSQL
// they stay typed columns, as long as the processors on the way can be said of columns.
package conduit

import (
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/dialect"
)

// Dialect is Conduit's.
func Dialect() dialect.Dialect {
	return dialect.Dialect{Name: "Conduit", Recognises: recognises, Translate: translate}
}

func recognises(document *setting.Value) bool { return document.Get("pipelines") != nil }

type documentKeys struct {
	Version   string         `json:"version"`
	Pipelines *setting.Value `json:"pipelines"`
}

// file is what the nodes of one document share.
type file struct {
	findings fault.List
	// keyed says that it has version 1's maps by id, in place of lists.
	keyed bool
}

func translate(document *setting.Value) (pipelines []dialect.Pipeline, _ fault.List) {
	root := node{file: &file{}, value: document, near: document}
	if !root.readVersion(structure[documentKeys](root, "version").Version) {
		return nil, root.findings
	}
	entries := root.at("pipelines").entries()
	var names []string
	for _, entry := range entries {
		p := readPipeline(entry)
		if name := entry.at("name"); name.given() && slices.Contains(names, p.Name) {
			name.invalid("two pipelines have the name %s", fault.Quote(p.Name)).Suggest("Give each its own.")
		}
		names = append(names, p.Name)
		pipelines = append(pipelines, dialect.Pipeline{Name: p.name, Path: entry.path, Native: p.native()})
	}
	return pipelines, root.findings
}

// readVersion reports whether the rest can be read.
func (n node) readVersion(version string) bool {
	major, rest, _ := strings.Cut(version, ".")
	minor, _, _ := strings.Cut(rest, ".")
	number, _ := strconv.Atoi(minor)
	switch at := n.at("version"); {
	case version == "":
		at.differs("the file has no version, so it is read as 2.2").Suggest(`Add version: "2.2".`)
	case major != "1" && major != "2":
		at.unsupported("version %s of Conduit's files is not known", fault.Quote(version)).Suggest("Use 2.2. Versions 1.0 to 2.2 can be read.")
		return false
	case major == "1" && number > 1:
		at.differs("version %s is not known, so the file is read as 1.1", fault.Quote(version)).Suggest(`Write version: "1.1".`)
	case major == "2" && number > 2:
		at.differs("version %s is not known, so the file is read as 2.2", fault.Quote(version)).Suggest(`Write version: "2.2".`)
	}
	n.keyed = major == "1"
	return true
}

package xlsx

import (
	"archive/zip"
	"encoding/xml"
	"errors"
	"io"
	"path"
	"strings"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
)

// archive holds a workbook's parts by their names in lower case, which is how they are compared.
type archive map[string]*zip.File

func openArchive(source format.RandomAccess) (archive, *fault.Error) {
	const compoundFile, zipFile = "\xd0\xcf\x11\xe0", "PK\x03\x04"
	var head [4]byte
	if _, err := source.ReadAt(head[:], 0); err != nil && !errors.Is(err, io.EOF) {
		return nil, fault.From(err, fault.SourceFailed)
	}
	if string(head[:]) == compoundFile {
		return nil, fault.New(fault.DataUnsupported, "this is an old .xls workbook, or one encrypted with a password").
			Suggest("Save it as .xlsx without a password.")
	}
	files, err := zip.NewReader(source, source.Size())
	switch {
	case err != nil && string(head[:]) == zipFile:
		return nil, damaged("%v", err).Suggest("Wait until it is fully written, or copy it again.")
	case err != nil:
		return nil, fault.New(fault.DataMalformed, "this is not an xlsx workbook").Suggest("Set format to what the file holds.")
	}
	parts := archive{}
	for _, file := range files.File {
		parts[partKey(file.Name)] = file
	}
	return parts, nil
}

func partKey(name string) string {
	return strings.ToLower(path.Join("/", strings.ReplaceAll(name, `\`, "/")))
}

// open can go by the stated size, because package zip fails a part that runs past it.
func (a archive) open(name string, limit uint64) (io.ReadCloser, *fault.Error) {
	file := a[partKey(name)]
	if file == nil {
		return nil, damaged("its part %s is missing", fault.Quote(name))
	}
	size := file.UncompressedSize64
	if size > limit {
		return nil, fault.New(fault.DataTooLarge, "the part %s is larger than the limit of %d MiB", fault.Quote(name), limit>>20).Suggest("Save the sheet as CSV.")
	}
	if size > harmlessBytes && size/maxExpansion > file.CompressedSize64 {
		return nil, fault.New(fault.DataTooLarge, "the part %s expands to %d MiB, more than the limit of %d times its stored size", fault.Quote(name), size>>20, maxExpansion).
			Suggest("If you trust the file, save the sheet as CSV.")
	}
	content, err := file.Open()
	if err != nil {
		return nil, unreadable(name, err)
	}
	return content, nil
}

// decode reads a small part whole.
func (a archive) decode(name string, into any) *fault.Error {
	content, refused := a.open(name, maxIndexBytes)
	if refused != nil {
		return refused
	}
	defer content.Close()
	err := xml.NewDecoder(content).Decode(into)
	if err == nil {
		_, err = io.Copy(io.Discard, content) // the checksum is compared at the end
	}
	if err != nil {
		return unreadable(name, err)
	}
	return nil
}

func unreadable(part string, cause error) *fault.Error {
	return damaged("its part %s cannot be read: %v", fault.Quote(part), cause)
}

// link leads from one part to another.
type link struct {
	ID     string `xml:"Id,attr"`
	Kind   string `xml:"Type,attr"`
	Target string `xml:"Target,attr"`
}

// links returns those of a part, or of the archive for "". Kinds lose their namespace, and targets start at the root.
func (a archive) links(part string) ([]link, *fault.Error) {
	folder, name := path.Split(part)
	var list struct {
		Links []link `xml:"Relationship"`
	}
	if err := a.decode(folder+"_rels/"+name+".rels", &list); err != nil {
		return nil, err
	}
	for i := range list.Links {
		l := &list.Links[i]
		if l.Kind = path.Base(l.Kind); !path.IsAbs(l.Target) {
			l.Target = path.Join(folder, l.Target)
		}
	}
	return list.Links, nil
}

func targetOf(links []link, kind string) string {
	for _, l := range links {
		if l.Kind == kind {
			return l.Target
		}
	}
	return ""
}

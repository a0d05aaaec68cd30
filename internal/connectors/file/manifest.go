package file

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
)

const manifestVersion = 1

// manifest is what one pipeline has committed in one folder. Replacing it is the commit.
type manifest struct {
	Version  int    `json:"version"`
	Pipeline string `json:"pipeline"`
	Epoch    int64  `json:"epoch"`
	// Files are named from the manifest's folder.
	Files map[string]*committed `json:"files"`
}

// committed is a file as it is once its last commit has been published.
type committed struct {
	Positions connector.Positions `json:"positions"`
	// Generation counts the commits that changed the file. The last one took it from Before to After.
	Generation int64       `json:"generation"`
	Before     format.Mark `json:"before"`
	After      format.Mark `json:"after"`
	// Appended says that it did so by adding bytes, not by replacing them all.
	Appended bool             `json:"appended,omitempty"`
	Spelling *format.Spelling `json:"spelling,omitempty"`
	// Untyped names the columns that have had only NULLs, whose type in the file is no commitment.
	Untyped []string `json:"untyped,omitempty"`
}

// readManifest returns nothing if there is none.
func readManifest(path connector.Path) ([]byte, error) {
	file, err := path.Open()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(file)
}

func parseManifest(name string, text []byte) (*manifest, error) {
	m := &manifest{Version: manifestVersion, Files: map[string]*committed{}}
	if text == nil {
		return m, nil
	}
	err := json.Unmarshal(text, m)
	if m.Version > manifestVersion {
		return nil, fault.New(fault.StoreNewer, "%s has version %d, and this release reads %d", name, m.Version, manifestVersion).At("path").
			Suggest("Use the release that wrote it.")
	}
	sound := err == nil && m.Files != nil
	for _, file := range m.Files {
		sound = sound && file != nil && file.Positions != nil
	}
	if !sound {
		return nil, fault.New(fault.SinkReplaced, "%s, which holds the pipeline's positions, is damaged", name).At("path").
			Suggest("Put it back, or remove it and the pipeline's files to copy everything again.")
	}
	return m, nil
}

// markOf takes a missing file for an empty one.
func markOf(path connector.Path) (format.Mark, error) {
	file, size, err := openSized(path)
	if errors.Is(err, fs.ErrNotExist) {
		return format.Mark{}, nil
	} else if err != nil {
		return format.Mark{}, err
	}
	defer func() { _ = file.Close() }()
	return format.MarkOf(file, size)
}

func replaced(name string, want, found format.Mark) *fault.Error {
	what := "has been replaced or changed"
	switch {
	case found.Length == 0:
		what = "has been removed or emptied"
	case found.Length > want.Length:
		what = "has been added to or replaced"
	}
	return fault.New(fault.SinkReplaced, "%s %s since this pipeline last wrote it", name, what).At("path").
		Suggest("Put it back as it was, or run with resync, which replaces it with a new copy of the stream.")
}

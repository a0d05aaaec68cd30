package file

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
)

const (
	positionVersion = 1
	// mostGone is how many files are remembered after they have left, in case they come back.
	mostGone = 1000
)

// position is how far each of a stream's files has been read.
type position struct {
	Version int `json:"version"`
	// Files go by fileKey.
	Files   map[string]*progress `json:"files"`
	Guesses format.Guesses       `json:"guesses"`
}

type progress struct {
	// Place covers all of a file that is not text, and Rows counts those that were sent from it.
	format.Place
	Rows int64 `json:"r,omitempty"`
	// Size and Time are the file's when it was last looked at, and Done says that nothing was left in it then.
	Size int64 `json:"z,omitempty"`
	Time int64 `json:"m,omitempty"`
	Done bool  `json:"d,omitempty"`
	Gone bool  `json:"g,omitempty"`
}

// fileKey is a hash because a name may hold a resolved value, which a position must not.
func fileKey(name string) string {
	sum := sha256.Sum256([]byte(filepath.ToSlash(filepath.Clean(name))))
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}

func (p *progress) saw(file *input) {
	p.Size, p.Time, p.Gone = file.size, file.modified, false
}

// started reports whether any row has been read. Until then nothing can be repeated or missed, whatever becomes of the file.
func (p *progress) started() bool { return p.Rows > 0 || (p.Line > 0 && p.Length > int64(p.Skip)) }

func (p *progress) unchanged(file *input) bool {
	return p.Size == file.size && p.Time == file.modified
}

func parsePosition(text connector.Position) (*position, error) {
	if text == "" {
		return &position{Version: positionVersion, Files: map[string]*progress{}, Guesses: format.Guesses{}}, nil
	}
	var p position
	err := json.Unmarshal([]byte(text), &p)
	if p.Version > positionVersion && p.Files != nil {
		return nil, fault.New(fault.StoreNewer, "the position has version %d, and this release reads %d", p.Version, positionVersion).Suggest("Use the release that wrote it.")
	}
	if err != nil || p.Files == nil || p.Guesses == nil || slices.Contains(slices.Collect(maps.Values(p.Files)), nil) {
		return nil, fault.New(fault.SourceReplaced, "the stream's position is not one in files").At("path")
	}
	return &p, nil
}

func (p *position) text() connector.Position {
	text, _ := json.Marshal(p) // it holds only text and numbers
	return connector.Position(text)
}

// forgetOldest keeps the position from growing with every file that there has ever been.
func (p *position) forgetOldest() {
	var gone []string
	for key, file := range p.Files {
		if file.Gone {
			gone = append(gone, key)
		}
	}
	slices.SortFunc(gone, func(a, b string) int { return cmp.Or(cmp.Compare(p.Files[b].Time, p.Files[a].Time), cmp.Compare(a, b)) })
	for _, key := range gone[min(len(gone), mostGone):] {
		delete(p.Files, key)
	}
}

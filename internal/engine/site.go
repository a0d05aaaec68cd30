package engine

import (
	"strings"

	"github.com/penstock-io/penstock/fault"
)

// Site is where a block of settings stands in the pipeline file.
type Site struct {
	Path string
	// Moved holds the pointer of each setting that stands elsewhere, as one that a stream overrides does.
	Moved map[string]string
}

// Place points a copy of the error at the setting that it is about, unless it points into a data file.
func (s Site) Place(err *fault.Error) *fault.Error {
	placed := *err
	if placed.Fix != nil {
		placed.Fix = new(*placed.Fix)
		placed.Fix.ConfigPath = s.Pointer(placed.Fix.ConfigPath)
	}
	if placed.File == "" || placed.ConfigPath != "" {
		placed.ConfigPath = s.Pointer(placed.ConfigPath)
	}
	return &placed
}

// Pointer places one that starts at the block.
func (s Site) Pointer(relative string) string {
	key, _, _ := strings.Cut(strings.TrimPrefix(relative, "/"), "/")
	if moved, elsewhere := s.Moved[key]; elsewhere {
		return moved + relative[1+len(key):]
	}
	return s.Path + relative
}

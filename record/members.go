package record

import (
	"slices"
	"unicode"
	"unicode/utf8"
)

// Members says which columns hold the members of one JSON value, including those that no row at hand has.
// The first pattern that fits a name decides.
type Members []Pattern

// Pattern fits column names. Dead letters store it.
type Pattern struct {
	Name string `json:"name"`
	// Prefix fits the names that go on after Name and, with Camel, do so with a new word.
	Prefix bool `json:"prefix,omitempty"`
	Camel  bool `json:"camel,omitempty"`
	// Other says that the names that it fits are no members.
	Other bool `json:"other,omitempty"`
}

// Has reports whether the column is a member.
func (m Members) Has(name string) bool {
	return m.HasFolded(name, func(name string) string { return name })
}

// HasFolded is Has where names that fold alike are the same.
func (m Members) HasFolded(name string, fold func(string) string) bool {
	i := slices.IndexFunc(m, func(p Pattern) bool {
		if !p.Prefix || len(name) < len(p.Name) {
			return fold(name) == fold(p.Name)
		}
		next, size := utf8.DecodeRuneInString(name[len(p.Name):])
		return fold(name[:len(p.Name)]) == fold(p.Name) && (!p.Camel || (size > 0 && !unicode.IsLower(next)))
	})
	return i >= 0 && !m[i].Other
}

// Whole is a JSON value that was opened into columns. A member that it lacks is gone, not left unsaid.
type Whole struct {
	Members Members
	// Unsaid marks the rows in which the value itself was absent.
	Unsaid Bitmap
}

// Take is Whole for the listed rows.
func (w Whole) Take(rows []int) Whole {
	taken := Whole{Members: w.Members}
	for i := 0; i < len(rows) && len(w.Unsaid) > 0; i++ {
		if w.Unsaid.Has(rows[i]) {
			taken.Unsaid.Set(i)
		}
	}
	return taken
}

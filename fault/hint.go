package fault

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Nearest returns the one choice that name is most likely a misspelling of.
// It returns "" when none is close or two are equally close.
func Nearest(name string, choices []string) string {
	const longestName = 128
	if len(name) > longestName {
		return ""
	}
	typed := squash(name)
	best, bestDistance := "", min(len(typed)/3, 3)+1
	for _, choice := range choices {
		if len(choice) > longestName {
			continue
		}
		switch d := editDistance(typed, squash(choice)); {
		case d < bestDistance:
			best, bestDistance = choice, d
		case d == bestDistance:
			best = ""
		}
	}
	return best
}

// Choose words a suggestion for a name that is not among the choices.
func Choose(name string, choices []string) string {
	const mostListed = 30
	if nearest := Nearest(name, choices); nearest != "" {
		return fmt.Sprintf("Did you mean %q?", nearest)
	}
	if len(choices) == 0 {
		return "There are none to choose from."
	}
	if len(choices) > mostListed {
		return fmt.Sprintf("Use one of: %s and %d more.", strings.Join(choices[:mostListed], ", "), len(choices)-mostListed)
	}
	return "Use one of: " + strings.Join(choices, ", ") + "."
}

// Quote shows a user's value in a message, cut to a readable length.
func Quote[T string | []byte](value T) string {
	const longest = 60
	return strconv.Quote(Cut(string(value[:min(len(value), longest+1)]), longest))
}

// Cut shortens text to about so many bytes, and marks that with an ellipsis.
func Cut(text string, length int) string {
	if len(text) <= length {
		return text
	}
	for length > 0 && !utf8.RuneStart(text[length]) {
		length--
	}
	return text[:length] + "…"
}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

func squash(name string) []rune { return []rune(separators.Replace(strings.ToLower(name))) }

// editDistance counts insertions, deletions, substitutions and swaps of neighbours.
func editDistance(a, b []rune) int {
	older, previous, current := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range previous {
		previous[j] = j
	}
	for i := 1; i <= len(a); i++ {
		current[0] = i
		for j := 1; j <= len(b); j++ {
			substitution := previous[j-1]
			if a[i-1] != b[j-1] {
				substitution++
			}
			current[j] = min(previous[j]+1, current[j-1]+1, substitution)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				current[j] = min(current[j], older[j-2]+1)
			}
		}
		older, previous, current = previous, current, older
	}
	return previous[len(b)]
}

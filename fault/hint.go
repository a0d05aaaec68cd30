package fault

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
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
		// A name and its negation are close in spelling only.
		negation, _ := strings.CutSuffix(string(typed), string(squash(choice)))
		if len(choice) > longestName || slices.Contains([]string{"no", "not", "non", "un"}, negation) {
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
	listed := slices.Clone(choices[:min(len(choices), mostListed)])
	for i, choice := range listed {
		// A column's name is data, and must not read as part of the advice.
		if !isWord(choice, "_-.") {
			listed[i] = Quote(choice)
		}
	}
	if len(choices) > mostListed {
		return fmt.Sprintf("Use one of: %s and %d more.", strings.Join(listed, ", "), len(choices)-mostListed)
	}
	return "Use one of: " + strings.Join(listed, ", ") + "."
}

func isWord(text, alsoAllowed string) bool {
	return len(text) <= longestQuote && !strings.ContainsFunc(text, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(alsoAllowed, r)
	})
}

// Redacted returns a copy of e in which each text that may come from a config or from data has passed through redact.
func (e *Error) Redacted(redact func(string) string) *Error {
	shown := *e
	for _, text := range []*string{&shown.Message, &shown.Suggestion, &shown.File, &shown.Stream, &shown.Field} {
		*text = redact(*text)
	}
	// Programs follow the pointer, so a password that is spelt like one of its keys leaves it alone.
	keys := strings.Split(e.ConfigPath, "/")
	for i, key := range keys {
		if !isWord(key, "_") {
			keys[i] = redact(key)
		}
	}
	shown.ConfigPath = strings.Join(keys, "/")
	return &shown
}

const longestQuote = 60

// Quote shows a user's value in a message, cut to a readable length.
func Quote[T string | []byte](value T) string {
	return strconv.Quote(Cut(string(value[:min(len(value), longestQuote+1)]), longestQuote))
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

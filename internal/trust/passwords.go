package trust

import (
	"regexp"
	"strings"
	"sync"
)

// passwordPatterns each capture a password. Where one ends is a guess in a malformed URL or an unparsed config, so there are several.
var passwordPatterns = sync.OnceValue(func() (patterns []*regexp.Regexp) {
	const login, key = `://[^/\s:]*:`, `(?i:password|passwd|pwd)[ \t]*=[ \t]*`
	for _, pattern := range []string{
		login + `([^@\n]+)@`, login + `([^\s"]+)@`,
		`:([^\s"':]+)@(?:tcp|unix)\(`, // as Go's MySQL driver has it
		key + `'+((?:\\.|[^'\\\n])+)'`, key + `([^\s'"=][^\s"]*)`, key + `([^\s'"=][^\s"'&;,}]*)`,
	} {
		patterns = append(patterns, regexp.MustCompile(pattern))
	}
	return patterns
})

// portBeforeKey is a URL without a login, up to the next key on its line. An @ in a later value must not make its port the start of a password.
var portBeforeKey = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`://[\w.-]+:\d{1,5}(?:/[^\s@]*)?["']?\}*(,\s+["']?\w+["']?:)`)
})

// passwordsIn returns the passwords of the URLs and key=value connection strings in text, as written and as meant.
func passwordsIn(text string) (passwords []string) {
	if !strings.ContainsAny(text, "@=") {
		return nil
	}
	text = portBeforeKey().ReplaceAllString(text, "$1")
	for _, pattern := range passwordPatterns() {
		for _, match := range pattern.FindAllStringSubmatch(text, -1) {
			passwords = append(passwords, match[1])
			for _, escaping := range escapings {
				if meant := escaping.undo(match[1]); meant != match[1] {
					passwords = append(passwords, meant)
				}
			}
		}
	}
	return passwords
}

var directive = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\{[^}\n]*\}`) })

// AddPasswordsIn hides the passwords that are written out in a config or an argument, even in one that does not parse.
// It is for text that whoever is answered wrote, or may read.
func (s *Secrets) AddPasswordsIn(text string) {
	const gap = "\x00"
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, password := range passwordsIn(directive().ReplaceAllLiteralString(text, gap)) {
		for literal := range strings.SplitSeq(password, gap) {
			if len(literal) >= shortestSecret {
				s.readable.add(spellings(literal))
			}
		}
	}
}

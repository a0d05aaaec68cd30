package main

import (
	"fmt"
	"os"
	"strings"
	"syscall"
)

// releaseStartUpPages unmaps what the libraries touched of the binary as they started, most of which no command uses again.
// It stays in the kernel's cache, and a page that is needed is mapped again.
func releaseStartUpPages() {
	mappings, _ := os.ReadFile("/proc/self/smaps") // without them the pages merely stay
	var start, end uintptr
	for line := range strings.Lines(string(mappings)) {
		switch words := strings.Fields(line); {
		case len(words) < 2:
		case !strings.HasSuffix(words[0], ":"):
			if start, end = 0, 0; (words[1] == "r-xp" || words[1] == "r--p") && strings.Contains(line, " /") {
				_, _ = fmt.Sscanf(words[0], "%x-%x", &start, &end) // the kernel wrote them
			}
		// A page that a loader or a debugger has changed could not be read back from the file.
		case words[0] == "Anonymous:" && words[1] == "0" && end > start:
			_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, start, end-start, syscall.MADV_DONTNEED)
		}
	}
}

package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/penstock-io/penstock/internal/op"
)

// progressBar redraws one line of a terminal.
type progressBar struct {
	terminal *os.File
	drawn    bool
}

// newProgressBar returns nil unless w is a terminal.
func newProgressBar(w io.Writer) *progressBar {
	if file, ok := w.(*os.File); ok && isTerminal(file) && os.Getenv("TERM") != "dumb" {
		return &progressBar{terminal: file}
	}
	return nil
}

// eraseLine leaves the cursor at the line's start, so that other output overwrites the bar.
const eraseLine = "\r\x1b[K"

func (b *progressBar) draw(p op.Progress) {
	const worthShowing = 200 * time.Millisecond
	if p.Elapsed < worthShowing {
		return
	}
	line := []rune(progressLine(p))
	if width, _, err := term.GetSize(int(b.terminal.Fd())); err == nil && width > 1 {
		line = line[:min(len(line), width-1)]
	}
	b.drawn = true
	fmt.Fprint(b.terminal, eraseLine+string(line)+"\r")
}

func progressLine(p op.Progress) string {
	const cells = 24
	line := fmt.Sprintf("%s rows  %s rows/s  %s", op.Number(p.Rows), op.Number(int64(float64(p.Rows)/p.Elapsed.Seconds())), p.Elapsed.Round(time.Second))
	if p.Share == 0 {
		return line
	}
	full := int(p.Share * cells)
	return fmt.Sprintf("%s%s %3d%%  %s", strings.Repeat("█", full), strings.Repeat("░", cells-full), int(p.Share*100), line)
}

func (b *progressBar) erase() {
	if b != nil && b.drawn {
		fmt.Fprint(b.terminal, eraseLine)
	}
}

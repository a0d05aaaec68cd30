package csv

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/penstock-io/penstock/internal/property"
	"github.com/penstock-io/penstock/internal/simd"
	"github.com/penstock-io/penstock/record"
)

// byteByByte describes each cell, row end and fault of comma-separated text, in the plainest way.
func byteByByte(text string, spaced bool) (events []string) {
	for lines, inRow := 0, false; text != "" || inRow; {
		var value string
		rest, quoted := strings.CutPrefix(text, `"`)
		for quoted {
			piece, after, closed := strings.Cut(rest, `"`)
			if !closed {
				return append(events, fmt.Sprint("unclosed ", lines))
			}
			var doubled bool
			value += piece
			if rest, doubled = strings.CutPrefix(after, `"`); !doubled {
				break
			}
			value += `"`
		}
		end := strings.IndexAny(rest+",", ",\r\n")
		if quoted && end > 0 {
			return append(events, fmt.Sprint("trailing ", lines))
		}
		events, lines = append(events, fmt.Sprintf("%t %q", quoted, value+rest[:end])), lines+strings.Count(value, "\n")
		if text, inRow = strings.CutPrefix(rest[end:], ","); inRow {
			if spaced {
				text = strings.TrimPrefix(text, " ")
			}
			continue
		}
		if text != "" {
			text, lines = strings.TrimPrefix(strings.TrimPrefix(text, "\r"), "\n"), lines+1
		}
		events = append(events, fmt.Sprint("row ", lines, len(text)))
	}
	return events
}

func scanned(text string, spaced bool) (events []string) {
	s := scanner{syntax: newSyntax(',', spaced), data: []byte(text)}
	for s.at < len(s.data) {
		cells, err := s.row(nil, max(len(text), record.MaxColumns))
		for _, c := range cells {
			quoted, value := s.quoted(c), s.value(c)
			events = append(events, fmt.Sprintf("%t %q", quoted, s.data[value.Start:value.End]))
		}
		switch {
		case err == nil:
			events = append(events, fmt.Sprint("row ", s.lines, len(text)-s.at))
		case strings.Contains(err.Message, "never closed"):
			return append(events, fmt.Sprint("unclosed ", s.lines))
		default:
			return append(events, fmt.Sprint("trailing ", s.lines))
		}
	}
	return events
}

func TestScannerAgreesWithReadingByteByByte(t *testing.T) {
	pieces := rapid.SampledFrom([]string{`"`, `""`, `,"`, `",`, `, "`, `,"a""b",`, "\"\r\n", ",", " ", "\r", "\n", "\r\n", "a", `5" x`, "\x00"})
	property.Check(t, func(r *rapid.T) {
		text, spaced := strings.Join(rapid.SliceOf(pieces).Draw(r, "pieces"), ""), rapid.Bool().Draw(r, "spaced")
		// Each of the first bytes comes to stand at the edge of a block, and of a window.
		for _, edge := range []int{simd.BlockBytes, windowBlocks * simd.BlockBytes} {
			for before := range min(len(text)+1, 24) {
				moved := strings.Repeat("x", edge-before-1) + "," + text
				if got, want := scanned(moved, spaced), byteByByte(moved, spaced); !slices.Equal(got, want) {
					r.Fatalf("%d before %d:\n got %q\nwant %q", before, edge, got[1:], want[1:])
				}
			}
		}
	})
}

func FuzzScannerAgreesWithReadingByteByByte(f *testing.F) {
	for _, seed := range append(seeds, ",") {
		f.Add(seed, uint16(3000), true)
	}
	f.Fuzz(func(t *testing.T, text string, times uint16, spaced bool) {
		text = strings.Repeat(text, min(int(times), 5000/(len(text)+1))+1)
		if got, want := scanned(text, spaced), byteByByte(text, spaced); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

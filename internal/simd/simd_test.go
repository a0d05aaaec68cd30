package simd

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/penstock-io/penstock/internal/property"
)

func someBytes(least, most int) *rapid.Generator[[]byte] {
	return rapid.SliceOfN(rapid.OneOf(rapid.SampledFrom([]byte("\"\"\\,\r\na \xa2")), rapid.Byte()), least, most)
}

func TestMarksHaveABitForEachByte(t *testing.T) {
	property.Check(t, func(r *rapid.T) {
		want := make([]Marks, rapid.IntRange(0, 3).Draw(r, "blocks"))
		data := someBytes(len(want)*BlockBytes, len(want)*BlockBytes).Draw(r, "data")
		delimiter := someBytes(1, 1).Draw(r, "delimiter")[0]
		for i, b := range data {
			m, bit := &want[i/BlockBytes], uint64(1)<<(i%BlockBytes)
			if b == '"' {
				m.Quotes |= bit
			}
			if b == '\n' {
				m.LineFeeds |= bit
			}
			if b == '\n' || b == '\r' || b == delimiter {
				m.Ends |= bit
			}
		}
		for _, mark := range []func([]Marks, []byte, byte){Mark, markWords} {
			got := make([]Marks, len(want))
			if mark(got, data, delimiter); !slices.Equal(got, want) {
				r.Fatalf("got %x, want %x", got, want)
			}
		}
	})
}

func TestUndoubleChangesOnlyItsText(t *testing.T) {
	const after = `""next cell""....`
	property.Check(t, func(r *rapid.T) {
		want := someBytes(rapid.IntRange(0, 40).Draw(r, "least"), 80).Draw(r, "text")
		doubled := bytes.ReplaceAll(want, []byte(`"`), []byte(`""`))
		data := slices.Concat(doubled, []byte(after))
		if got := data[:Undouble(data[:len(doubled)])]; !bytes.Equal(got, want) || string(data[len(doubled):]) != after {
			r.Fatalf("got %q in %q, want %q", got, data, want)
		}
	})
}

func TestAppendEscapedStaysWithinCapacity(t *testing.T) {
	escaper := strings.NewReplacer(`"`, `\"`, `\`, `\\`)
	isControl := func(b byte) bool { return b < ' ' }
	property.Check(t, func(r *rapid.T) {
		text := someBytes(rapid.IntRange(0, 30).Draw(r, "least"), 40).Draw(r, "text")
		if rapid.Bool().Draw(r, "printable") {
			text = slices.DeleteFunc(text, isControl)
		}
		spare, room := someBytes(6, 12).Draw(r, "spare"), rapid.IntRange(1, 200).Draw(r, "room")
		text = slices.Clip(slices.Concat(text, spare))[:len(text)]
		memory := bytes.Repeat([]byte{'.'}, 256)
		got, ok := AppendEscaped(memory[:1:room], text)
		want := "."
		if ok {
			want += escaper.Replace(string(text))
		}
		if string(got) != want || len(bytes.Trim(memory[room:], ".")) > 0 {
			r.Fatalf("got %q in %q, want %q", got, memory, want)
		}
		if ok != (isFast() && len(spare) >= 8 && room > 2*len(text)+16 && !slices.ContainsFunc(text, isControl)) {
			r.Fatalf("it reports %t", ok)
		}
	})
}

// roomyText returns text with enough capacity for the fast way, and other bytes in it.
func roomyText(r *rapid.T, text []byte) []byte {
	return slices.Clip(slices.Concat(text, someBytes(8, 8).Draw(r, "spare")))[:len(text)]
}

func TestAppendDoubledDoublesQuotesAndNoticesWhatNeedsThem(t *testing.T) {
	property.Check(t, func(r *rapid.T) {
		text, delimiter := roomyText(r, someBytes(rapid.IntRange(0, 20).Draw(r, "least"), 40).Draw(r, "text")), someBytes(1, 1).Draw(r, "delimiter")[0]
		memory, room := bytes.Repeat([]byte{'.'}, 256), 1+2*len(text)+16
		got, special, ok := AppendDoubled(memory[:1:room], text, delimiter)
		want, wantSpecial := ".", false
		if ok {
			want, wantSpecial = "."+strings.ReplaceAll(string(text), `"`, `""`), bytes.ContainsAny(text, "\"\r\n") || bytes.IndexByte(text, delimiter) >= 0
		}
		if string(got) != want || special != wantSpecial || ok != isFast() || len(bytes.Trim(memory[room:], ".")) > 0 {
			r.Fatalf("got %q, %t and %t in %q", got, special, ok, memory)
		}
	})
}

// someEscapes draws the pieces of a JSON string, none of which ends inside an escape.
func someEscapes(r *rapid.T, others ...string) []string {
	pieces := append([]string{`\"`, `\"`, "a", "é", "/", "plain words"}, others[:rapid.IntRange(0, len(others)).Draw(r, "others")]...)
	return rapid.SliceOfN(rapid.SampledFrom(pieces), rapid.IntRange(0, 30).Draw(r, "least"), 40).Draw(r, "pieces")
}

func TestAppendUnescapedTakesOnlyEscapedQuotes(t *testing.T) {
	property.Check(t, func(r *rapid.T) {
		pieces := someEscapes(r, `\\`, `\n`)
		text := roomyText(r, []byte(strings.Join(pieces, "")))
		memory, room := bytes.Repeat([]byte{'.'}, 512), 1+len(text)+16
		got, ok := AppendUnescaped(memory[:1:room], text)
		want := "."
		if ok {
			want += strings.ReplaceAll(string(text), `\"`, `"`)
		}
		if string(got) != want || ok != (isFast() && !slices.Contains(pieces, `\\`) && !slices.Contains(pieces, `\n`)) || len(bytes.Trim(memory[room:], ".")) > 0 {
			r.Fatalf("got %q and %t in %q", got, ok, memory)
		}
	})
}

func TestSkipStringStopsBetweenPiecesAndPassesNoEnd(t *testing.T) {
	property.Check(t, func(r *rapid.T) {
		pieces := someEscapes(r, `"`, `\\`, "\x1f", `\x`)
		text, limit := []byte(strings.Join(pieces, "")), 0
		for _, piece := range pieces {
			if piece == `"` || piece == "\x1f" || piece == `\x` || piece == `\\` {
				break
			}
			limit += len(piece)
		}
		for _, skip := range []func([]byte) int{SkipString, skipStringWords} {
			if at := skip(text); at > limit || (at > 0 && text[at-1] == '\\') || (at+32 <= len(text) && !bytes.ContainsAny(text[at:at+1], "\"\\\x1f")) {
				r.Fatalf("it stops at %d of %q", at, text)
			}
		}
	})
}

func TestValidUTF8AgreesWithTheStandardLibrary(t *testing.T) {
	edges := []byte{0, 0x7f, 0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbf, 0xc0, 0xc1, 0xc2, 0xdf, 0xe0, 0xe1, 0xec, 0xed, 0xee, 0xef, 0xf0, 0xf1, 0xf3, 0xf4, 0xf5, 0xff}
	const length = 77
	for _, at := range []int{0, 1, 30, 33, 44, 65, length - 4} {
		text := bytes.Repeat([]byte{'a'}, length)
		for n := range len(edges) * len(edges) * len(edges) * len(edges) {
			for i := range 4 {
				text[at+i], n = edges[n%len(edges)], n/len(edges)
			}
			if ValidUTF8(text) != utf8.Valid(text) {
				t.Fatalf("it is wrong about % x at %d", text[at:at+4], at)
			}
		}
	}
}

func FuzzValidUTF8(f *testing.F) {
	f.Add([]byte(strings.Repeat("aé€🌊", 9)))
	f.Fuzz(func(t *testing.T, text []byte) {
		if ValidUTF8(text) != utf8.Valid(text) {
			t.Fatal("it disagrees with the standard library")
		}
	})
}

func isFast() bool {
	_, fast := AppendEscaped(make([]byte, 0, 64), make([]byte, 0, 64))
	return fast
}

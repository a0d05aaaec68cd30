package simd

import (
	"bytes"
	"slices"
	"strings"
	"testing"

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
	_, fast := AppendEscaped(make([]byte, 0, 64), make([]byte, 0, 64))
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
		if ok != (fast && len(spare) >= 8 && room > 2*len(text)+16 && !slices.ContainsFunc(text, isControl)) {
			r.Fatalf("it reports %t", ok)
		}
	})
}

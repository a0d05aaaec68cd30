package child

import (
	"strings"
	"testing"
)

func TestATailNeverStartsWithinAWordOrHidesThatSomethingWasSaid(t *testing.T) {
	long, endless := strings.Repeat("x", 3000), strings.Repeat("x", 20_000)
	for written, want := range map[string]string{"a\nb\n": "a\nb", long: long, long + "\nlast": "last", endless + " end": "…end", endless: "…"} {
		var tail Tail
		if _, _ = tail.Write([]byte(written)); tail.String() != want {
			t.Errorf("got %.40q, want %.40q", tail.String(), want)
		}
	}
}

package format

import "testing"

func TestTheQuickWayToANumbersTypesAgreesWithTheFullOne(t *testing.T) {
	var check func(text string, more int)
	check = func(text string, more int) {
		var quick, full Guess
		if got, want := quick.NumberTypes([]byte(text)), full.anyNumberTypes([]byte(text)); got != want || quick != full {
			t.Fatalf("%q: got %b and %+v, want %b and %+v", text, got, quick, want, full)
		}
		for i := 0; more > 0 && i < len("-.09e:"); i++ {
			check(text+"-.09e:"[i:i+1], more-1)
		}
	}
	check("", 6)
	check("99999999999999999", 4)
	check("-92233720368547758", 4)
}

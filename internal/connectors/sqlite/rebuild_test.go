package sqlite

import (
	"strings"
	"testing"
)

func FuzzRetypingChangesOnlyAType(f *testing.F) {
	f.Add(`CREATE TABLE "t" (id integer primary key, [a,b] /* ( */ decimal(12, 2) not null default (1), 'c', d unsigned big int check (d in (1, 2)))`, uint8(1))
	f.Fuzz(func(t *testing.T, definition string, place uint8) {
		const name = "\x01type\x01"
		changed, found := retyped(definition, int(place), name)
		if before, after, _ := strings.Cut(changed, " "+name+" "); found && !strings.Contains(definition, name) &&
			(!strings.HasPrefix(definition, before) || !strings.HasSuffix(definition[len(before):], after)) {
			t.Errorf("got %s", changed)
		}
	})
}

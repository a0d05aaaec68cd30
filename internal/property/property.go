// Package property runs seeded property tests, and draws the rows for them.
package property

import (
	"encoding/json"
	"flag"
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/penstock-io/penstock/record"
)

// Check is rapid.Check with a fixed seed, unless RAPID_SEED or -rapid.seed gives another.
func Check(t *testing.T, holds func(*rapid.T)) {
	t.Helper()
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		if err := flag.Set("rapid.seed", "1"); err != nil {
			t.Fatal(err)
		}
		if err := flag.Set("rapid.checks", "500"); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, holds)
}

// Text draws any text, and often the characters that formats treat specially.
func Text() *rapid.Generator[string] {
	return rapid.OneOf(rapid.String(), rapid.StringOf(rapid.RuneFrom([]rune("\",;\t|\r\n \\a1é\x00\uFEFF{}[]"))))
}

// Decimal draws number literals of any size.
func Decimal() *rapid.Generator[string] {
	return rapid.StringMatching(`-?(0|[1-9][0-9]{0,25})(\.[0-9]{1,20})?(e[+-][0-9]{1,2})?`)
}

// Batch draws rows with a column of every type, the first of which is never NULL.
func Batch(t *rapid.T) *record.Batch {
	fields := []record.Field{{Name: "id", Type: record.Int}}
	for _, name := range record.TypeNames() {
		kind, _ := record.TypeNamed(name)
		fields = append(fields, record.Field{Name: name, Type: kind})
	}
	schema, err := record.NewSchema(fields)
	if err != nil {
		t.Fatal(err)
	}
	batch := record.NewBatch("", schema, 0)
	batch.Rows = rapid.IntRange(1, 8).Draw(t, "rows")
	for row := range batch.Rows {
		batch.Columns[0].AppendInt(int64(row))
		for i := 1; i < len(fields); i++ {
			appendAny(t, &batch.Columns[i])
		}
	}
	return batch
}

func appendAny(t *rapid.T, c *record.Column) {
	const days = 100_000_000
	between := func(least, most int64) int64 { return rapid.Int64Range(least, most).Draw(t, c.Type.String()) }
	if rapid.IntRange(0, 5).Draw(t, "null") == 5 {
		c.AppendNull()
		return
	}
	switch c.Type {
	case record.String:
		c.AppendString(Text().Draw(t, "text"))
	case record.Bool:
		c.AppendInt(between(0, 1))
	case record.Int:
		c.AppendInt(rapid.Int64().Draw(t, "int"))
	case record.Float:
		c.AppendFloat(rapid.Float64().Draw(t, "float"))
	case record.Decimal:
		c.AppendString(Decimal().Draw(t, "decimal"))
	case record.Bytes:
		c.AppendBytes(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes"))
	case record.Date:
		c.AppendInt(between(-days, days))
	case record.Time:
		c.AppendInt(between(0, record.MicrosPerDay))
	case record.Timestamp, record.TimestampTZ:
		c.AppendInt(between(-days*record.MicrosPerDay, days*record.MicrosPerDay))
	case record.UUID:
		c.AppendBuilt(record.AppendUUID(c.Data, rapid.SliceOfN(rapid.Byte(), 16, 16).Draw(t, "uuid")))
	case record.JSON:
		text, _ := json.Marshal(Text().Draw(t, "member")) // text always marshals
		c.AppendString(fmt.Sprintf(`{"k":[%s,%s,null]}`, text, Decimal().Draw(t, "number")))
	}
}

// Declaration is the setting that gives Batch's columns their types.
func Declaration() string {
	types := map[string]string{}
	for _, name := range record.TypeNames() {
		types[name] = name
	}
	text, _ := json.Marshal(types) // text always marshals
	return `"columns":` + string(text)
}

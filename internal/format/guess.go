package format

import (
	"encoding/json"
	"slices"

	"github.com/penstock-io/penstock/record"
)

// Guess is what a column's values could all be. The zero value is a column without any.
type Guess struct {
	// Seen says that there is a value other than NULL.
	Seen bool
	// Fits is the types that hold every value seen.
	Fits Types
	// Raw says that the format does not tell strings from other values.
	Raw bool

	wholeDigits, scale int
}

// Guesses holds them by column. It can be stored.
type Guesses map[string]Guess

// storedGuess names types, since their numbers may change.
type storedGuess struct {
	Fits        []string `json:"fits"`
	Raw         bool     `json:"raw,omitempty"`
	WholeDigits int      `json:"digits,omitempty"`
	Scale       int      `json:"scale,omitempty"`
}

// MarshalJSON writes fits as null for a column without values.
func (g Guess) MarshalJSON() ([]byte, error) {
	stored := storedGuess{Raw: g.Raw, WholeDigits: g.wholeDigits, Scale: g.scale}
	if g.Seen {
		stored.Fits = []string{}
	}
	for _, t := range narrowestFirst {
		if g.Fits&Only(t) != 0 {
			stored.Fits = append(stored.Fits, t.String())
		}
	}
	return json.Marshal(stored)
}

// UnmarshalJSON undoes MarshalJSON.
func (g *Guess) UnmarshalJSON(text []byte) error {
	var stored storedGuess
	err := json.Unmarshal(text, &stored)
	*g = Guess{Seen: stored.Fits != nil, Raw: stored.Raw, wholeDigits: stored.WholeDigits, scale: stored.Scale}
	for _, t := range narrowestFirst {
		if slices.Contains(stored.Fits, t.String()) {
			g.Fits |= Only(t)
		}
	}
	return err
}

// Types is a set of types.
type Types uint16

// Only returns the set of one type.
func Only(t record.Type) Types { return 1 << t }

// Add notes a value that fits these types.
func (g *Guess) Add(fits Types) {
	if !g.Seen {
		g.Seen, g.Fits = true, fits
	}
	g.Fits &= fits
}

// NumberTypes returns the types that hold a number literal, and notes its digits.
// One pass settles the usual literal, which is short and has no exponent.
func (g *Guess) NumberTypes(text []byte) Types {
	const alwaysInt = 18
	digits := text
	if len(text) > 0 && text[0] == '-' {
		digits = text[1:]
	}
	whole := len(digits)
	for i, c := range digits {
		if c-'0' > 9 {
			if c != '.' || whole < i || i == len(digits)-1 {
				return g.anyNumberTypes(text)
			}
			whole = i
		}
	}
	if whole == 0 || whole > alwaysInt {
		return g.anyNumberTypes(text)
	}
	fits, scale := Only(record.Decimal), max(len(digits)-whole-1, 0)
	if digits[0] == '0' {
		if whole--; whole > 0 || string(text) == "-0" {
			return g.anyNumberTypes(text)
		}
	}
	if scale == 0 {
		fits |= Only(record.Int)
	}
	g.wholeDigits, g.scale = max(g.wholeDigits, whole), max(g.scale, scale)
	return fits
}

func (g *Guess) anyNumberTypes(text []byte) Types {
	if value, ok := record.ParseInt(text); ok {
		digits := len(text)
		if value <= 0 {
			digits--
		}
		g.wholeDigits = max(g.wholeDigits, digits)
		return Only(record.Int) | Only(record.Decimal)
	}
	number, ok := record.SplitNumber(text)
	if !ok {
		return 0
	}
	g.wholeDigits, g.scale = max(g.wholeDigits, number.WholeDigits()), max(g.scale, number.Scale())
	return Only(record.Decimal)
}

func (g Guess) merge(other Guess) Guess {
	if other.Seen {
		g.Add(other.Fits)
	}
	g.Raw = g.Raw || other.Raw
	g.wholeDigits, g.scale = max(g.wholeDigits, other.wholeDigits), max(g.scale, other.scale)
	return g
}

var narrowestFirst = [...]record.Type{
	record.Bool, record.Int, record.Decimal, record.Date, record.Time, record.Timestamp, record.TimestampTZ, record.UUID, record.String, record.JSON,
}

// Field is the narrowest that holds the values.
func (g Guess) Field(name string) record.Field {
	if !g.Seen {
		return record.Field{Name: name, Untyped: true}
	}
	for _, t := range narrowestFirst {
		if g.Fits&Only(t) == 0 {
			continue
		}
		if t == record.Decimal {
			return record.Field{Name: name, Type: t, Precision: max(g.wholeDigits+g.scale, 1), Scale: g.scale}
		}
		return record.Field{Name: name, Type: t, Raw: g.Raw && t == record.String}
	}
	return record.Field{Name: name, Type: record.JSON, Mixed: true}
}

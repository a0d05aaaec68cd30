package deadletter

import (
	"bytes"
	"encoding/binary"
	"strconv"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// looseKey is the same for two keyValues that a cast, a column's type or a collation may take for one.
// Whether they do is not known here, so a match is only ever a reason for doubt.
func looseKey(dst, value []byte) []byte {
	for len(value) > 0 {
		end := len(value) - 4
		start := end - int(binary.BigEndian.Uint32(value[end:]))
		dst, value = append(appendLoose(dst, value[start:end]), 0), value[:start]
	}
	return dst
}

func appendLoose(dst, text []byte) []byte {
	// A column of JSON has its strings in quotes.
	text = bytes.TrimFunc(text, func(r rune) bool { return r == '"' || unicode.IsSpace(r) })
	if _, whole := record.ParseInt(text); whole {
		return append(dst, text...)
	}
	if kind, value, ok := record.ParseTemporal(text); ok {
		if kind == record.Date {
			value *= record.MicrosPerDay
		}
		return strconv.AppendInt(append(dst, '@'), value, 10)
	}
	if len(text) <= len("false") || len(bytes.Trim(text, "0123456789+-.eE")) == 0 {
		for _, kind := range []record.Type{record.Int, record.Bool, record.Float} {
			switch column := record.NewColumn(kind, 1); {
			case column.AppendParsed(text) != nil:
			case kind == record.Float:
				return record.AppendFloat(dst, column.Floats[0])
			default:
				return strconv.AppendInt(dst, column.Ints[0], 10)
			}
		}
	}
	if !bytes.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII }) {
		return append(dst, bytes.ToLower(text)...)
	}
	for _, r := range cases.Fold().String(norm.NFKD.String(string(text))) {
		if !unicode.Is(unicode.Mn, r) {
			dst = append(dst, string(r)...)
		}
	}
	return dst
}

func (l *Letter) doubt() { l.Doubtful, l.Held = true, lookAlike() }

func (k *Keeper) doubt(l *Letter) {
	if !l.Doubtful {
		l.doubt()
		k.newDoubts[l.id] = true
		k.touch(l)
	}
}

func lookAlike() *fault.Error {
	return heldBack("Look in the sink. If that is another row, replay the letter by its id; if it is the same one, discard the letter.",
		"a row that may be newer has its key in another spelling")
}

package mysql

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/penstock-io/penstock/fault"
)

// The log has text in its column's character set. The server is asked to convert it, as it does for a snapshot,
// because its tables differ here and there from the standards of the same names.

type charsets struct {
	conn        *conn
	byCollation map[uint64]*charset
}

type charset struct {
	conn *conn
	name string
	// runes has the character of each byte, if each is one.
	runes []rune
	// plain says that text of only ASCII's bytes needs no converting.
	plain bool
}

func (all *charsets) of(ctx context.Context, collation uint64) (*charset, error) {
	if known := all.byCollation[collation]; known != nil {
		return known, nil
	}
	// MariaDB lists a collation that several character sets share only in the second table.
	list := pick(all.conn.maria && !all.conn.before(10, 10), "collation_character_set_applicability", "collations")
	found, err := all.conn.row(ctx, "SELECT character_set_name, maxlen FROM information_schema."+list+
		" JOIN information_schema.character_sets USING (character_set_name) WHERE id = "+strconv.FormatUint(collation, 10))
	if err != nil {
		return nil, err
	} else if found == nil {
		return nil, fault.New(fault.SourceGap, "the log has text in the collation %d, which the server does not list", collation)
	}
	set := &charset{conn: all.conn, name: found[0], plain: !slices.Contains([]string{"ucs2", "utf16", "utf16le", "utf32", "swe7"}, found[0])}
	if found.int(1) == 1 && set.name != "binary" {
		every := make([]byte, 256)
		for i := range every {
			every[i] = byte(i)
		}
		converted, err := set.ask(ctx, every, "convert(%s USING utf8mb4)")
		if err != nil {
			return nil, err
		} else if runes := []rune(string(converted)); len(runes) == len(every) {
			set.runes = runes
		}
	}
	if all.byCollation == nil {
		all.byCollation = map[uint64]*charset{}
	}
	all.byCollation[collation] = set
	return set, nil
}

// toUTF8 may return the text itself. Nil is the set of a column that has none.
func (s *charset) toUTF8(ctx context.Context, text []byte) ([]byte, error) {
	switch {
	case s == nil || s.name == "binary" || strings.HasPrefix(s.name, "utf8") || len(text) == 0:
		return text, nil
	case s.plain && !slices.ContainsFunc(text, func(b byte) bool { return b >= utf8.RuneSelf }):
		return text, nil
	case s.runes == nil:
		return s.ask(ctx, text, losslessly)
	}
	converted := make([]byte, 0, 2*len(text))
	for _, b := range text {
		if s.runes[b] == '?' && b != '?' {
			return []byte{0xff}, nil // as losslessly gives
		}
		converted = utf8.AppendRune(converted, s.runes[b])
	}
	return converted, nil
}

func (s *charset) ask(ctx context.Context, text []byte, conversion string) ([]byte, error) {
	converted, err := s.conn.row(ctx, fmt.Sprintf("SELECT %s FROM (SELECT convert(x'%x' USING %s) AS v) AS given", fmt.Sprintf(conversion, "v"), text, syntax.Quote(s.name)))
	if err != nil {
		return nil, err
	} else if converted[0] == "" {
		return nil, fault.New(fault.DataEncoding, "the log has text that the server cannot convert from %s", s.name).Suggest("Mend the value, and run with resync.")
	}
	return []byte(converted[0]), nil
}

package format

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"sync"

	"github.com/penstock-io/penstock/record"
)

func (s *ReadSettings) decimalMark() string { return cmp.Or(s.Decimal, ".") }

// Standardise rewrites the numbers and dates of a text column from the user's
// notation into the standard one. A cell that only looks like a standard number
// (1.5 where the decimal mark is a comma) is made to look like none.
func (s *ReadSettings) Standardise(text *record.Column) *record.Column {
	if s.DateOrder == "" && s.Thousands == "" && s.decimalMark() == "." {
		return text
	}
	standard := record.NewColumn(record.String, text.Len())
	for row := range text.Len() {
		if text.IsNull(row) {
			standard.AppendFrom(text, row)
		} else {
			standard.AppendBuilt(s.appendStandard(standard.Data, text.Bytes(row)))
		}
	}
	return &standard
}

func (s *ReadSettings) appendStandard(dst, cell []byte) []byte {
	if number, ok := s.appendNumber(dst, cell); ok {
		return number
	}
	if date, ok := s.appendDate(dst, cell); ok {
		return date
	}
	if _, number := record.SplitNumber(cell); number && s.decimalMark() != "." && bytes.IndexByte(cell, '.') >= 0 {
		dst = append(dst, '?')
	}
	return append(dst, cell...)
}

func (s *ReadSettings) appendNumber(dst, cell []byte) ([]byte, bool) {
	start := len(dst)
	whole, fraction, pointed := bytes.Cut(cell, []byte(s.decimalMark()))
	if digits, negative := bytes.CutPrefix(whole, []byte{'-'}); negative {
		dst, whole = append(dst, '-'), digits
	}
	groups := [][]byte{whole}
	if s.Thousands != "" {
		groups = bytes.Split(whole, []byte(s.Thousands))
	}
	for i, group := range groups {
		// Indian notation has groups of two before the last.
		regular := len(groups) == 1 || len(group) == 3 || (i == 0 && len(group) == 1) || (i < len(groups)-1 && len(group) == 2)
		if !regular || len(bytes.Trim(group, "0123456789")) > 0 {
			return nil, false
		}
		dst = append(dst, group...)
	}
	if pointed {
		dst = append(append(dst, '.'), fraction...)
	}
	_, ok := record.SplitNumber(dst[start:])
	return dst, ok
}

var localDate = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(\d{1,4})[/.-](\d{1,2})[/.-](\d{1,4})(?:[ T](\d{1,2})(:\d\d)(:\d\d)?(.*))?$`)
})

func (s *ReadSettings) appendDate(dst, cell []byte) ([]byte, bool) {
	if s.DateOrder == "" {
		return nil, false
	}
	parts := localDate().FindSubmatch(cell)
	if parts == nil {
		return nil, false
	}
	part := func(letter byte) []byte { return parts[1+bytes.IndexByte([]byte(s.DateOrder), letter)] }
	// A year of two digits would need a guess at its century.
	if len(part('y')) != 4 {
		return nil, false
	}
	dst = fmt.Appendf(dst, "%s-%02s-%02s", part('y'), part('m'), part('d'))
	if parts[4] != nil {
		dst = fmt.Appendf(dst, "T%02s%s%s%s", parts[4], parts[5], cmp.Or(string(parts[6]), ":00"), parts[7])
	}
	return dst, true
}

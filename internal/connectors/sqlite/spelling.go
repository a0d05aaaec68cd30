package sqlite

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// SQLite compares dates and times as text, and programs differ in how they write them. A key is therefore looked
// up in each spelling that its column has. That can use the table's own index, which comparing by a function could not.

// spelling is one way to write a date or time in ISO 8601.
type spelling struct {
	// kind is Time, Timestamp or TimestampTZ. A date is a Timestamp that ends before its clock.
	kind      record.Type
	separator byte
	// length counts the bytes before the zone, whose offset is in microseconds.
	length int
	zone   string
	offset int64
}

// moment is what a text means.
type moment struct {
	kind   record.Type
	micros int64
}

const dateLength = len(time.DateOnly)

func momentOf(text []byte) (moment, bool) {
	kind, value, ok := record.ParseTemporal(text)
	if ok && kind == record.Date {
		kind = record.Timestamp
		value, ok = record.TimestampOf(value, 0)
	}
	return moment{kind, value}, ok
}

// learn adds the spelling of a date or time to those that are known.
func learn(known []spelling, text []byte, m moment) []spelling {
	s, clock := spelling{kind: m.kind}, text
	if m.kind != record.Time {
		if clock = text[dateLength:]; len(clock) > 0 {
			s.separator, clock = clock[0], clock[1:]
		}
	}
	zone := bytes.TrimLeft(clock, "0123456789:.")
	s.length = len(text) - len(zone)
	if slices.ContainsFunc(known, func(k spelling) bool {
		return k.kind == s.kind && k.length == s.length && k.separator == s.separator && k.zone == string(zone)
	}) {
		return known
	}
	local, ok := momentOf(text[:s.length])
	if !ok {
		return known
	}
	s.zone, s.offset = string(zone), local.micros-m.micros
	return append(known, s)
}

// spell appends the moment, and reports whether this spelling can say it exactly.
func (s spelling) spell(dst []byte, m moment) ([]byte, bool) {
	if s.kind != m.kind {
		return dst, false
	}
	layout, start := "2006-01-02T15:04:05.000000", len(dst)
	if s.kind == record.Time {
		layout = layout[dateLength+1:]
	}
	dst = time.UnixMicro(m.micros+s.offset).UTC().AppendFormat(dst, layout)
	for len(dst) < start+s.length {
		dst = append(dst, '0')
	}
	if dst = append(dst[:start+s.length], s.zone...); s.separator != 0 {
		dst[start+dateLength] = s.separator
	}
	again, ok := momentOf(dst[start:])
	return dst, ok && again == m
}

// spellKeys sets wanted. The first time, it reads how a key column is spelt in the table as that connection has it.
func (l *loader) spellKeys(c *conn, table *sqltable.Table) error {
	for _, i := range l.key {
		place, values := l.Places[i], &l.Rows.Columns[i]
		if !l.meansTime(i) {
			l.wanted = append(l.wanted, []record.Column{*values})
			continue
		}
		known, surveyed := l.target.spellings[place]
		if !surveyed && place < len(table.Columns) {
			var err error
			if known, err = c.spellingsIn(table, place); err != nil {
				return err
			}
		}
		var wanted []record.Column
		wanted, l.target.spellings[place] = inEachSpelling(values, known)
		l.wanted = append(l.wanted, wanted)
	}
	return nil
}

// meansTime reports whether a column's values are text that the source or the table says is a date or time.
func (l *loader) meansTime(i int) bool {
	stored, declared := l.Rows.Columns[i].Type, fold(l.types[i].name)
	return stored.Temporal() || (stored == record.String && (l.Given[i].Temporal() || strings.Contains(declared, "date") || strings.Contains(declared, "time")))
}

func (c *conn) spellingsIn(table *sqltable.Table, place int) (known []spelling, err error) {
	s, err := c.prepare("SELECT " + table.Quoted(place) + " FROM " + table.SQL)
	if err != nil {
		return nil, err
	}
	defer s.close()
	for {
		if more, err := s.step(); !more {
			return known, err
		}
		text := s.text(0)
		if m, ok := momentOf(text); ok {
			known = learn(known, text, m)
		}
	}
}

// inEachSpelling returns the values as they will be stored, and then in each known spelling, their own included.
// A cell is NULL where it would repeat the first or be inexact, and a column of such cells is left out.
func inEachSpelling(values *record.Column, known []spelling) ([]record.Column, []spelling) {
	own, moments := record.NewColumn(record.String, values.Len()), make([]moment, values.Len())
	for row := range values.Len() {
		own.AppendBuilt(appendStoredText(own.Data, values, row))
		if m, ok := momentOf(own.Bytes(row)); ok {
			moments[row], known = m, learn(known, own.Bytes(row), m)
		}
	}
	columns := []record.Column{own}
	for _, s := range known {
		other := record.NewColumn(record.String, values.Len())
		for row, m := range moments {
			if data, exact := s.spell(other.Data, m); exact && !bytes.Equal(data[len(other.Data):], own.Bytes(row)) {
				other.AppendBuilt(data)
			} else {
				other.AppendNull()
			}
		}
		if len(other.Data) > 0 {
			columns = append(columns, other)
		}
	}
	return columns, known
}

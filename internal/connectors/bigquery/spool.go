package bigquery

import (
	"bufio"
	"bytes"
	"io"
	"slices"
	"strconv"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/files"
	"github.com/penstock-io/penstock/internal/sqltable"
	"github.com/penstock-io/penstock/record"
)

// mostRowBytes is the limit on a line of a load, less room for what a staged row adds.
var mostRowBytes = 100_000_000 - 100_000

// What a staged row does.
const (
	opPut    = "put"
	opAmend  = "amend"
	opFlag   = "flag"
	opRemove = "remove"
)

// spool holds a table's rows until the commit, as the lines of a load. NULL is left out, since null would be a JSON value.
//
// A staged line is for MERGE. It has its number n, its op, and c0, c1, … by the table's places, with a 1 in given for
// each that is not absent. The lines about one row share k0, k1, …, the key under which that is stored, or else a life.
type spool struct {
	target *target
	staged bool
	// key holds places, in order.
	key []int
	// keep is false in a rehearsal.
	keep        bool
	file        *files.Scratch
	out         *bufio.Writer
	count, size int64
	// given has the places that some row speaks of, and ops what the rows do.
	given map[int]bool
	ops   map[string]bool
	// moved says which row is meant by each key that a move has touched.
	moved map[string]string
	line  []byte
}

func newSpool(t *target, first *sqltable.Load, keep bool) *spool {
	s := &spool{target: t, staged: t.fillsItself(), keep: keep, given: map[int]bool{}, ops: map[string]bool{}, moved: map[string]string{}}
	if first.Mode != connector.Append {
		s.staged, s.key = true, slices.Sorted(slices.Values(first.Key))
	}
	return s
}

// encoder is a spool, prepared for one load.
type encoder struct {
	*spool
	*sqltable.Load
	// members start each column's member, types spell its value, and byPlace finds it, or has -1.
	members [][]byte
	types   []columnType
	byPlace []int
	// required lists the places that cannot hold NULL.
	required []int
	// cells holds the members of the row in hand.
	cells []byte
}

func (s *spool) add(load *sqltable.Load) error {
	e := &encoder{spool: s, Load: load, byPlace: slices.Repeat([]int{-1}, len(s.target.fields))}
	for i, place := range load.Places {
		name := s.target.fields[place].Name
		if s.staged {
			name = "c" + strconv.Itoa(place)
		}
		e.members = append(e.members, append(record.AppendJSONString([]byte{','}, []byte(name)), ':'))
		e.types, e.byPlace[place], s.given[place] = append(e.types, typeOf(s.target.fields[place])), i, true
	}
	for place, field := range s.target.fields {
		if field.Mode == "REQUIRED" && field.GeneratedColumn == nil && load.Mode != connector.Delete {
			e.required = append(e.required, place)
		}
	}
	for row := 0; row < load.Rows.Rows; row++ {
		first := row
		if load.Step(row) == sqltable.MoveFrom {
			row++
		}
		var err error
		if cause := e.encode(row); cause != nil {
			err = load.Refuse(first, cause)
		} else {
			err = e.put(first, row)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// encode fills cells, or says why the row cannot be stored.
func (e *encoder) encode(row int) *fault.Error {
	for _, place := range e.required {
		i, field := e.byPlace[place], e.target.fields[place]
		absent := i < 0 || e.Rows.Columns[i].IsAbsent(row)
		// Whether an upsert has a stored value to keep is not known until it is merged.
		if filled := absent && (e.Mode == connector.Upsert || field.DefaultValueExpression != ""); !filled && (absent || e.Rows.Columns[i].IsNull(row)) {
			return fault.New(fault.SinkRejected, "the column %q of %s is REQUIRED, and the row has no value for it", field.Name, e.target.name).
				InField(field.Name).Suggest("Give it a value, or filter out the row.")
		}
	}
	e.cells = e.cells[:0]
	for i := range e.Rows.Columns {
		if column := &e.Rows.Columns[i]; !column.IsNull(row) {
			e.cells = e.types[i].appendValue(append(e.cells, e.members[i]...), column, row)
		}
	}
	if len(e.cells) > mostRowBytes {
		return fault.New(fault.SinkRejected, "the row takes %d bytes as JSON, and BigQuery loads none over 100 MB", len(e.cells)).
			Suggest("Drop or shorten its large values with a transform, or filter out the row.")
	}
	return nil
}

// put writes the row in cells. From is the first half of its move, or else the row itself.
func (e *encoder) put(from, row int) error {
	if !e.staged {
		return e.write(append(e.line[:0], '{'), bytes.TrimPrefix(e.cells, []byte{','}))
	}
	identity := e.identityOf(from)
	if from != row {
		if old, next := e.keyOf(from, true), e.keyOf(row, true); next != old {
			if err := e.write(e.head(opRemove, e.identityOf(row)), nil); err != nil {
				return err
			}
			e.moved[next], e.moved[old] = identity, e.newLife()
		}
	}
	line := append(e.head(e.opOf(row), identity), `,"given":"`...)
	for _, i := range e.byPlace {
		if line = append(line, '1'); i < 0 || e.Rows.Columns[i].IsAbsent(row) {
			line[len(line)-1] = '0'
		}
	}
	return e.write(append(line, '"'), e.cells)
}

func (e *encoder) opOf(row int) string {
	switch step := e.Step(row); {
	case e.Mode == connector.Delete || step == sqltable.Remove:
		return opRemove
	case step == sqltable.Flag:
		return opFlag
	case step == sqltable.Amend || step == sqltable.MoveAmend:
		return opAmend
	}
	return opPut
}

// keyOf spells a row's key as members. To compare, it spells 1.5 and 1.50 alike.
func (e *encoder) keyOf(row int, toCompare bool) string {
	key := e.line[:0]
	for n, place := range e.key {
		key = append(strconv.AppendInt(append(key, `,"k`...), int64(n), 10), `":`...)
		if i := e.byPlace[place]; toCompare && e.types[i].holds == record.Decimal {
			key = appendDecimal(key, e.Rows.Columns[i].Bytes(row), 0)
		} else {
			key = e.types[i].appendValue(key, &e.Rows.Columns[i], row)
		}
	}
	return string(key)
}

func (e *encoder) identityOf(row int) string {
	if len(e.key) == 0 {
		return e.newLife()
	} else if len(e.moved) > 0 {
		if identity, moved := e.moved[e.keyOf(row, true)]; moved {
			return identity
		}
	}
	return e.keyOf(row, false)
}

// newLife is the identity of a row that is not stored.
func (s *spool) newLife() string { return `,"life":"` + strconv.FormatInt(s.count+1, 10) + `"` }

func (s *spool) head(op, identity string) []byte {
	s.ops[op] = true
	line := strconv.AppendInt(append(s.line[:0], `{"n":"`...), s.count+1, 10)
	return append(append(append(append(line, `","op":"`...), op...), '"'), identity...)
}

func (s *spool) write(head, cells []byte) (err error) {
	s.line = append(append(head, cells...), "}\n"...)
	if s.count, s.size = s.count+1, s.size+int64(len(s.line)); !s.keep {
		return nil
	}
	if s.file == nil {
		if s.file, err = files.NewScratch(); err != nil {
			return s.failure(err)
		}
		s.out = bufio.NewWriterSize(s.file, 64<<10)
	}
	_, err = s.out.Write(s.line)
	return s.failure(err)
}

func (s *spool) failure(err error) error {
	if err == nil {
		return nil
	}
	return fault.New(fault.SinkFailed, "cannot keep the rows for %s until their commit: %w", s.target.name, err).
		Suggest("Point TMPDIR at a folder with room for them.")
}

func (s *spool) contents() (*io.SectionReader, error) {
	return io.NewSectionReader(s.file, 0, s.size), s.failure(s.out.Flush())
}

func (s *spool) discard() {
	if s.file != nil {
		_ = s.file.Close() // nothing in it is wanted
	}
}

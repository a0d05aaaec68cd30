package json

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/record"
)

// framing is how a file separates its objects.
type framing int

const (
	onePerLine framing = iota
	oneAfterAnother
	inArray
)

type parser struct {
	framing framing
	skip    int
}

func (usual framing) start(name string, text io.Reader) (format.Parser, error) {
	const mostLeadingSpace = 4096
	head, err := bufio.NewReaderSize(text, mostLeadingSpace).Peek(mostLeadingSpace)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, format.ReadFailure(name, err)
	}
	if s := (scanner{data: head}); s.take('[') {
		return parser{inArray, s.at}, nil
	}
	return parser{framing: usual}, nil
}

func (p parser) Skip() int { return p.skip }

func (p parser) Cut(data []byte) (end int) {
	if p.framing == onePerLine {
		if end = bytes.LastIndexByte(data, '\n') + 1; end > 0 {
			return end
		}
		return bytes.LastIndexByte(data, '\r') + 1
	}
	depth := 0
	for at := 0; at < len(data) && depth >= 0; at++ {
		switch data[at] {
		case '"':
			for at++; at < len(data) && data[at] != '"'; at++ {
				if data[at] == '\\' {
					at++
				}
			}
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				end = at + 1
			}
		case ',':
			if depth == 0 && at > 0 && end == 0 {
				end = at
			}
		}
	}
	return end
}

func (p parser) Ending(rest []byte) format.Ending {
	switch text := bytes.TrimSpace(rest); {
	case p.framing == inArray && string(text) == "]", p.framing != inArray && len(text) == 0:
		return format.NoRow
	case p.framing != inArray && isValue(text):
		return format.WholeRow
	}
	return format.OpenRow
}

// Confine relies on line ends where they part the rows, and elsewhere on sound syntax.
func (p parser) Confine(data []byte) (row []byte, confined bool) {
	row = bytes.TrimSpace(data)
	if p.framing == inArray {
		row = bytes.TrimSpace(bytes.TrimPrefix(row, []byte{','}))
	}
	return row, p.framing == onePerLine || isValue(row)
}

func isValue(text []byte) bool {
	s := scanner{data: text}
	return s.value(0) && s.at == len(text)
}

func (parser) Spelling() format.Spelling { return format.Spelling{} }

// table collects a chunk's objects into columns.
type table struct {
	scanner
	format.Cells
	chunk *format.Chunk
	index map[string]int
	// keys holds the last row's keys as they were written, up to their values, and places their columns: the next row's are usually the same.
	keys   [][]byte
	places []int
	// lines counts the line ends before counted.
	lines, counted int
	// room is about how many rows there are, if that is known.
	room int
}

func (p parser) Parse(chunk *format.Chunk) (*format.Cells, error) {
	t := &table{scanner: scanner{data: chunk.Data}, chunk: chunk, index: map[string]int{}}
	t.Origin = record.Origin{File: chunk.File, Lines: true, First: chunk.Line}
	var ok bool
	switch p.framing {
	case onePerLine:
		// Blank lines must not ask for more room than rows could fill.
		t.room = min(bytes.Count(t.data, []byte{'\n'})+1, len(t.data)/16)
		t.Origin.Steps = make([]int32, 0, t.room)
		ok = t.readLines()
	case oneAfterAnother:
		for ok = true; ok && !t.ended(); {
			ok = t.object()
		}
	case inArray:
		ok = t.readElements()
	}
	if ok {
		t.markUncoded()
		return &t.Cells, nil
	}
	if t.err.Suggestion == "" {
		t.err.Suggestion = p.advice(t.data[:t.at], t.data[t.at:])
	}
	return nil, chunk.Blame(t.at, t.err)
}

// advice names the usual causes of a fault between these two parts of the text.
func (p parser) advice(before, after []byte) string {
	starts := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return bytes.HasPrefix(after, []byte(prefix)) })
	}
	switch {
	case starts("NaN", "Infinity"):
		return "JSON has no NaN or Infinity. Have the program that writes the file put them in quotes, or write null."
	case starts("//", "/*", "#", "```"):
		return "JSON has no comments or Markdown fences; remove this."
	case starts("}", "]") && bytes.HasSuffix(bytes.TrimSpace(before), []byte{','}):
		return "Remove the comma before the closing bracket."
	case len(after) == 0 && p.framing == onePerLine:
		return "Each line must be one whole object. Check that the file is complete; for objects over several lines, set format to json."
	}
	return "Mend the JSON here, or check that the file is complete and of this format."
}

func (t *table) markUncoded() {
	for i := range t.Columns {
		t.Columns[i].Uncoded = !t.coded
	}
}

func (t *table) ended() bool { return t.peek() == 0 && t.at == len(t.data) }

func (t *table) readLines() bool {
	for !t.ended() {
		// A short line is then reported where it ends, not on the next one.
		if end := bytes.IndexByte(t.data[t.at:], '\n'); end >= 0 {
			t.data = t.data[:t.at+end]
		}
		for !t.ended() {
			if !t.object() {
				return false
			}
		}
		t.counted = t.at // the line had no line end to count
		t.data = t.chunk.Data
	}
	return true
}

// readElements reads part of an array. Every chunk but the first starts after an element.
func (t *table) readElements() bool {
	for first := t.chunk.First; !t.ended() || t.chunk.Last; first = false {
		if t.take(']') {
			return (t.ended() && t.chunk.Last) || t.expected("nothing after the array")
		}
		if !first && !t.take(',') {
			return t.expected(`"," or "]"`)
		}
		if !t.object() {
			return false
		}
	}
	return true
}

func (t *table) object() bool {
	if !t.take('{') {
		return t.expected("an object, one for each row")
	}
	t.lines, t.counted = t.lines+bytes.Count(t.data[t.counted:t.at], []byte{'\n'}), t.at
	t.Origin.Steps = append(t.Origin.Steps, int32(t.lines))
	return t.members()
}

// members reads what follows an object's opening brace.
func (t *table) members() bool {
	if !t.take('}') {
		for member := 0; member == 0 || t.take(','); member++ {
			if !t.member(member) {
				return false
			}
		}
		if !t.take('}') {
			return t.expected(`"," or "}"`)
		}
	}
	t.Rows++
	return true
}

func (t *table) member(position int) bool {
	t.peek()
	keyAt := t.at
	if position == len(t.keys) {
		t.keys, t.places = append(t.keys, nil), append(t.places, 0)
	}
	if last := t.keys[position]; last != nil && bytes.HasPrefix(t.data[keyAt:], last) {
		t.at += len(last)
	} else if key := t.key(); key == nil {
		return false
	} else if t.places[position], t.err = t.place(key); t.err != nil {
		t.at = keyAt
		return false
	} else {
		t.keys[position] = t.data[keyAt:t.at]
	}
	column := &t.Columns[t.places[position]]
	if n := len(column.Rows); len(column.Spans) > t.Rows || (n > 0 && column.Rows[n-1] == int32(t.Rows)) {
		t.at, t.err = keyAt, fault.New(fault.DataAmbiguous, "the key %s is in this object twice", fault.Quote(column.Name)).
			InField(column.Name).Suggest("Keep one of them, or rename the other.")
		return false
	}
	first := t.peek()
	start := t.at
	if !t.value(0) {
		t.err.InField(column.Name)
		return false
	}
	if first == 'n' {
		column.Nulls.Set(len(column.Spans))
	}
	if len(column.Spans) < t.Rows {
		column.Rows = append(column.Rows, int32(t.Rows))
	}
	column.Spans = append(column.Spans, record.Span{Start: uint32(start), End: uint32(t.at)})
	return true
}

// place returns the column for a key, adding one if the key is new.
func (t *table) place(key []byte) (int, *fault.Error) {
	var short [64]byte
	name, ok := record.AppendUnquoted(short[:0], key)
	if !ok {
		return 0, fault.New(fault.DataEncoding, "the key %s has half of a surrogate pair", fault.Quote(key)).Suggest("Rename the key.")
	}
	if i, known := t.index[string(name)]; known {
		return i, nil
	}
	if len(t.Columns) == record.MaxColumns {
		return 0, format.TooManyColumns()
	}
	t.index[string(name)] = len(t.Columns)
	column := format.RawColumn{Name: string(name), Column: record.Column{Type: record.JSON, Data: t.chunk.Data}}
	if t.Rows == 0 && len(t.Columns) < 64 { // the first row's keys are likely to be in all
		column.Spans = t.chunk.Spans(t.room)[:0]
	}
	t.Columns = append(t.Columns, column)
	return len(t.Columns) - 1, nil
}

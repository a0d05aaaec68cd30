package xlsx

import (
	"context"
	"encoding/xml"
	"strconv"
	"strings"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// row is a sheet's row that has values.
type row struct {
	number int
	cells  []cell // from left to right, without the empty ones
}

type cell struct {
	value
	column int // from 0
	origin origin
}

// origin is how a cell came by its value.
type origin uint8

const (
	entered origin = iota
	calculated
	failed       // an error such as #N/A
	uncalculated // a formula that was saved without a result; the text is the formula
)

// merge is a range of cells that is shown as one.
type merge struct {
	name    string
	lastRow int
}

// rowReader reads one sheet's XML.
type rowReader struct {
	*scanner
	book *workbook
	row  row
}

// eachRow calls yield until it returns false; the row lasts for that call.
// If it gets to the end, it returns the merged range that reaches furthest down.
func (w *workbook) eachRow(ctx context.Context, from sheet, yield func(*row) bool) (lowest merge, _ *fault.Error) {
	s, err := w.scan(ctx, from.part, maxSheetBytes)
	if err != nil {
		return lowest, err
	}
	defer s.content.Close()
	r, hasCells := rowReader{scanner: s, book: w}, false
	for range s.children {
		for section := range s.children {
			hasCells = hasCells || section.Name.Local == "sheetData"
			for item := range s.children {
				switch s.renew(); {
				case section.Name.Local == "sheetData" && item.Name.Local == "row":
					if r.readRow(item); s.err == nil && len(r.row.cells) > 0 && !yield(&r.row) {
						return lowest, nil
					}
				case item.Name.Local == "mergeCell":
					name := attribute(item, "ref")
					if _, last, _ := splitReference(name[strings.IndexByte(name, ':')+1:]); last > lowest.lastRow {
						lowest = merge{name, last}
					}
				}
			}
		}
	}
	if !hasCells {
		s.fail(damaged("the sheet %s has no content", fault.Quote(from.name)))
	}
	return lowest, s.err
}

func (r *rowReader) readRow(element xml.StartElement) {
	number := r.row.number + 1
	if given := attribute(element, "r"); given != "" {
		number, _ = strconv.Atoi(given)
	}
	switch {
	case number > maxRows:
		r.fail(fault.New(fault.DataTooLarge, "row %d is past the limit of %d rows", number, maxRows).Suggest("Export the data as CSV."))
	case number <= r.row.number:
		r.fail(damaged("the row after row %d is out of order", r.row.number))
	}
	r.row = row{number, r.row.cells[:0]}
	column, size := -1, 0
	for child := range r.children {
		if child.Name.Local != "c" {
			continue
		}
		column = r.columnOf(child, column+1)
		c := r.readCell(child, column)
		if size += len(c.text); size > maxRowBytes {
			r.fail(fault.New(fault.DataTooLarge, "row %d is larger than the limit of %d MiB", number, maxRowBytes>>20))
		}
		if c.text != "" {
			r.row.cells = append(r.row.cells, c)
		}
	}
}

// columnOf returns the cell's column. Without a reference it is the next one.
func (r *rowReader) columnOf(element xml.StartElement, next int) int {
	column := next
	if given := attribute(element, "r"); given != "" {
		var number int
		var ok bool
		if column, number, ok = splitReference(given); !ok || column < next || number != r.row.number {
			r.fail(damaged("the cell %s is out of place in row %d", fault.Quote(given), r.row.number))
		}
	}
	if column >= maxColumns {
		r.fail(fault.New(fault.DataTooLarge, "row %d is past the limit of %d columns", r.row.number, maxColumns))
	}
	return column
}

func (r *rowReader) readCell(element xml.StartElement, column int) cell {
	c := cell{column: column}
	var stored, formula string
	hasStored := false
	for child := range r.children {
		switch child.Name.Local {
		case "v":
			stored, hasStored = r.text(), true
		case "f":
			formula, c.origin = r.text(), calculated
		case "is":
			var text strings.Builder
			r.writeRichText(&text)
			c.text = text.String()
			return c
		}
	}
	kind := attribute(element, "t")
	if (kind == "str" || kind == "inlineStr") && hasStored {
		c.text = unescape(stored)
		return c
	}
	if stored = strings.TrimSpace(stored); stored == "" {
		if c.origin == calculated {
			c.text, c.origin = "="+formula, uncalculated
		}
		return c
	}
	var ok bool
	if c.value, ok = r.book.valueOf(kind, stored, attribute(element, "s")); !ok {
		r.fail(damaged("the cell %s holds %s, which does not suit its type or style", reference(column, r.row.number), fault.Quote(stored)))
	}
	if kind == "e" {
		c.origin = failed
	}
	return c
}

func (w *workbook) valueOf(kind, stored, styleIndex string) (value, bool) {
	var s style
	styled := styleIndex == "" || styleIndex == "0"
	if i, _ := strconv.Atoi(styleIndex); i >= 0 && i < len(w.styles) {
		s, styled = w.styles[i], true
	}
	switch kind {
	case "", "n":
		v, ok := w.number(stored, s)
		return v, ok && styled // without its style, a date would pass for a number
	case "s":
		text, ok := w.strings.at(stored)
		return value{record.String, text}, ok
	case "b":
		truth, err := strconv.ParseBool(stored)
		return value{record.Bool, strconv.FormatBool(truth)}, err == nil
	case "d":
		return isoValue(stored, s), true
	case "e":
		return value{record.String, stored}, true
	}
	return value{}, false
}

// splitReference reads a cell's name, such as B7.
func splitReference(name string) (column, number int, ok bool) {
	const mostLetters = 6
	letters := 0
	for ; letters < min(len(name), mostLetters) && (name[letters]|0x20)-'a' < 26; letters++ {
		column = 26*column + int((name[letters]|0x20)-'a') + 1
	}
	number, err := strconv.Atoi(name[letters:])
	return column - 1, number, err == nil && letters > 0
}

func reference(column, number int) string {
	name := strconv.Itoa(number)
	for column++; column > 0; column = (column - 1) / 26 {
		name = string(rune('A'+(column-1)%26)) + name
	}
	return name
}

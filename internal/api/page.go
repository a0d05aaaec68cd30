package api

import (
	"strconv"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/op"
)

// pageStart reads a cursor; without one it returns start.
func pageStart(cursor string, start int64) (int64, error) {
	if cursor == "" {
		return start, nil
	}
	at, err := strconv.ParseUint(cursor, 10, strconv.IntSize-2)
	if err != nil {
		return 0, fault.New(fault.InvalidArgument, "%s is not a cursor", fault.Quote(cursor)).Suggest("Pass the cursor of the previous page as it was given.")
	}
	return int64(at), nil
}

type cursorArgument struct {
	Cursor string `json:"cursor" doc:"From the previous page."`
}

// showMore says how to go on from a cursor, if there is one.
func showMore(screen *op.Screen, cursor string) {
	if cursor != "" {
		screen.Line("More: add --cursor %s", cursor)
	}
}

// pageRoom counts the bytes of JSON that a page's items take.
type pageRoom struct{ used, items int }

// takes reports whether the page has room for one more. The first always fits, or a cursor could never move on.
func (r *pageRoom) takes(item any) bool {
	r.used, r.items = r.used+len(op.Marshal(item))+1, r.items+1
	return r.used <= op.ResultBytes || r.items == 1
}

// pageOf returns as much of a text, from its letter first on, as fits into so many bytes of JSON, and the cursor for the rest.
func pageOf(text string, first, room int) (_, cursor string) {
	letters := []rune(text)
	rest := letters[min(first, len(letters)):]
	page := rest
	for len(op.Marshal(string(page))) > room && len(page) > 1 {
		page = page[:len(page)*3/4]
	}
	if len(page) < len(rest) {
		cursor = strconv.Itoa(first + len(page))
	}
	return string(page), cursor
}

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

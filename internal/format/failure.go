package format

import (
	"errors"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// RowTooLong is the error for a row past max_row_bytes.
func RowTooLong(limit int) *fault.Error {
	return fault.New(fault.DataTooLarge, "the row is longer than %d bytes", limit).
		Suggest("Look for a quote or bracket that is never closed. If the row is really that long, raise max_row_bytes.")
}

// ReadFailure is the error for a file whose bytes cannot be read.
func ReadFailure(file string, err error) error {
	coded := fault.From(err, fault.SourceFailed)
	if coded.File == "" {
		coded.InFile(file, 0, 0)
	}
	return coded
}

// Changed is the error for a file that does not stay as it was found.
func Changed(file string) *fault.Error {
	return fault.New(fault.SourceFailed, "%w", ErrChanged).Suggest("Run again once it is no longer being written.").InFile(file, 0, 0)
}

// ErrChanged is what Changed wraps.
var ErrChanged = errors.New("the file was replaced or cut short while it was being read")

// TooManyColumns is the error for a file with more than record.MaxColumns.
func TooManyColumns() *fault.Error {
	return fault.New(fault.DataTooLarge, "there are more than %d columns", record.MaxColumns).
		Suggest("Check the format and delimiter. Keys that are really data belong inside one JSON column.")
}

// InColumn says which column an error is about.
func InColumn(name string, err *fault.Error) *fault.Error {
	err.Message = "column " + fault.Quote(name) + ": " + err.Message
	return err.InField(name)
}

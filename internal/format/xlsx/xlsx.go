// Package xlsx reads Excel workbooks.
//
// It reads the XML itself because excelize's streaming rows give each cell as
// text only, which cannot tell the number 417 from the text 417, or from a date.
package xlsx

import (
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
)

// Format returns the xlsx format.
func Format() format.Format {
	return format.Format{Name: "xlsx", Extensions: []string{".xlsx", ".xlsm"}, Read: read}
}

// The limits, which docs/xlsx.md lists.
const (
	maxRows    = 1 << 20 // Excel's own
	maxColumns = 1 << 14 // Excel's own

	maxSheetBytes   = 8 << 30
	maxStringsBytes = 1 << 30
	maxIndexBytes   = 64 << 20 // the list of sheets, or the styles
	maxRowBytes     = 64 << 20

	// A part larger than harmlessBytes may not expand by more than maxExpansion. Real sheets expand about tenfold.
	harmlessBytes = 16 << 20
	maxExpansion  = 200
)

const saveAgain = "Open it in a spreadsheet program and save it as .xlsx or CSV."

func damaged(cause string, args ...any) *fault.Error {
	return fault.New(fault.DataMalformed, "the workbook is damaged: "+cause, args...).Suggest(saveAgain)
}

package xlsx

import (
	"context"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
)

// workbook is an open file, with what its sheets' cells refer to.
type workbook struct {
	archive
	sheets   []sheet
	strings  sharedStrings
	styles   []style
	from1904 bool
	// stale says that the writer asked for every formula to be calculated again.
	stale bool
}

type sheet struct {
	name, part string
	hidden     bool
}

// withWorkbook opens the input for the length of a call.
func withWorkbook(ctx context.Context, input format.Input, use func(*workbook) error) error {
	source, err := input.OpenAt()
	if err != nil {
		return err
	}
	defer source.Close()
	w := &workbook{}
	if err := w.load(ctx, source); err != nil {
		return err.InFile(input.Name(), 0, 0)
	}
	return use(w)
}

func (w *workbook) load(ctx context.Context, source format.RandomAccess) (err *fault.Error) {
	if w.archive, err = openArchive(source); err != nil {
		return err
	}
	main, err := w.mainPart()
	if err != nil {
		return err
	}
	links, err := w.links(main)
	if err != nil {
		return err
	}
	if err := w.readIndex(main, links); err != nil {
		return err
	}
	if part := targetOf(links, "styles"); part != "" {
		if w.styles, err = w.readStyles(part); err != nil {
			return err
		}
	}
	// Some writers link to the table without writing it. A cell that needs it then fails.
	if part := targetOf(links, "sharedStrings"); w.archive[partKey(part)] != nil {
		w.strings, err = w.readSharedStrings(ctx, part)
	}
	return err
}

func (w *workbook) mainPart() (string, *fault.Error) {
	if w.archive[partKey("_rels/.rels")] != nil {
		links, err := w.links("")
		if main := targetOf(links, "officeDocument"); err != nil || (main != "" && !strings.HasSuffix(main, ".bin")) {
			return main, err
		}
	}
	return "", fault.New(fault.DataUnsupported, "this zip archive is not an xlsx workbook; .xlsb, .ods and .numbers cannot be read").Suggest(saveAgain)
}

func (w *workbook) readIndex(part string, links []link) *fault.Error {
	var index struct {
		Properties struct {
			From1904 bool `xml:"date1904,attr"`
		} `xml:"workbookPr"`
		Calculation struct {
			OnLoad bool `xml:"fullCalcOnLoad,attr"`
		} `xml:"calcPr"`
		Sheets []struct {
			Name  string `xml:"name,attr"`
			State string `xml:"state,attr"`
			Link  string `xml:"id,attr"`
		} `xml:"sheets>sheet"`
	}
	if err := w.decode(part, &index); err != nil {
		return err
	}
	w.from1904, w.stale = index.Properties.From1904, index.Calculation.OnLoad
	byID := map[string]link{}
	for _, l := range links {
		byID[l.ID] = l
	}
	for _, s := range index.Sheets {
		hidden := s.State != "" && s.State != "visible"
		if l, found := byID[s.Link]; l.Kind == "worksheet" { // not a chart or a macro
			w.sheets = append(w.sheets, sheet{name: unescape(s.Name), part: l.Target, hidden: hidden})
		} else if !found && !hidden {
			return damaged("the sheet %s has no content", fault.Quote(s.Name))
		}
	}
	if len(w.sheets) == 0 {
		return fault.New(fault.DataMalformed, "the file has no worksheet").Suggest("Check that it is a workbook with cells.")
	}
	return nil
}

// choose returns the named sheet or, without a name, the only visible one with data.
func (w *workbook) choose(ctx context.Context, name string) (sheet, *fault.Error) {
	if name != "" {
		if i := slices.IndexFunc(w.sheets, func(s sheet) bool { return s.name == name }); i >= 0 {
			return w.sheets[i], nil
		}
		return sheet{}, fault.New(fault.SourceNotFound, "there is no sheet %s", fault.Quote(name)).At("sheet").Suggest("%s", fault.Choose(name, namesOf(w.sheets)))
	}
	visible, err := w.sheetsWithData(ctx, false)
	switch {
	case err != nil:
		return sheet{}, err
	case len(visible) == 1:
		return visible[0], nil
	case len(visible) > 1:
		return sheet{}, whichSheet("more than one sheet has data", visible)
	}
	hidden, err := w.sheetsWithData(ctx, true)
	if len(hidden) > 0 {
		return sheet{}, whichSheet("only hidden sheets have data", hidden)
	}
	return w.sheets[0], err
}

func (w *workbook) sheetsWithData(ctx context.Context, hidden bool) (found []sheet, _ *fault.Error) {
	for _, s := range w.sheets {
		if s.hidden != hidden {
			continue
		}
		if _, err := w.eachRow(ctx, s, func(*row) bool { found = append(found, s); return false }); err != nil {
			return nil, err
		}
	}
	return found, nil
}

func whichSheet(problem string, sheets []sheet) *fault.Error {
	return fault.New(fault.DataAmbiguous, "%s: %s", problem, strings.Join(namesOf(sheets), ", ")).At("sheet").Suggest("Set sheet to the one to read.")
}

func namesOf(sheets []sheet) []string {
	names := make([]string, len(sheets))
	for i, s := range sheets {
		names[i] = s.name
	}
	return names
}

// Package expression evaluates the expressions of filter, check, set and when over column batches.
//
// The syntax is expr-lang's, and so is the parser. Evaluation is our own, because
// expr's machine boxes every cell and computes in float64.
package expression

import (
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// Expression is an expression whose text has been checked. No error of this
// package shows a cell's or a directive's value, and none has a ConfigPath.
type Expression struct {
	source    *source
	condition bool
}

// Compile checks an expression that computes a column.
func Compile(text setting.Template) (*Expression, error) { return compile(text, false) }

// CompileCondition checks an expression that must give true or false.
func CompileCondition(text setting.Template) (*Expression, error) { return compile(text, true) }

func compile(text setting.Template, condition bool) (*Expression, error) {
	parsed, err := parse(text)
	if err != nil {
		return nil, fault.List{err}
	}
	e := &Expression{source: parsed, condition: condition}
	if _, err := e.Bind("", nil); err != nil {
		return nil, err
	}
	return e, nil
}

// Program is an expression prepared for one schema. Several goroutines may run it at once.
type Program struct {
	// Field describes the result, but for its name. It follows from the schema, never from the rows.
	Field record.Field
	// Inputs names the columns that are read, and Lacks those that would be if the schema had them.
	Inputs, Lacks []string
	// Missing is as in connector.Binding.
	Missing fault.List

	root   *node
	source *source
	reads  []int
	slots  int
}

// Bind checks the expression against a stream's columns. Without a schema every column fits anything.
func (e *Expression) Bind(stream string, schema *record.Schema) (*Program, error) {
	c := newCompiler(e.source, stream, schema)
	p := c.program
	p.root = c.compile(e.source.root)
	switch {
	case e.condition:
		p.root = c.truth(p.root)
	case p.root.kind == kindDuration:
		c.mismatch(p.root.site, durationAsColumn())
	}
	if len(c.findings) > 0 {
		return nil, c.findings
	}
	switch kind := p.root.kind; {
	case p.root.column >= 0:
		p.Field = schema.Fields[p.root.column]
	case kind == kindNull:
		p.Field = record.Field{Untyped: true}
	case kind == kindAny || kind == kindDuration:
		p.Field = record.Field{Type: record.JSON, Mixed: true}
	default:
		p.Field = record.Field{Type: record.Type(kind)}
	}
	return p, nil
}

// Test returns the rows for which a condition holds. Rejected rows are not among them, nor unknown ones.
func (p *Program) Test(batch *record.Batch, reject connector.Reject) ([]int, error) {
	s, holds, rows := p.start(batch), p.root.holds(), make([]int, 0, batch.Rows)
	unknown := p.unknown(batch)
	for row := range batch.Rows {
		if unknown.Has(row) {
			continue
		}
		s.moveTo(row)
		if held := holds(s); s.err != nil {
			if err := reject(row, p.source.blame(p.root.site, s.err)); err != nil {
				return nil, err
			}
		} else if held {
			rows = append(rows, row)
		}
	}
	return rows, nil
}

// Column computes the result for every row; a rejected row has NULL, and an unknown one is absent. It fails
// once the column holds more than room bytes.
func (p *Program) Column(batch *record.Batch, room int, reject connector.Reject) (record.Column, error) {
	switch {
	case p.root.column >= 0:
		return batch.Columns[p.root.column], nil
	case p.root.absent:
		return record.AbsentColumn(p.Field.Type, batch.Rows), nil
	}
	s, column := p.start(batch), record.NewColumn(p.Field.Type, batch.Rows)
	unknown := p.unknown(batch)
	if p.root.fill != nil {
		column.Data = make([]byte, 0, usualDigits*batch.Rows)
	}
	for row := 0; row < batch.Rows; row++ {
		if p.root.fill != nil {
			if row = p.root.fill(&column, batch, row); row == batch.Rows {
				break
			}
		}
		if unknown.Has(row) {
			column.AppendAbsent()
			continue
		}
		s.moveTo(row)
		if result := p.root.eval(s); s.err == nil {
			s.store(&column, result)
		}
		if s.err != nil {
			column.AppendNull()
			if err := reject(row, p.source.blame(p.root.site, s.err)); err != nil {
				return record.Column{}, err
			}
		}
		if len(column.Data) > room {
			return record.Column{}, p.source.blame(p.root.site, fault.New(fault.DataTooLarge, "the results for one batch of rows are too large").
				Suggest("Compute shorter values."))
		}
	}
	return column, nil
}

// unknown returns the changes that leave out a value that is read. It is not NULL, so they are not evaluated.
func (p *Program) unknown(batch *record.Batch) (rows record.Bitmap) {
	for row, change := range batch.Changes {
		if change.Op.Partial() && slices.ContainsFunc(p.reads, func(i int) bool { return batch.Columns[i].IsAbsent(row) }) {
			rows.Set(row)
		}
	}
	return rows
}

func (p *Program) start(batch *record.Batch) *state {
	return &state{columns: batch.Columns, reads: p.reads, slots: make([]value, p.slots)}
}

func (p *Program) read(name string, index int) {
	if !slices.Contains(p.reads, index) {
		p.reads, p.Inputs = append(p.reads, index), append(p.Inputs, name)
	}
}

// Copies reports whether the result is an input column as it is, which Column shares rather than builds.
func (p *Program) Copies() bool { return p.root.column >= 0 }

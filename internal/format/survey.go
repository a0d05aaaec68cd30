package format

import (
	"maps"
	"slices"

	"github.com/penstock-io/penstock/record"
)

// survey is what the first pass learns.
type survey struct {
	columns []surveyed
	index   map[string]int
	// earlier is what other reads have learnt.
	earlier Guesses
	// outline is a part's, if it was asked for.
	outline     map[string][]int32
	origin      record.Origin
	bytes       int
	emptyRows   int
	blankLines  int
	rowsPerByte float64
}

type surveyed struct {
	name    string
	unnamed bool
	guess   Guess
}

func (s *survey) add(part *survey) {
	s.bytes, s.emptyRows, s.rowsPerByte = s.bytes+part.bytes, s.emptyRows+part.emptyRows, max(s.rowsPerByte, part.rowsPerByte)
	s.blankLines += part.blankLines
	for _, column := range part.columns {
		if i, known := s.index[column.name]; known {
			s.columns[i].guess = s.columns[i].guess.merge(column.guess)
			s.columns[i].unnamed = s.columns[i].unnamed && column.unnamed
		} else {
			column.guess = column.guess.merge(s.earlier[column.name])
			s.index[column.name] = len(s.columns)
			s.columns = append(s.columns, column)
		}
	}
}

func (s *survey) schema() (*record.Schema, error) {
	var fields []record.Field
	for _, column := range s.columns {
		if column.guess.Seen || !column.unnamed {
			fields = append(fields, column.guess.Field(column.name))
		}
	}
	return record.NewSchema(fields)
}

func (s *survey) guesses() Guesses {
	guesses := Guesses{}
	for _, column := range s.columns {
		guesses[column.name] = column.guess
	}
	return guesses
}

// widened returns the schema for a chunk that a preview's survey did not reach.
func (s *survey) widened(part *survey) (*record.Schema, error) {
	both := survey{columns: slices.Clone(s.columns), index: maps.Clone(s.index), earlier: s.earlier}
	both.add(part)
	return both.schema()
}

// chunkSize keeps a batch small when its cells are tiny, or its rows have few of very many columns.
func (s *survey) chunkSize() int {
	const mostCells, smallest = 32 << 10, 512
	cellsPerByte := s.rowsPerByte * float64(len(s.columns))
	return int(min(max(mostCells/cellsPerByte, smallest), record.BatchBytes))
}

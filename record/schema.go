package record

import (
	"slices"

	"github.com/penstock-io/penstock/fault"
)

// MaxColumns is the most columns that a stream may have.
const MaxColumns = 16384

// Field describes a column.
type Field struct {
	Name string
	Type Type
	// Precision and Scale bound a Decimal's digits, in all and after the point.
	// A Precision of 0 means that no bound is known.
	Precision, Scale int
	// Untyped marks a String column that holds only NULLs and so could be of any type.
	Untyped bool
	// Mixed marks a JSON column of values of several types, such as 4, "4b" and [4].
	// A sink that needs one type per column stores them as text; see Unmix.
	Mixed bool
	// Raw marks a String column from a format without types, such as CSV. Its text may spell a value of any type.
	Raw bool
	// Native is the type in the system that the column came from. Whoever
	// changes a column's values clears it.
	Native Native
}

// Native lets a sink of the same system recreate a column's exact type.
type Native struct {
	System string // the connector's name, such as "postgres"
	Name   string // such as "numeric(12,2)"
	Detail string // anything else, in a form private to that connector
}

// Schema is the columns of a batch. It is shared, and never changed once made.
type Schema struct {
	Fields []Field
	// Key names the columns that identify a row, if the source knows them.
	Key []string
	// Open says that the values decided these columns, so the stream's other
	// batches may have more of them, or the same ones in other types.
	Open bool
	// LogKey is the Key that changes had before they were made rows, which it does not tell apart.
	LogKey []string

	index map[string]int
}

// NewSchema checks that the names are distinct and not too many, and that the key's columns exist.
func NewSchema(fields []Field, key ...string) (*Schema, error) {
	if len(fields) > MaxColumns {
		return nil, fault.New(fault.DataTooLarge, "%d columns are more than the limit of %d", len(fields), MaxColumns)
	}
	s := &Schema{Fields: fields, Key: key, index: make(map[string]int, len(fields))}
	for i, field := range fields {
		if _, taken := s.index[field.Name]; taken {
			return nil, fault.New(fault.ColumnConflict, "two columns are named %s", fault.Quote(field.Name)).InField(field.Name)
		}
		s.index[field.Name] = i
	}
	for _, name := range key {
		if s.Index(name) < 0 {
			return nil, s.Unknown(name)
		}
	}
	return s, nil
}

// Index returns the position of the named column, or -1.
func (s *Schema) Index(name string) int {
	if i, ok := s.index[name]; ok {
		return i
	}
	return -1
}

// Names lists the columns in order.
func (s *Schema) Names() []string {
	names := make([]string, len(s.Fields))
	for i, field := range s.Fields {
		names[i] = field.Name
	}
	return names
}

// Unknown is the error for a column that the schema lacks.
func (s *Schema) Unknown(name string) *fault.Error {
	return fault.New(fault.ColumnUnknown, "there is no column %s", fault.Quote(name)).
		InField(name).Suggest("%s", fault.Choose(name, s.Names()))
}

// Equal reports whether both have the same fields, in the same order, the same key and the same openness.
func (s *Schema) Equal(other *Schema) bool {
	return s == other || (s != nil && other != nil && s.Open == other.Open && slices.Equal(s.Fields, other.Fields) && slices.Equal(s.Key, other.Key))
}

// Merge returns a schema that holds the rows of both: s's columns, widened, then
// those that only other has. It returns s itself if s already does.
func (s *Schema) Merge(other *Schema) (*Schema, error) {
	if s == other {
		return s, nil
	}
	fields := slices.Clone(s.Fields)
	for _, field := range other.Fields {
		if i := s.Index(field.Name); i >= 0 {
			fields[i] = Widen(fields[i], field)
		} else {
			fields = append(fields, field)
		}
	}
	if slices.Equal(fields, s.Fields) {
		return s, nil
	}
	return NewSchema(fields, s.Key...)
}

// Widen returns the narrowest field, named as a is, that holds every value of a and b exactly.
func Widen(a, b Field) Field {
	b.Name = a.Name
	switch {
	case a == b || b.Untyped:
		return a
	case a.Untyped:
		return b
	case a.Type.Numeric() && b.Type.Numeric() && (a.Type != b.Type || a.Type == Decimal):
		return widenNumbers(a, b)
	case a.Type == b.Type:
		return Field{Name: a.Name, Type: a.Type, Mixed: a.Mixed || b.Mixed, Raw: a.Raw && b.Raw}
	case min(a.Type, b.Type) == Date && max(a.Type, b.Type) == Timestamp:
		return Field{Name: a.Name, Type: Timestamp}
	}
	return Field{Name: a.Name, Type: String}
}

func widenNumbers(a, b Field) Field {
	const intDigits = 19
	wide, whole := Field{Name: a.Name, Type: Decimal}, 0
	for _, field := range []Field{a, b} {
		switch {
		case field.Type == Int:
			whole = max(whole, intDigits)
		case field.Type == Decimal && field.Precision > 0:
			whole, wide.Scale = max(whole, field.Precision-field.Scale), max(wide.Scale, field.Scale)
		default:
			return Field{Name: a.Name, Type: Decimal}
		}
	}
	wide.Precision = whole + wide.Scale
	return wide
}

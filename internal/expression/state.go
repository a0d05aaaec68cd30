package expression

import (
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// What one row may cost. Work is counted in bytes handled, so that the limit
// does not depend on the machine. Both limits grow with the cells that are read.
const (
	baseWork      = 4 << 20
	workPerByte   = 4 << 10
	mostWork      = 8 << 30
	baseMemory    = 4 << 20
	memoryPerByte = 16
	// stepWork is the cost of one operation, apart from its bytes.
	stepWork = 8
)

// state is one goroutine's evaluation of one batch. After a failure, evaluation
// runs on to the row's end with NULLs, which spares every step an error result.
type state struct {
	columns []record.Column
	reads   []int
	row     int
	err     *fault.Error
	// arena holds the row's computed text. It is only appended to, so earlier slices stay valid.
	arena []byte
	// stack holds arguments, and slots the values of let and #.
	stack, slots   []value
	spent, allowed int64
	now            int64
}

func (s *state) moveTo(row int) {
	s.row, s.err, s.arena, s.spent, s.allowed = row, nil, s.arena[:0], 0, baseWork
}

// fail keeps the row's first error, and returns NULL.
func (s *state) fail(err *fault.Error) value {
	if s.err == nil {
		s.err, s.allowed = err, -1
	}
	return null()
}

// charge counts work, and reports whether evaluation may go on.
func (s *state) charge(work int) bool {
	s.spent += int64(work)
	return s.spent <= s.allowed || s.extend()
}

func (s *state) extend() bool {
	if s.err != nil {
		return false
	}
	if s.allowed = min(baseWork+workPerByte*s.rowBytes(), mostWork); s.spent > s.allowed {
		s.fail(fault.New(fault.DataTooLarge, "the expression takes too many steps").Suggest("Use shorter ranges and fewer nested loops."))
	}
	return s.err == nil
}

// room reports whether so many more bytes may be built.
func (s *state) room(bytes int64) bool {
	if need := int64(len(s.arena)) + bytes; need > baseMemory && need > min(baseMemory+memoryPerByte*s.rowBytes(), record.MaxRowBytes) {
		s.fail(fault.New(fault.DataTooLarge, "the expression builds too large a value").Suggest("Use shorter ranges and fewer repeats."))
	}
	return s.err == nil
}

func (s *state) rowBytes() (size int64) {
	for _, i := range s.reads {
		if column := &s.columns[i]; column.Type.InSpans() {
			size += int64(len(column.Bytes(s.row)))
		}
	}
	return size
}

// since returns what was appended to the arena from start on, and charges for it.
func (s *state) since(start int) []byte {
	end := len(s.arena)
	s.charge(end - start)
	s.room(0)
	return s.arena[start:end:end]
}

// concat builds text from pieces.
func (s *state) concat(pieces ...[]byte) value {
	start := len(s.arena)
	for _, piece := range pieces {
		if !s.room(int64(len(piece))) {
			return null()
		}
		s.arena = append(s.arena, piece...)
	}
	return textValue(s.since(start))
}

// push evaluates the nodes onto the stack. The caller pops them by cutting the stack to base.
func (s *state) push(nodes []*node) (base int) {
	base = len(s.stack)
	for _, n := range nodes {
		v := n.eval(s)
		s.stack = append(s.stack, v)
	}
	return base
}

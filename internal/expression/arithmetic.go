package expression

import (
	"math"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

func (c *compiler) arithmetic(at site, op byte, left, right *node) *node {
	if op != '+' && op != '-' {
		left, right = c.meet(left, kindDecimal), c.meet(right, kindDecimal)
	}
	left, right = c.meet(left, right.kind), c.meet(right, left.kind)
	at = among(at, left, right)
	result, ok := arithmeticKind(op, left.kind, right.kind)
	if !ok {
		c.mismatch(at, unfit(op, left.kind, right.kind))
	}
	n := c.derive(at, result, func(s *state) value {
		a, b := left.eval(s), right.eval(s)
		v := s.calculate(op, a, b)
		if result == kindInt && v.kind == kindDecimal {
			s.fail(overflow())
		}
		return c.placed(s, at, v)
	}, left, right)
	if left.column >= 0 && left.kind == kindDecimal && right.constant != nil && result == kindDecimal && right.constant.kind.numeric() {
		n.fill = withConstant(op, left.column, *right.constant)
	}
	return n
}

// withConstant computes straight from a decimal column into another, while the numbers are of everyday size.
func withConstant(op byte, index int, constant value) func(*record.Column, *record.Batch, int) int {
	return func(to *record.Column, batch *record.Batch, row int) int {
		for from := &batch.Columns[index]; row < batch.Rows && !from.IsNull(row); row++ {
			n, scale, short := parseShort(from.Bytes(row))
			result, fits := inShort(op, value{kind: kindDecimal, n: n, scale: scale}, constant)
			if !short || !fits {
				break
			}
			to.AppendBuilt(appendShort(to.Data, result))
		}
		return row
	}
}

// arithmeticKind returns kindAny and false for operands that can never fit.
func arithmeticKind(op byte, a, b kind) (kind, bool) {
	sum := op == '+' || op == '-'
	switch {
	case a == kindNull || b == kindNull:
		return kindNull, true
	case a.numeric() && b.numeric():
		return numberKind(op, a, b), true
	case op == '+' && (a.textual() || a.dynamic()) && (b.textual() || b.dynamic()) && (a.textual() || b.textual()):
		return kindText, true
	case (a.dynamic() && b.numeric()) || (a.numeric() && b.dynamic()):
		return numberKind(op, a, b), true
	case a.dynamic() || b.dynamic():
		return kindAny, true
	case sum && a.moment() && b == kindDuration, op == '+' && a == kindDuration && b.moment():
		return max(min(a, b), kindTimestamp), true
	case sum && a == kindText && b == kindDuration:
		return kindAny, true
	case op == '-' && (a.moment() || a == kindText) && (b.moment() || b == kindText) && (a.moment() || b.moment()),
		op == '-' && a == kindTime && b == kindTime,
		sum && a == kindDuration && b == kindDuration,
		(op == '*' || op == '/') && a == kindDuration && b.numeric(),
		op == '*' && a.numeric() && b == kindDuration:
		return kindDuration, true
	case op == '/' && a == kindDuration && b == kindDuration:
		return kindDecimal, true
	}
	return kindAny, false
}

func numberKind(op byte, a, b kind) kind {
	switch {
	case a == kindFloat || b == kindFloat:
		return kindFloat
	case a == kindInt && b == kindInt && op != '/' && op != '^':
		return kindInt
	}
	return kindDecimal
}

func unfit(op byte, a, b kind) *fault.Error {
	err := mismatch("%c cannot take %s and %s", op, a, b)
	if a.temporal() || b.temporal() {
		return err.Suggest(`Move a date or timestamp by a duration, as in day + duration("7d"). Make it text with string(x).`)
	}
	return err.Suggest("To join text, convert with string(x). To compute, cast the column with a cast transform, or convert with decimal(x).")
}

func overflow() *fault.Error {
	return fault.New(fault.TransformFailed, "the result is too large for its type").Suggest("For numbers, compute in decimals, as in decimal(a) * b.")
}

func divisionByZero() *fault.Error {
	return fault.New(fault.TransformFailed, "division by zero").Suggest("Guard it, as in b == 0 ? nil : a / b.")
}

func (s *state) calculate(op byte, a, b value) value {
	switch {
	case a.isNull() || b.isNull():
		return null()
	case a.kind.numeric() && b.kind.numeric():
		if a.kind == kindFloat || b.kind == kindFloat {
			return s.inFloats(op, a, b)
		}
		return s.exactly(op, a, b)
	case op == '+' && a.kind.textual() && b.kind.textual():
		return s.concat(a.bytes(), b.bytes())
	}
	if x, y := a.toward(b.kind), b.toward(a.kind); x.kind != a.kind || y.kind != b.kind {
		return s.calculate(op, x, y)
	}
	result, ok := arithmeticKind(op, a.kind, b.kind)
	if !ok || a.kind == kindText || b.kind == kindText || a.kind == kindJSON || b.kind == kindJSON {
		return s.fail(unfit(op, a.kind, b.kind))
	}
	return s.inTime(op, a, b, result)
}

func (s *state) inFloats(op byte, a, b value) value {
	x, y := s.float(a), s.float(b)
	if (y == 0 && (op == '/' || op == '%')) || (x == 0 && y < 0 && op == '^') {
		return s.fail(divisionByZero())
	}
	var f float64
	switch op {
	case '+':
		f = x + y
	case '-':
		f = x - y
	case '*':
		f = x * y
	case '/':
		f = x / y
	case '%':
		f = math.Mod(x, y)
	default:
		f = math.Pow(x, y)
	}
	if (math.IsInf(f, 0) || math.IsNaN(f)) && a.finite() && b.finite() {
		return s.fail(fault.New(fault.TransformFailed, "the result is not a finite number").Suggest("Guard it with a condition, or compute in decimals."))
	}
	return floatValue(f)
}

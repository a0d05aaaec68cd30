package expression

import (
	"math"
	"math/big"
	"math/bits"
	"strconv"

	"github.com/penstock-io/penstock/fault"
)

const (
	// shortDigits is how many digits always fit an int64.
	shortDigits = 18
	// usualDigits is the room that is reserved for a result.
	usualDigits = 10
	// quotientDigits is the least precision of a division, as in IEEE 754's decimal128.
	quotientDigits = 34
)

var powersOfTen = [shortDigits + 1]int64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18}

// short returns an int or decimal as n × 10^-scale, if it is of everyday size.
func (v value) short() (n int64, scale int32, ok bool) {
	if v.kind == kindInt || v.span.length == 0 {
		return v.n, v.scale, true
	}
	return parseShort(v.bytes())
}

func parseShort(text []byte) (n int64, scale int32, ok bool) {
	negative := text[0] == '-'
	if negative {
		text = text[1:]
	}
	if len(text) > shortDigits {
		return 0, 0, false
	}
	for i, c := range text {
		switch {
		case c-'0' <= 9:
			n = n*10 + int64(c-'0')
		case c == '.':
			scale = int32(len(text) - i - 1)
		default:
			return 0, 0, false
		}
	}
	if negative {
		n = -n
	}
	return n, scale, true
}

// appendShort spells a decimal that has no span.
func appendShort(dst []byte, v value) []byte {
	var text [shortDigits + 3]byte
	at := len(text)
	for rest, places := magnitude(v.n), v.scale; rest > 0 || places >= 0; rest, places = rest/10, places-1 {
		if places == 0 && v.scale > 0 {
			at--
			text[at] = '.'
		}
		at--
		text[at] = '0' + byte(rest%10)
	}
	if v.n < 0 {
		dst = append(dst, '-')
	}
	return append(dst, text[at:]...)
}

// aligned returns two short numbers at one scale.
func aligned(a, b value) (x, y int64, scale int32, ok bool) {
	x, xScale, xShort := a.short()
	y, yScale, yShort := b.short()
	switch ok = xShort && yShort; {
	case ok && xScale < yScale:
		x, ok = product(x, powersOfTen[yScale-xScale])
	case ok && yScale < xScale:
		y, ok = product(y, powersOfTen[xScale-yScale])
	}
	return x, y, max(xScale, yScale), ok
}

func magnitude(n int64) uint64 {
	if n < 0 {
		return -uint64(n)
	}
	return uint64(n)
}

func product(x, y int64) (int64, bool) {
	high, low := bits.Mul64(magnitude(x), magnitude(y))
	return x * y, high == 0 && low <= math.MaxInt64
}

func (v value) finite() bool {
	if v.kind == kindFloat {
		f := math.Float64frombits(uint64(v.n))
		return !math.IsInf(f, 0) && !math.IsNaN(f)
	}
	return v.kind == kindInt || v.span.length == 0 || v.bytes()[v.span.length-1]-'0' <= 9
}

// float returns the float nearest to a number.
func (s *state) float(v value) float64 {
	if v.kind == kindFloat {
		return math.Float64frombits(uint64(v.n))
	}
	// Both sides of the division are exact, so it rounds once.
	if n, scale, ok := v.short(); ok && (scale == 0 || magnitude(n) <= 1<<53) {
		return float64(n) / float64(powersOfTen[scale])
	}
	f, _ := strconv.ParseFloat(string(s.text(v)), 64) // out of range gives an infinity
	return f
}

// exactly computes with ints and decimals. Two ints give an int if it fits, and otherwise a decimal.
func (s *state) exactly(op byte, a, b value) value {
	if v, ok := inShort(op, a, b); ok {
		return v
	}
	switch {
	case !a.finite() || !b.finite():
		return s.decimal(s.inFloats(op, a, b))
	case op == '^':
		return s.power(a, b)
	case (op == '/' || op == '%') && s.orderNumbers(b, intValue(0)) == 0:
		return s.fail(divisionByZero())
	case op == '/':
		return s.divide(a, b)
	}
	v := s.inBig(op, a, b)
	if a.kind == kindInt && b.kind == kindInt && !v.isNull() {
		return numberValue(v.bytes())
	}
	return v
}

// decimal returns a number as a decimal.
func (s *state) decimal(v value) value {
	switch v.kind {
	case kindInt:
		return value{kind: kindDecimal, n: v.n}
	case kindFloat:
		return value{kind: kindDecimal, span: spanOf(s.text(v))}
	default:
		return v
	}
}

func inShort(op byte, a, b value) (value, bool) {
	v := value{kind: max(a.kind, b.kind)}
	if op == '*' {
		x, xScale, xShort := a.short()
		y, yScale, yShort := b.short()
		n, fits := product(x, y)
		v.n, v.scale = n, xScale+yScale
		return v, xShort && yShort && fits && v.scale <= shortDigits
	}
	x, y, scale, ok := aligned(a, b)
	switch v.scale = scale; {
	case op == '+':
		v.n = x + y
		return v, ok && (v.n > x) == (y > 0)
	case op == '-':
		v.n = x - y
		return v, ok && (v.n < x) == (y > 0)
	case op == '%' && y != 0:
		v.n = x % y
		return v, ok
	}
	return v, false
}

func (s *state) inBig(op byte, a, b value) value {
	x, xScale := s.big(a)
	y, yScale := s.big(b)
	if s.err != nil {
		return null()
	}
	scale := xScale + yScale
	if op != '*' {
		scale = max(xScale, yScale)
		shift(x, scale-xScale)
		shift(y, scale-yScale)
	}
	switch op {
	case '+':
		x.Add(x, y)
	case '-':
		x.Sub(x, y)
	case '*':
		x.Mul(x, y)
	default:
		x.Rem(x, y)
	}
	return s.fromDigits(bigDigits(x, scale))
}

func (s *state) big(v value) (n *big.Int, scale int) {
	d := s.digits(v)
	const workPerDigit = 32
	s.charge(workPerDigit * len(d.all))
	if n, _ = new(big.Int).SetString(string(d.all), 10); d.negative {
		n.Neg(n)
	}
	return n, d.scale
}

func bigDigits(n *big.Int, scale int) digits {
	negative := n.Sign() < 0
	return digits{negative, n.Abs(n).Append([]byte{'0'}, 10), scale}
}

func shift(n *big.Int, places int) {
	n.Mul(n, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(places)), nil))
}

// divide keeps quotientDigits significant digits, and never fewer places than the dividend has.
func (s *state) divide(a, b value) value {
	quotient, places := s.truncatedQuotient(a, b)
	quotient = quotient.round(max(places, quotient.scale-quotient.significant()+quotientDigits), halfAway)
	for quotient.scale > places && len(quotient.all) > 1 && quotient.all[len(quotient.all)-1] == '0' {
		quotient.all, quotient.scale = quotient.all[:len(quotient.all)-1], quotient.scale-1
	}
	if quotient.significant() == 0 {
		quotient.scale = places
	}
	return s.fromDigits(quotient)
}

// truncatedQuotient is exact, or has at least one digit more than divide keeps. places is the dividend's scale.
func (s *state) truncatedQuotient(a, b value) (quotient digits, places int) {
	x, xScale, xShort := a.short()
	y, yScale, yShort := b.short()
	if !xShort || !yShort {
		dividend, places := s.big(a)
		divisor, divisorScale := s.big(b)
		if s.err != nil {
			return digits{all: []byte{'0'}}, 0
		}
		// A third of the bits is at least the number of digits.
		extra := max(divisorScale+1, quotientDigits+2+divisor.BitLen()/3)
		shift(dividend, extra)
		return bigDigits(dividend.Quo(dividend, divisor), places-divisorScale+extra), places
	}
	start, divisor := len(s.arena), magnitude(y)
	s.arena = strconv.AppendUint(append(s.arena, '0'), magnitude(x)/divisor, 10)
	quotient = digits{(x < 0) != (y < 0), s.arena[start:], int(xScale - yScale)}
	places, significant := int(xScale), quotient.significant()
	for rest := magnitude(x) % divisor; quotient.scale < places || (rest != 0 && (significant <= quotientDigits || quotient.scale == places)); quotient.scale++ {
		high, low := bits.Mul64(rest, 10)
		var digit uint64
		if digit, rest = bits.Div64(high, low, divisor); digit > 0 || significant > 0 {
			significant++
		}
		s.arena = append(s.arena, '0'+byte(digit))
	}
	quotient.all = s.since(start)
	return quotient, places
}

// power is exact for a whole exponent. Any other goes through floats.
func (s *state) power(base, exponent value) value {
	n, ok := s.whole(exponent)
	if !ok {
		return s.decimal(s.inFloats('^', base, exponent))
	}
	result := s.decimal(intValue(1))
	for rest := magnitude(n); rest > 0; rest /= 2 {
		if rest%2 == 1 {
			result = s.calculate('*', result, base)
		}
		if rest > 1 {
			base = s.calculate('*', base, base)
		}
	}
	if n < 0 {
		return s.calculate('/', intValue(1), result)
	}
	return result
}

func tooManyDigits() *fault.Error {
	return fault.New(fault.DataTooLarge, "a number has more than %d digits", maxDigits).Suggest("Round earlier, or compute in floats with float(x).")
}

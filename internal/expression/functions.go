package expression

import (
	"bytes"
	"encoding/json"
	"math"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/penstock-io/penstock/internal/expression/rawjson"
	"github.com/penstock-io/penstock/record"
)

var functions = sync.OnceValue(func() map[string]function {
	define := func(result kind, run func(*state, []value) value, optional int, params ...class) function {
		return function{params: params, optional: optional, result: always(result), run: run}
	}
	search := func(found func(text, part []byte) bool) function {
		f := define(kindBool, func(_ *state, args []value) value { return boolValue(found(args[0].bytes(), args[1].bytes())) }, 0, text, text)
		f.test = true
		return f
	}
	cut := func(without func(text, part []byte) []byte) function {
		return define(kindText, func(_ *state, args []value) value { return textValue(without(args[0].bytes(), args[1].bytes())) }, 0, text, text)
	}
	numeric := func(run func(*state, []value) value, params ...class) function {
		return function{params: params, optional: len(params) - 1, run: run, result: func(args []*node) kind {
			if args[0].kind.dynamic() {
				return kindDecimal
			}
			return args[0].kind
		}}
	}
	return map[string]function{
		"upper":      define(kindText, func(s *state, args []value) value { return textValue(s.mapCase(args[0].bytes(), true)) }, 0, text),
		"lower":      define(kindText, func(s *state, args []value) value { return textValue(s.mapCase(args[0].bytes(), false)) }, 0, text),
		"trim":       define(kindText, (*state).trim, 1, text, text),
		"trimPrefix": cut(bytes.TrimPrefix),
		"trimSuffix": cut(bytes.TrimSuffix),
		"contains":   search(bytes.Contains),
		"startsWith": search(bytes.HasPrefix),
		"endsWith":   search(bytes.HasSuffix),
		"hasPrefix":  search(bytes.HasPrefix),
		"hasSuffix":  search(bytes.HasSuffix),
		"indexOf":    define(kindInt, indexOf, 0, text, text),
		"replace":    define(kindText, (*state).replace, 0, text, text, text),
		"repeat":     define(kindText, (*state).repeat, 0, text, whole),
		"split":      define(kindJSON, (*state).split, 0, text, text),
		"join":       define(kindText, (*state).join, 1, array, text),
		"toBase64":   define(kindText, (*state).toBase64, 0, anything),
		"fromBase64": define(kindText, (*state).fromBase64, 0, text),
		"sha256":     define(kindText, (*state).sha256, 0, text),
		"truthy":     {params: []class{anything}, result: always(kindBool), test: true, run: (*state).truthy},
		"required":   {params: []class{anything}, result: always(kindAny), demands: true, run: func(_ *state, args []value) value { return args[0] }},
		"len":        define(kindInt, length, 0, sized),

		"abs":   numeric((*state).abs, number),
		"round": numeric(rounder(halfAway), number, whole),
		"floor": numeric(rounder(down), number),
		"ceil":  numeric(rounder(up), number),

		"int":      define(kindInt, (*state).asInt, 0, anything),
		"decimal":  define(kindDecimal, func(s *state, args []value) value { return s.decimal(s.asNumber(args[0])) }, 0, anything),
		"float":    define(kindFloat, (*state).asFloat, 0, anything),
		"bool":     define(kindBool, (*state).asBool, 0, anything),
		"string":   define(kindText, func(s *state, args []value) value { return textValue(s.text(args[0])) }, 0, anything),
		"toJSON":   define(kindText, (*state).toJSON, 0, anything),
		"type":     define(kindText, typeInJSON, 0, anything),
		"fromJSON": define(kindJSON, (*state).parseJSON, 0, text),

		"fromPairs": define(kindJSON, (*state).fromPairs, 0, array),

		"first":  define(kindAny, func(s *state, args []value) value { return s.element(args[0], 0) }, 0, array),
		"last":   define(kindAny, func(s *state, args []value) value { return s.element(args[0], -1) }, 0, array),
		"keys":   define(kindJSON, (*state).keys, 0, object),
		"values": define(kindJSON, func(s *state, args []value) value { return s.pack(s.pushElements(args[0]), false) }, 0, object),

		"now":         define(kindTimestampTZ, (*state).currentTime, 0),
		"date":        define(kindDate, momentMaker(kindDate), 1, anything, text),
		"timestamp":   define(kindTimestamp, momentMaker(kindTimestamp), 1, anything, text),
		"timestamptz": define(kindTimestampTZ, momentMaker(kindTimestampTZ), 1, anything, text),
		"duration":    define(kindDuration, (*state).parseDuration, 0, text),
		"format":      define(kindText, (*state).format, 0, moment, text),
		"year":        define(kindInt, calendarPart(time.Time.Year), 0, moment),
		"month":       define(kindInt, calendarPart(func(t time.Time) int { return int(t.Month()) }), 0, moment),
		"day":         define(kindInt, calendarPart(time.Time.Day), 0, moment),
		"hour":        define(kindInt, calendarPart(time.Time.Hour), 0, moment),
		"minute":      define(kindInt, calendarPart(time.Time.Minute), 0, moment),
		"second":      define(kindInt, calendarPart(time.Time.Second), 0, moment),
		"days":        define(kindDecimal, inUnits(24*time.Hour), 0, duration),
		"hours":       define(kindDecimal, inUnits(time.Hour), 0, duration),
		"minutes":     define(kindDecimal, inUnits(time.Minute), 0, duration),
		"seconds":     define(kindDecimal, inUnits(time.Second), 0, duration),
	}
})

func length(_ *state, args []value) value {
	switch v := args[0]; v.kind {
	case kindJSON:
		return intValue(int64(rawjson.Count(v.bytes())))
	case kindBytes:
		return intValue(int64(v.span.length))
	default:
		return intValue(int64(utf8.RuneCount(v.bytes())))
	}
}

func (s *state) truthy(args []value) value {
	switch v := args[0]; {
	case v.kind == kindBool:
		return boolValue(v.n != 0)
	case v.kind.numeric():
		return boolValue(s.orderNumbers(v, intValue(0)) != 0)
	case sized.admits(v.kind):
		return boolValue(length(s, args).n > 0)
	}
	return boolValue(true)
}

func (s *state) abs(args []value) value {
	switch v := args[0]; {
	case v.kind == kindFloat:
		return floatValue(math.Abs(s.float(v)))
	case s.orderNumbers(v, intValue(0)) < 0:
		return s.exactly('*', intValue(-1), v)
	default:
		return v
	}
}

func rounder(mode rounding) func(*state, []value) value {
	return func(s *state, args []value) value {
		var places int64
		if len(args) > 1 {
			places = args[1].n
		}
		return s.round(args[0], places, mode)
	}
}

func (s *state) asNumber(v value) value {
	switch {
	case v.kind.numeric():
		return v
	case v.kind == kindBool:
		return intValue(v.n)
	case v.kind == kindText:
		if parsed, ok := parseAs(kindDecimal, v.bytes()); ok {
			return parsed
		}
	}
	return s.inconvertible(v, "a number")
}

func (s *state) inconvertible(v value, wanted string) value {
	return s.fail(mismatch("%s that is not %s cannot be converted to that", v.kind, wanted).
		Suggest("Guard it with a condition, or use a cast transform with on_error: null."))
}

func (s *state) asInt(args []value) value {
	v := s.asNumber(args[0])
	if v.isNull() {
		return v
	}
	if v = s.round(v, 0, towardZero); !v.isNull() {
		if n, ok := s.whole(v); ok {
			return intValue(n)
		}
	}
	return s.fail(overflow())
}

func (s *state) asFloat(args []value) value {
	if v := s.asNumber(args[0]); !v.isNull() {
		return s.toFloat(v)
	}
	return null()
}

func (s *state) asBool(args []value) value {
	if v, ok := parseAs(kindBool, s.text(args[0])); ok {
		return v
	}
	return s.inconvertible(args[0], "true or false")
}

func (s *state) toJSON(args []value) value {
	text, quote := s.jsonForm(args[0])
	if !quote {
		return textValue(text)
	}
	start := len(s.arena)
	s.arena = record.AppendJSONString(s.arena, text)
	return textValue(s.since(start))
}

func (s *state) parseJSON(args []value) value {
	if !json.Valid(args[0].bytes()) {
		return s.inconvertible(args[0], "JSON")
	}
	return s.fromJSON(args[0].bytes())
}

func (s *state) keys(args []value) value {
	base := len(s.stack)
	for members := rawjson.Open(args[0].bytes()); members.Next() && s.charge(stepWork); {
		s.stack = append(s.stack, s.fromJSON(members.Key))
	}
	return s.pack(base, false)
}

// typeInJSON names what a value would be in JSON output.
func typeInJSON(_ *state, args []value) value {
	name := "string"
	switch v := args[0]; {
	case v.isArray():
		name = "array"
	case v.isObject():
		name = "object"
	case v.kind.numeric():
		name = "number"
	case v.kind == kindBool:
		name = "boolean"
	}
	return textValue([]byte(name))
}

// fromPairs keeps the last value of a name that comes twice.
func (s *state) fromPairs(args []value) value {
	base, places := len(s.stack), map[string]int{}
	for pairs := rawjson.Open(args[0].bytes()); pairs.Next() && s.charge(stepWork); {
		pair := s.fromJSON(pairs.Value)
		if !pair.isArray() || rawjson.Count(pair.bytes()) != 2 || s.element(pair, 0).kind != kindText {
			s.stack = s.stack[:base]
			return s.fail(mismatch("fromPairs needs pairs of a name and a value").Suggest(`Give an array such as [["a", 1], ["b", 2]].`))
		}
		name, content := s.element(pair, 0), s.element(pair, 1)
		if place, again := places[string(name.bytes())]; again {
			s.stack[place] = content
		} else {
			places[string(name.bytes())], s.stack = len(s.stack)+1, append(s.stack, name, content)
		}
	}
	return s.pack(base, true)
}

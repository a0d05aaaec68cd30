package expression_test

import (
	"fmt"
	"math/big"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/expression"
	"github.com/penstock-io/penstock/internal/property"
)

func decimals() *rapid.Generator[string] {
	return rapid.OneOf(
		rapid.StringMatching(`-?(0|[1-9][0-9]{0,5})(\.[0-9]{1,4})?`),
		rapid.StringMatching(`-?(0|[1-9][0-9]{8,18})(\.[0-9]{1,9})?`),
		rapid.StringMatching(`-?9{1,40}(\.9{1,40})?`),
		rapid.StringMatching(`-?(0|[1-9][0-9]{0,40})(\.[0-9]{1,40})?(e-?[0-9]{1,2})?`),
	)
}

func exact(t *rapid.T, text string) *big.Rat {
	r, ok := new(big.Rat).SetString(text)
	if !ok {
		t.Fatalf("%q is not a number", text)
	}
	return r
}

func TestDecimalsAgreeWithMathBig(t *testing.T) {
	property.Check(t, func(r *rapid.T) {
		a, b := decimals().Draw(r, "a"), decimals().Draw(r, "b")
		x, y, batch := exact(r, a), exact(r, b), connectortest.Batch(t, "a:decimal b:decimal", []any{a, b})
		result := func(text string) *big.Rat {
			got, err := evaluate(batch, setting.Plain(text))
			if err != nil {
				r.Fatalf("%s: %v", text, err)
			}
			return exact(r, strings.Fields(got)[1])
		}
		floor := new(big.Rat).SetInt(new(big.Int).Div(x.Num(), x.Denom()))
		want := map[string]*big.Rat{
			"a + b": new(big.Rat).Add(x, y), "a - b": new(big.Rat).Sub(x, y), "a * b": new(big.Rat).Mul(x, y),
			"(" + a + ") - b": new(big.Rat).Sub(x, y), "abs(a)": new(big.Rat).Abs(x), "floor(a)": floor, "-ceil(-a)": floor,
			"round(a, 2)": exact(r, x.FloatString(2)), "a < b ? -1 : a == b ? 0 : 1": big.NewRat(int64(x.Cmp(y)), 1),
			fmt.Sprintf("a < %s ? -1 : a == %[1]s ? 0 : 1", b): big.NewRat(int64(x.Cmp(y)), 1), "a == " + a + " ? 1 : 0": big.NewRat(1, 1),
		}
		if y.Sign() != 0 {
			quotient := new(big.Rat).Quo(x, y)
			whole := new(big.Rat).SetInt(new(big.Int).Quo(quotient.Num(), quotient.Denom()))
			want["a % b"], want["a * b / b"] = whole.Sub(x, whole.Mul(whole, y)), x

			got, _ := evaluate(batch, setting.Plain("a / b"))
			_, fraction, _ := strings.Cut(got, ".")
			want["a / b"] = exact(r, quotient.FloatString(len(fraction)))
			miss := new(big.Rat).Sub(result("a / b"), quotient)
			if bound := new(big.Rat).Mul(quotient, exact(r, "5e-34")); miss.Abs(miss).Cmp(bound.Abs(bound)) > 0 {
				r.Fatalf("a / b = %s has fewer than 34 right digits", got)
			}
		}
		for text, value := range want {
			if got := result(text); got.Cmp(value) != 0 {
				r.Fatalf("%s = %s, want %s", text, got.FloatString(90), value.FloatString(90))
			}
		}
	})
}

func TestAConstantGivesWhatAColumnOfItGives(t *testing.T) {
	property.Check(t, func(r *rapid.T) {
		constant, op := decimals().Draw(r, "constant"), rapid.SampledFrom([]string{"+", "-", "*", "%", "/"}).Draw(r, "op")
		var rows [][]any
		for _, cell := range rapid.SliceOfN(rapid.OneOf(decimals().AsAny(), rapid.SampledFrom([]any{nil, "NaN", "-0.0", "0.01"})), 1, 8).Draw(r, "cells") {
			rows = append(rows, []any{cell, constant})
		}
		batch := connectortest.Batch(t, "a:decimal b:decimal", rows...)
		results := func(text string) (cells []string) {
			column, err := bound(t, text, batch).Column(batch, 1<<30, func(row int, cause *fault.Error) error {
				cells = append(cells, fmt.Sprint(row, cause.Code))
				return nil
			})
			if err != nil {
				r.Fatal(err)
			}
			for row := range column.Len() {
				cells = append(cells, fmt.Sprint(column.IsNull(row), string(column.Bytes(row))))
			}
			return cells
		}
		if got, want := results("a "+op+" ("+constant+")"), results("a "+op+" b"); !slices.Equal(got, want) {
			r.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestIntsAreExactOrRefused(t *testing.T) {
	property.Check(t, func(r *rapid.T) {
		a, b := rapid.Int64().Draw(r, "a"), rapid.Int64().Draw(r, "b")
		x, y, batch := big.NewInt(a), big.NewInt(b), connectortest.Batch(t, "a:int b:int", []any{a, b})
		for text, want := range map[string]*big.Int{
			"a + b": new(big.Int).Add(x, y), "a - b": new(big.Int).Sub(x, y), "a * b": new(big.Int).Mul(x, y), "-a": new(big.Int).Neg(x),
		} {
			if got, err := evaluate(batch, setting.Plain(text)); (err == nil) != want.IsInt64() || (err == nil && got != "int "+want.String()) {
				r.Fatalf("%s = %s (%v), want %s", text, got, err, want)
			}
		}
	})
}

// Unlike random bytes, these always parse, so they reach every pairing of an operation with a type.
func TestAnyExpressionGivesAValidColumnOrAnError(t *testing.T) {
	leaves := []string{
		"0", "-1", "2.50", "1e400", `""`, `"5"`, `"2031-02-03"`, "@", "nil", "true", "[]", "{}", `[1, "a", nil]`, `duration("1h")`, `float("NaN")`, `decimal("-Infinity")`,
		"attributes.tier", "attributes.price", "attributes.items", "(paid ? at - day : 1)", "(paid ? ratio : name)", "(paid ? day : id)",
	}
	for column := range strings.FieldsSeq(strings.Replace(sampleColumns, "odd-name:int", "", 1)) {
		name, _, _ := strings.Cut(column, ":")
		leaves = append(leaves, name)
	}
	var draw func(r *rapid.T, depth int) string
	draw = func(r *rapid.T, depth int) string {
		if depth == 0 {
			return rapid.SampledFrom(leaves).Draw(r, "leaf")
		}
		next := func() string { return draw(r, rapid.IntRange(0, depth-1).Draw(r, "depth")) }
		name := rapid.SampledFrom(expression.Functions()).Draw(r, "function")
		form := rapid.SampledFrom([]string{
			name + "(%[1]s)", name + "(%[1]s, %[2]s)", name + "(%[1]s, %[2]s, %[3]s)", "(%[1]s ? %[2]s : %[3]s)", "(%[1]s)[%[2]s]", "(%[1]s)[%[2]s:%[3]s]", "[%[1]s, %[2]s]",
			"(%[1]s " + rapid.SampledFrom(strings.Fields("+ - * / %% ** == < in ?? && .. contains")).Draw(r, "operator") + " %[2]s)",
		}).Draw(r, "form")
		return fmt.Sprintf(form, next(), next(), next())
	}
	property.Check(t, func(r *rapid.T) {
		text := draw(r, 2)
		checkResultIsWellFormed(t, with(text, setting.Part{Kind: setting.Bound, Text: "12"}), rapid.Bool().Draw(r, "open"))
	})
}

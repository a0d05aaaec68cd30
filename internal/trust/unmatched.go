package trust

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// Check returns the error that reading the stream would stop with, if a masked column seems to be gone.
// With remember, it counts as a read of the stream's object, against which later ones are compared.
func (v *Veil) Check(ctx context.Context, stream *connector.Stream, remember bool) error {
	if v == nil || len(stream.Fields) == 0 {
		return nil
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if err := v.check(ctx, &stream.Object, stream.Fields); err != nil || !remember {
		return err
	}
	return v.remember(ctx, &stream.Object, stream.Fields)
}

func (v *Veil) check(ctx context.Context, object *record.Object, fields []record.Field) error {
	for _, rule := range v.rules {
		before, err := v.hiddenBefore(ctx, rule, object)
		if err != nil {
			return err
		}
		now := 0
		for _, field := range fields {
			if rule.hides(object, field.Name) {
				now++
			}
		}
		holds := now >= before && (now > 0 || !rule.names(object))
		if holds && now == 0 && !object.Sparse && namedByARow(fields) {
			holds = slices.ContainsFunc(v.rules, func(other maskRule) bool { return other.hidesAny(object, fields) })
		}
		if holds && now == 0 {
			if holds, err = v.meantForAnother(ctx, rule, object, fields); err != nil {
				return err
			}
		}
		if !holds {
			return v.unmatched(object, rule.written)
		}
	}
	return nil
}

// meantForAnother reports whether a rule that hides none of these fields has a reason: its column is in another stream.
func (v *Veil) meantForAnother(ctx context.Context, rule maskRule, object *record.Object, fields []record.Field) (bool, error) {
	suspect := rule.fitsUnderAnyTable(fields)
	if suspect {
		if err := v.refuseIfOnlyALink(ctx, rule, object); err != nil {
			return false, err
		}
	}
	table, named := rule.table()
	if named {
		// If that table is gone, this may be it under a new name. Then it would still have the column.
		listed := v.connection.Streams == nil || slices.ContainsFunc(v.connection.Streams, func(pattern string) bool { return Matches(strings.ToLower(pattern), table) })
		if !suspect || !listed {
			return true, nil
		}
	}
	found, sought := v.sought[rule.pattern]
	if sought || v.catalog == nil {
		return found, nil
	}
	request := connector.DiscoverRequest{Everywhere: named, Wanted: func(object record.Object) bool { return !named || rule.names(&object) }}
	err := v.catalog.Discover(ctx, request, func(stream connector.Stream) bool {
		found = named || rule.hidesAny(&stream.Object, stream.Fields)
		return !found
	})
	if err != nil {
		return false, v.Hide(fault.From(err, fault.SourceFailed))
	}
	v.sought[rule.pattern] = found
	return found, nil
}

// memoryKey changes with any edit of the rules, which is how an operator says that a column is gone for good.
func (v *Veil) memoryKey(rule maskRule, object *record.Object) string {
	return fmt.Sprintf("mask/v1/%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q", v.connection.Mask.Keys(), rule.written, object.Name)))
}

func (v *Veil) hiddenBefore(ctx context.Context, rule maskRule, object *record.Object) (int, error) {
	note, err := v.memory.Get(ctx, v.memoryKey(rule, object))
	count, _ := strconv.Atoi(note) // 0 if there is none
	return count, err
}

// remember lets a later read notice a rename, even though the rule still matches in some other stream.
func (v *Veil) remember(ctx context.Context, object *record.Object, fields []record.Field) error {
	for _, rule := range v.rules {
		count := 0
		for _, field := range fields {
			if rule.hides(object, field.Name) {
				count++
			}
		}
		if count > 0 {
			if err := v.memory.Put(ctx, v.memoryKey(rule, object), strconv.Itoa(count)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (v *Veil) unmatched(object *record.Object, pattern string) *fault.Error {
	advice := "Ask the operator to bring the connection's mask in penstock.yaml up to date: replace or remove the old name or, if some files still have it, give both in one rule, as old|new."
	if object.Sparse {
		advice += " If an API's first page merely lacks it, the connection can declare it under columns."
	}
	return fault.New(fault.TrustMask, "%s is not read: the connection %s masks %s, and such a column is gone, perhaps under a new name",
		object.Name, v.connection.Name, fault.Quote(pattern)).At("connection").Suggest("%s", advice)
}

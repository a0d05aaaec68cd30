package verify

import (
	"cmp"
	"slices"

	"github.com/penstock-io/penstock/internal/expression/rawjson"
	"github.com/penstock-io/penstock/record"
)

// member holds the digests of an object's member.
type member struct{ name, value uint64 }

// document digests valid JSON without regard to spacing, escapes, the spelling of numbers or the order of members.
func (d *digester) document(value []byte) uint64 {
	switch value[0] {
	case '"':
		var whole bool
		if d.unquoted, whole = record.AppendUnquoted(d.unquoted[:0], value); whole {
			return d.bytes(textKind, d.unquoted)
		}
	case '[':
		digest := d.salts[arrayKind]
		for items := rawjson.Open(value); items.Next(); {
			digest = mix(mix(digest) + d.document(items.Value))
		}
		return digest
	case '{':
		return d.object(value)
	default:
		if digest, ok := d.number(value); ok {
			return digest
		}
	}
	return d.bytes(literalKind, value)
}

// object keeps the order of members that have one name, since readers take the last.
func (d *digester) object(value []byte) uint64 {
	outer := len(d.members)
	for items := rawjson.Open(value); items.Next(); {
		next := member{d.document(items.Key), d.document(items.Value)}
		d.members = append(d.members, next)
	}
	members, digest := d.members[outer:], d.salts[objectKind]
	slices.SortStableFunc(members, func(a, b member) int { return cmp.Compare(a.name, b.name) })
	for _, m := range members {
		digest = mix(mix(digest+m.name) + m.value)
	}
	d.members = d.members[:outer]
	return digest
}

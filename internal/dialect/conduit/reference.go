package conduit

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/transform/opencdc"
)

var referenceStep = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:\.([\pL\pN_]+)|\["([^"]*)"\])`)
})

// partsUnder lists Conduit's names for the fixed parts at the end of a path. Their JSON names are these in lower case.
func partsUnder(path opencdc.Path) []string {
	if len(path) == 0 {
		return []string{"Position", "Operation", "Metadata", "Key", "Payload"}
	} else if len(path) == 1 && path[0] == opencdc.Payload {
		return []string{"Before", "After"}
	}
	return nil
}

// step reports whether a record can have a field of this name there.
func step(path opencdc.Path, name string) (opencdc.Path, bool) {
	if parts := partsUnder(path); parts != nil {
		return append(slices.Clip(path), strings.ToLower(name)), slices.Contains(parts, name)
	}
	longer := append(slices.Clip(path), name)
	return longer, longer.Valid()
}

// reference reads one such as .Payload.After.id or .Metadata["a.b"], for an action. It is nil after a finding.
func (n node) reference(text, action string) (path opencdc.Path) {
	if text = strings.TrimSpace(text); text == "" {
		return nil // that it is required has been reported
	}
	for rest := strings.TrimPrefix(text, "$"); rest != ""; {
		match, known := referenceStep().FindStringSubmatch(rest), false
		if match != nil {
			path, known = step(path, match[1]+match[2])
		}
		if !known {
			n.invalid("%s is not a field of a record", fault.Quote(shown(text))).
				Suggest(`Write it as .Payload.After.name, .Key.id or .Metadata["a.name"]. Only a member's name can come from a variable.`)
			return nil
		}
		rest = rest[len(match[0]):]
	}
	if !path.Takes(action) {
		n.invalid("this processor cannot be applied to %s", fault.Quote(shown(text))).Suggest("Name a member, such as .Payload.After.id.")
		return nil
	}
	return path
}

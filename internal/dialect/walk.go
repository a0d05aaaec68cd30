package dialect

import (
	"strconv"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
)

// Walk visits a value and all that it holds, each with its JSON Pointer.
func Walk(root *setting.Value, visit func(v *setting.Value, pointer string)) { walk(root, "", visit) }

func walk(v *setting.Value, pointer string, visit func(v *setting.Value, pointer string)) {
	visit(v, pointer)
	for i, item := range v.Items {
		walk(item, pointer+"/"+strconv.Itoa(i), visit)
	}
	for _, entry := range v.Entries {
		walk(entry.Value, pointer+fault.Pointer(entry.Key), visit)
	}
}

// Pointers leads from each position in a document to its value. What an alias repeats is where it first stands.
func Pointers(document *setting.Value) map[setting.Position]string {
	pointers := map[setting.Position]string{}
	Walk(document, func(v *setting.Value, pointer string) {
		if _, aliased := pointers[v.Position]; !aliased {
			pointers[v.Position] = pointer
		}
	})
	return pointers
}

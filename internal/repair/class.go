package repair

import (
	"slices"

	"github.com/penstock-io/penstock/fault"
)

// Class says how far a fix reaches.
type Class string

// The classes.
const (
	// Safe changes nothing about what a run does.
	Safe Class = "safe"
	// Restart changes how a run works, but not its result.
	Restart Class = "restart"
	// DataPath changes which data is read or written.
	DataPath Class = "data_path"
)

// classOf takes a fix's keys under their right names. Whatever is not known to be harmless is DataPath.
func classOf(fix fault.Fix, keys []string) Class {
	first, last, renames := keys[0], keys[len(keys)-1], fix.Op == fault.FixRename
	inStep := len(keys) >= 3 && keys[len(keys)-3] == "transforms"
	inEnd := (len(keys) == 2 && (first == "source" || first == "sink")) || (len(keys) == 3 && (first == "sources" || first == "sinks"))
	switch {
	case inStep && last == "workers":
		return Restart
	// The id would become the name, which decides whose files and state are whose.
	case fix.ConfigPath == "/id":
		return DataPath
	case first == "description" || first == "status",
		renames && len(keys) == 1 && slices.Contains([]string{"name", "params", "source", "transforms", "sink"}, first),
		renames && (inStep || inEnd) && last == "type",
		first == "params" && len(keys) == 3 && slices.Contains([]string{"description", "secret", "required"}, last):
		return Safe
	}
	return DataPath
}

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
	if len(keys) > 2 && keys[0] == "pipelines" {
		return classInConduit(fix, keys[2:])
	}
	// faucet's pipeline block has what a native file has at its top.
	if len(keys) > 1 && keys[0] == "pipeline" {
		keys = keys[1:]
	}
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

// classInConduit takes the keys below a pipeline's entry.
func classInConduit(fix fault.Fix, keys []string) Class {
	last, inProcessor := keys[len(keys)-1], len(keys) >= 3 && keys[len(keys)-3] == "processors"
	switch {
	case inProcessor && last == "workers":
		return Restart
	case len(keys) == 1 && (last == "description" || last == "status"), inProcessor && last == "plugin" && fix.Op == fault.FixRename:
		return Safe
	}
	return DataPath
}

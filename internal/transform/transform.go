// Package transform holds the built-in transforms.
package transform

import (
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// maxCells bounds a batch that flatten widens or explode lengthens, at about 256 MiB.
const maxCells = 1 << 25

// All lists the built-in transforms.
func All() []connector.Definition[connector.Transform] {
	return []connector.Definition[connector.Transform]{
		define("filter", "Keeps the rows for which a condition holds.", newFilter),
		define("check", "Rejects the rows for which a condition does not hold.", newCheck),
		define("set", "Adds or replaces columns with the results of expressions.", newSet),
		define("select", "Keeps only the listed columns, in that order.", newSelect),
		define("drop", "Removes the listed columns.", newDrop),
		define("rename", "Renames columns.", newRename),
		define("rename_matching", "Replaces a pattern in every column name.", newRenameMatching),
		define("keys_case", "Rewrites every column name in one style, such as snake_case.", newKeysCase),
		define("cast", "Converts columns to other types.", newCast),
		define("flatten", "Turns the members of JSON objects into columns.", newFlatten),
		define("explode", "Makes a row for each element of a JSON array.", newExplode),
		define("json_parse", "Reads text columns as JSON.", newJSONParse),
		define("json_encode", "Writes columns as JSON text.", newJSONEncode),
		define("mask", "Hides values: redacts them, hashes them with a key, or shows only their end.", newMask),
		define("digest", "Replaces values with their SHA-256.", newDigest),
		define("blanks", "Reads CSV's empty text cells as empty text, not NULL.", newBlanks),
		define("join", "Adds the columns of matching rows, which it looks up in a source of its own.", newJoin),
		define("skip", "Leaves out the rows or changes for which a condition holds, and deletes nothing in their place.", newSkip),
		define("opencdc_wrap", "Makes an OpenCDC record of each row or change.", newWrap),
		define("opencdc_edit", "Sets, removes, renames, converts, decodes or encodes fields of OpenCDC records.", newRecordEdit),
		define("opencdc_unwrap", "Makes rows or changes of OpenCDC records.", newUnwrap),
	}
}

func define[S any](name, description string, construct func(S) (connector.Transform, error)) connector.Definition[connector.Transform] {
	return connector.Define(connector.Info{Name: name, Description: description, Tier: connector.Tested},
		func(settings S, _ *connector.Env) (connector.Transform, error) { return construct(settings) })
}

// below returns the findings in err, moved below a setting.
func below(err error, keys ...string) fault.List {
	var findings fault.List
	findings.Add(err, fault.FieldInvalid)
	for _, finding := range findings {
		finding.Under(fault.Pointer(keys...))
	}
	return findings
}

// reshape makes an output schema, as open as its input.
func reshape(input *record.Schema, fields []record.Field, key []string) (*record.Schema, error) {
	schema, err := record.NewSchema(fields, key...)
	if err == nil {
		schema.Open = input.Open
	}
	return schema, err
}

// keyWithout returns the schema's key, unless one of its columns is lost or changed.
func keyWithout(schema *record.Schema, touched func(name string) bool) []string {
	if slices.ContainsFunc(schema.Key, touched) {
		return nil
	}
	return schema.Key
}

// namesakes is Binding.Inputs where each output column comes from the input column of its name.
func namesakes(input, output *record.Schema) func(string) []string {
	return func(column string) []string {
		if input.Index(column) < 0 || output.Index(column) < 0 {
			return nil
		}
		return []string{column}
	}
}

// allBut is Binding.Keeps where only these columns change.
func allBut(input *record.Schema, changed ...string) func(string) bool {
	return func(column string) bool { return input.Index(column) >= 0 && !slices.Contains(changed, column) }
}

// sieve lets a transform work a column at a time: each bad row is rejected once, and left out at the end.
type sieve struct {
	next connector.Reject
	gone record.Bitmap
}

func (s *sieve) reject(row int, cause *fault.Error) error {
	if s.gone.Has(row) {
		return nil
	}
	s.gone.Set(row)
	return s.next(row, cause)
}

func (s *sieve) remaining(batch *record.Batch) connector.Applied {
	if s.gone == nil {
		return connector.Applied{Batch: batch}
	}
	rows := make([]int, 0, batch.Rows)
	for row := range batch.Rows {
		if !s.gone.Has(row) {
			rows = append(rows, row)
		}
	}
	return keep(batch, rows)
}

// keep returns the listed rows, which are distinct and ascending. The list must not be nil.
func keep(batch *record.Batch, rows []int) connector.Applied {
	if len(rows) == batch.Rows {
		return connector.Applied{Batch: batch}
	}
	return connector.Applied{Batch: batch.Take(rows), From: rows}
}

package files

import (
	"fmt"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/record"
)

// Together is the object that stands for a stream of these files.
func Together(stream string, members []record.Object) record.Object {
	whole := record.Object{Name: stream}
	for _, member := range members {
		whole.Kin = append(whole.Kin, member.Names()...)
	}
	if len(members) == 1 {
		whole.Aliases, whole.Kin = whole.Kin, nil
	}
	for _, member := range members {
		whole.Kin = append(whole.Kin, member.Kin...)
	}
	return whole
}

// Describe makes a stream of what Estimate returned for the files at a path.
func Describe(object record.Object, path string, schema *record.Schema, rows RowCount, err error) connector.Stream {
	stream := connector.Stream{Object: object, Kind: "file", Pick: setting.Pair[string]{Key: "path", Value: path}, Rows: connector.UnknownRows}
	if err != nil {
		stream.Problem = fault.From(err, fault.SourceFailed)
		return stream
	}
	stream.Fields, stream.Key, stream.Rows, stream.Reads = schema.Fields, schema.Key, rows.Count, []string{string(connector.Full), string(connector.Incremental)}
	return stream
}

// Readable is the check of a stream that has been described.
func Readable(as format.Format, stream connector.Stream) connector.Check {
	return connector.Check{Name: "readable", Problem: stream.Problem, Passed: fmt.Sprintf("the first rows are valid %s; columns: %d", as.Name, len(stream.Fields))}
}

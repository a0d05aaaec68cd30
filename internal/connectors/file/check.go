package file

import (
	"context"
	"fmt"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/files"
	"github.com/penstock-io/penstock/record"
)

// Check finds the files and reads their first rows.
func (s *source) Check(ctx context.Context, _ []record.Object) []connector.Check {
	if s.IsPipe() {
		return nil
	}
	failed := func(name string, err error) connector.Check {
		return connector.Check{Name: name, Problem: fault.From(err, fault.SourceFailed)}
	}
	if s.Path == "" {
		found, err := s.list(ctx, ".", files.Everything)
		if err != nil {
			return []connector.Check{failed("files", err)}
		}
		checks := []connector.Check{{Name: "files", Passed: fmt.Sprintf("files on offer: %d", len(found.known))}}
		if found.unreadable != nil {
			// It stops only the streams that would include it.
			checks = append(checks, failed("other files", found.unreadable))
			checks[1].Problem.Severity = fault.SeverityWarning
		}
		return checks
	}
	var checks []connector.Check
	found, err := s.find(ctx, func(warning *fault.Error) {
		warning.Severity = fault.SeverityWarning
		checks = append(checks, failed("other files", warning))
	})
	if err != nil {
		return []connector.Check{failed("files", err)}
	}
	checks = append(checks, connector.Check{Name: "files", Passed: fmt.Sprintf("files found: %d", len(found.files))})
	stream := s.describe(ctx, found, record.Object{}, s.Path)
	return append(checks, files.Readable(found.format, stream))
}

// Check tells whether each file could be written.
func (s *sink) Check(_ context.Context, streams []record.Object) []connector.Check {
	if !s.perStream() || len(streams) == 0 {
		streams = []record.Object{{Name: "stream"}}
	}
	check := connector.Check{Name: "writable", Passed: "its files can be written"}
	for i := 0; i < len(streams) && check.Problem == nil; i++ {
		if err := s.checkWritable(s.nameFor(streams[i].Name)); err != nil {
			check.Problem = fault.From(writeFailure(s.nameFor(streams[i].Name), err), fault.SinkFailed)
		}
	}
	return []connector.Check{check}
}

func (s *sink) checkWritable(name string) error {
	if s.Path.Empty() {
		root, err := s.env.Path(".")
		if err != nil {
			return err
		}
		return root.CheckWritable()
	}
	to, err := s.locate(name)
	if err != nil {
		return err
	}
	return to.checkWritable()
}

// checkWritable asks of the folder, since a file is replaced by a rename.
func (d destination) checkWritable() error {
	if d.device {
		return nil
	}
	return d.path.Beside(".penstock-new").CheckWritable()
}

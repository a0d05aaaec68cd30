package s3

import (
	"context"
	"fmt"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/files"
	"github.com/penstock-io/penstock/record"
)

// checker is the sink for one way of reading.
type checker struct {
	*sink
	read connector.ReadMode
}

func (s *sink) CheckerFor(_ string, read connector.ReadMode) connector.Checker {
	return checker{s, read}
}

func (s *sink) Check(ctx context.Context, streams []record.Object) []connector.Check {
	return checker{s, connector.Full}.Check(ctx, streams)
}

// Check tells whether the places could be listed and written.
func (c checker) Check(ctx context.Context, streams []record.Object) (checks []connector.Check) {
	passes := func(name, passed string, err error) bool {
		if checks = append(checks, connector.Check{Name: name, Passed: passed}); err != nil {
			checks[len(checks)-1].Problem = fault.From(err, fault.SinkFailed)
		}
		return err == nil
	}
	b, err := c.connect(c.env, sinkSide)
	if err == nil {
		defer b.close()
		err = b.list(ctx, c.home()+ownFolder+"/", true, func(object) bool { return false })
	}
	if !passes("reachable", "the bucket can be listed", err) {
		return checks
	}
	err = c.checkRead(&connector.OpenRequest{Read: c.read})
	if !c.perStream() {
		streams = []record.Object{{}}
	}
	for i := 0; err == nil && i < len(streams); i++ {
		_, err = c.admit(streams[i].Name)
	}
	if err == nil {
		err = b.checkWritable(ctx, c.home())
	}
	passes("writable", "its objects can be written", err)
	return checks
}

// Check finds the objects and reads their first rows.
func (s *source) Check(ctx context.Context, _ []record.Object) (checks []connector.Check) {
	failed := func(name string, err error) []connector.Check {
		return append(checks, connector.Check{Name: name, Problem: fault.From(err, fault.SourceFailed)})
	}
	b, err := s.connect(s.env, sourceSide)
	if err != nil {
		return failed("objects", err)
	}
	defer b.close()
	if s.Path == "" {
		if err := b.list(ctx, "", true, func(object) bool { return false }); err != nil {
			return failed("objects", err)
		}
		return []connector.Check{{Name: "objects", Passed: "the bucket can be listed"}}
	}
	found, err := s.find(ctx, b, func(warning *fault.Error) {
		warning.Severity = fault.SeverityWarning
		checks = failed("other objects", warning)
	})
	if err != nil {
		return failed("objects", err)
	}
	stream := s.describe(ctx, b, found.objects, record.Object{}, s.Path)
	return append(checks, connector.Check{Name: "objects", Passed: fmt.Sprintf("objects found: %d", len(found.objects))}, files.Readable(found.format, stream))
}

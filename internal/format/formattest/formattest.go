// Package formattest reads and writes files in memory for the formats' tests.
package formattest

import (
	"bytes"
	"context"
	"testing"

	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/record"
)

// Read reads one file as the file connector does, with settings given as the members of a JSON object.
func Read(t testing.TB, f format.Format, data, settings string) (*connectortest.Collector, error) {
	t.Helper()
	value, invalid := setting.ParseJSON([]byte("{" + settings + "}"))
	if invalid != nil {
		t.Fatal(invalid)
	}
	var request format.ReadRequest
	findings := setting.Decoder{}.Decode(new(setting.Describe[format.ReadSettings]()), value, &request.ReadSettings)
	if findings = append(findings, request.Check()...); len(findings) > 0 {
		t.Fatal(findings)
	}
	out := &connectortest.Collector{}
	err := f.Read(context.Background(), []format.Input{format.Memory{File: "in." + f.Name, Data: []byte(data)}}, request, out)
	for i := 0; err == nil && i < len(out.Batches); i++ {
		out.Batches[i], err = request.Declare(out.Batches[i])
	}
	return out, err
}

// Encode writes batches of one schema as a file.
func Encode(t testing.TB, f format.Format, settings format.WriteSettings, batches ...*record.Batch) string {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	request := format.WriteRequest{WriteSettings: settings, Layout: batches[0].Schema}
	var err error
	if f.Layout != nil {
		request.Layout, err = f.Layout(nil, batches[0])
		must(err)
	}
	var file bytes.Buffer
	encoder, err := f.NewEncoder(context.Background(), &file, request)
	must(err)
	defer encoder.Abort()
	for _, batch := range batches {
		batch, err = batch.Conform(request.Layout)
		must(err)
		must(encoder.Encode(batch, connectortest.Fail(batch)))
	}
	must(encoder.Finish())
	return file.String()
}

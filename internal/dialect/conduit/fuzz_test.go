package conduit_test

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/connectors"
	"github.com/penstock-io/penstock/internal/dialect/conduit"
	"github.com/penstock-io/penstock/internal/spec"
)

const everyConnector = `version: 2.2
pipelines:
  - id: p
    connectors:
      - {id: a, type: source, plugin: postgres, settings: {url: $URL, tables: "a, b", snapshotMode: never}, processors: [{id: x, type: filter}]}
      - {id: b, type: source, plugin: kafka, settings: {servers: "k:1", topics: t, saslUsername: u, saslPassword: p$$w}}
      - {id: c, type: source, plugin: generator, settings: {collections.c.format.type: file, collections.c.operations: "update,delete", readTime: 1s}}
      - {id: d, type: destination, plugin: s3, settings: {aws.bucket: b, format: parquet}}
      - {id: e, type: destination, plugin: kafka, settings: {servers: "k:1", topic: '{{ index .Metadata "opencdc.collection" }}'}}
    processors:
      - {id: y, plugin: field.rename, settings: {mapping: '.Payload.After["a b"]:c'}, workers: 2}
    dead-letter-queue: {window-size: 0, plugin: postgres}
`

func FuzzTranslate(f *testing.F) {
	example, err := os.ReadFile("../../../examples/conduit.yaml")
	if err != nil {
		f.Fatal(err)
	}
	for _, seed := range []string{string(example), everyConnector, "pipelines: [1, [], {connectors: [2, {settings: [], plugin: generator, type: source}], processors: 3}]",
		"{version: 1, pipelines: {a: {connectors: {b: {type: source, plugin: generator}}, processors: {c: null}}}}", "{version: 1, pipelines: {a: {}, b: {}}}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		document, err := spec.Parse(text)
		if err != nil || !conduit.Dialect().Recognises(document) {
			return
		}
		before := document.JSON()
		_, findings := conduit.Dialect().Translate(document)
		for _, finding := range findings {
			if finding.Code == "" || finding.Suggestion == "" {
				t.Errorf("a finding lacks its code or advice: %v", finding)
			}
		}
		if !bytes.Equal(document.JSON(), before) {
			t.Error("the document was changed")
		}
		_, _ = spec.Load(t.Context(), text, spec.Options{Catalog: connectors.Catalog()}) // it must only not panic
		for _, member := range spec.Split(text) {
			if len(spec.Split(member.Text)) != 1 {
				t.Errorf("a member has several pipelines: %s", member.Text)
			}
		}
	})
}

// Whatever a template has, the native file gets no syntax or directive of the user's.
func FuzzTemplatesStayText(f *testing.F) {
	for _, seed := range []string{`{{ if eq .Key.id 1 2 }}"a\{{ else }}{{ .Metadata.a | upper }}{{ end }}`, `{{ printf "%s\x24{file:a}%%" .Key }}$`,
		`{{ index .Payload.After "a" 0 | len }}`, `{{ and (or .Key .Metadata) (gt .Payload.After.a $N) | toJson }}`, `{{ .Position.String }}{{ (now).Unix }}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, template string) {
		quoted, _ := json.Marshal(template)
		text := `{"version": "2.2", "pipelines": [{"id": "p", "connectors": [{"id": "a", "type": "source", "plugin": "postgres", "settings": {"url": "$A", "tables": "t"}},
			{"id": "b", "type": "destination", "plugin": "postgres", "settings": {"url": "$B"}}, {"id": "c", "type": "destination", "plugin": "log"}],
			"processors": [{"id": "s", "plugin": "field.set", "condition": ` + string(quoted) + `, "settings": {"field": ".Payload.After.a", "value": ` + string(quoted) + `}}]}]}`
		for _, native := range spec.Native(text) {
			written := native.JSON()
			if others := bytes.Count(written, []byte("${")) - bytes.Count(written, []byte("${env:")) - bytes.Count(written, []byte("${stream}")); others > 0 {
				t.Errorf("a directive got through: %s", written)
			}
			_, findings := spec.Load(t.Context(), text, spec.Options{Catalog: connectors.Catalog()})
			for _, finding := range findings {
				if finding.Code == fault.Internal || bytes.HasPrefix([]byte(finding.Message), []byte("unexpected ")) {
					t.Errorf("%v, of %s", finding, written)
				}
			}
		}
	})
}

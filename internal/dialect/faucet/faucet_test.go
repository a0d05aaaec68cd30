package faucet_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/dialect/faucet"
	"github.com/penstock-io/penstock/internal/spec"
)

func parse(t *testing.T, text string) *setting.Value {
	t.Helper()
	document, err := spec.Parse(text)
	if err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return document
}

func TestNoNativeFileIsTakenForFaucets(t *testing.T) {
	texts := []string{
		`{name: a, kind: source-template, source: {type: singer, command: [tap], config: {executable: x, stream: y}}}`,
		`{name: a, kind: source-template, source: {type: singer, config: {token: x}}, streams: [{name: b, source: {command: [tap]}}]}`,
		`{name: a, kind: sink-template, sink: {type: some-plugin, config: {a: b}}}`,
		`{name: a, kind: deployment, dlq: {max: 5, sink: {type: file, path: x}}, schedule: {cron: "@daily"}}`,
		`{dlq: {max: 5}}`,
		`{version: 1, name: a, source: {type: file}, sink: {type: file}}`,
	}
	examples, _ := filepath.Glob("../../../examples/*.yaml")
	templates, _ := filepath.Glob("../../../examples/templates/*.yaml")
	for _, name := range slices.Concat(examples, templates) {
		if text, err := os.ReadFile(name); err != nil {
			t.Fatal(err)
		} else if filepath.Base(name) != "faucet.yaml" {
			texts = append(texts, string(text))
		}
	}
	for _, text := range texts {
		if faucet.Dialect().Recognises(parse(t, text)) {
			t.Errorf("took %s", text)
		}
	}
}

func file(source, sink, pipeline, top string) string {
	return fmt.Sprintf("{version: 1, pipeline: {source: {type: %s}, sink: {type: %s}, %s}, %s}", source, sink, pipeline, top)
}

const (
	csv    = "csv, config: {path: a}"
	stdout = "stdout"
	logged = "postgres-cdc, config: {connection_url: u, slot_name: s, publication_name: p}"
	ends   = "a: {kind: source}, z: {kind: sink}"
)

func mirror(deletes string) string {
	return "sqlite, config: {database_url: a, table_name: t, column_mapping: auto_map, write_mode: upsert, key: [a], delete_marker: {field: __op, values: [" + deletes + "]}}"
}

func unwrap(later string) string { return "transforms: [{type: cdc_unwrap}, " + later + "]" }

// faulty holds files, with the code and the place of each of their errors.
var faulty = [][2]string{
	{file(csv, stdout, "", "version_: 1"), "config.field_unknown /version_"},
	{file("snowflake", stdout, "", ""), "config.unsupported /pipeline/source/type"},
	{file("csv", stdout, "", ""), "config.field_required /pipeline/source/path"},
	{file("csv, config: {path: a, quote: 39}", stdout, "", ""), "config.unsupported /pipeline/source/config/quote"},
	{file("csv, config: {path: '${aws-sm:a}'}", stdout, "", ""), "config.unsupported /pipeline/source/config/path"},
	{file("csv, config: {path: '${parent.a}'}", stdout, "", ""), "config.field_invalid /pipeline/source/config/path"},
	{file(csv, "jsonl, config: {path: a, append: '${param.b}'}", "", ""), "config.unsupported /pipeline/sink/config/append"},
	{file(csv, "jsonl, config: {path: '${now.date}'}", "", "schedule: {cron: '@daily', timezone: Asia/Tokyo}"), "config.unsupported /pipeline/sink/config/path"},
	{file(csv, "sqlite, config: {database_url: a, table_name: t, write_mode: upsert, key: [a]}", "", ""), "config.field_invalid /pipeline/sink/config/write_mode"},
	{file(csv, stdout, "", "vars: {a: '${vars.a}'}"), "config.field_invalid /vars/a"},
	{file(csv, stdout, "", "delivery: exactly_once"), "config.field_invalid /delivery"},
	{file(csv, stdout, "", "extends: base.yaml"), "config.unsupported /extends"},
	{file(csv, stdout, "", "matrix: [{source: {ref: other}}, {for_each: [a]}]"), "config.field_invalid /matrix/0/source/ref config.unsupported /matrix/1/for_each"},
	{file(csv, stdout, "masking: {rules: [{match: {value_detector: email}, action: {type: redact}}]}", ""), "config.unsupported /pipeline/masking/rules/0/match/value_detector"},
	{file(csv, stdout, "quality: {record: [{type: not_null, field: a, on_failure: quarantine}], batch: [{type: unique}]}", ""),
		"config.unsupported /pipeline/quality/batch config.field_invalid /pipeline/quality/record/0/on_failure"},
	{file("rest, config: {base_url: u, auth: {ref: a}}", stdout, "", "auth: {a: {type: flow, config: {steps: []}}}"), "config.unsupported /auth/a/type"},
	{file(logged, stdout, "", ""), "config.unsupported /pipeline/source config.unsupported /pipeline/sink"},
	{file(logged, mirror("d"), unwrap(""), "matrix: [{id: a}]"), "config.unsupported /pipeline/source/config/publication_name"},
	{file(logged, mirror("d, u"), unwrap(""), ""), "config.unsupported /pipeline/sink"},
	{file(logged, mirror("d"), unwrap("{type: filter, config: {path: $.__op, op: ne, value: d}}, {type: select, config: {fields: [a, __op]}}, {type: set, config: {values: {__op: u}}}"), ""),
		"config.unsupported /pipeline/transforms/1/config/path config.unsupported /pipeline/transforms/3/config/values/__op"},
	{file(logged, mirror("d"), "transforms: [{type: cdc_unwrap, config: {drop_ops: [], delete_ops: [d, update]}}]", ""),
		"config.unsupported /pipeline/transforms/0/config/delete_ops config.unsupported /pipeline/transforms/0/config/drop_ops"},
	{file(csv, stdout, "nodes: {"+ends+"}, edges: [{from: a, to: y}]", ""), "config.field_invalid /pipeline/edges/0/to"},
	{file(csv, stdout, "nodes: {"+ends+", m: {kind: merge}, t: {kind: tee}}, edges: [{from: a, to: m}, {from: m, to: t}, {from: t, to: m}, {from: t, to: z}]", ""), "config.unsupported /pipeline/nodes/t"},
	{`{kind: sink-template, name: s, sink: {type: jsonl, config: {write_mode: append}}, per_stream: {path: "${owner}"}}`,
		"config.field_invalid /sink/config/write_mode config.unsupported /per_stream/path config.field_unknown /sink/config/write_mode"},
	{`{kind: source-template, name: s, source: {type: csv, config: {path: a}}, streams: [{name: a, write: [append, upsert]}]}`, "config.field_required /streams/0/primary_keys"},
	{`{kind: deployment, name: d, state: {type: file}, transforms: [a], streams: {a: {dlq: null}}}`, "config.unsupported /transforms config.unsupported /streams/a/dlq"},
}

func TestWhatCannotBeHonouredIsNamed(t *testing.T) {
	for _, c := range faulty {
		_, findings := faucet.Dialect().Translate(parse(t, c[0]))
		var got []string
		for _, finding := range findings.Errors() {
			got = append(got, string(finding.Code), finding.ConfigPath)
		}
		if strings.Join(got, " ") != c[1] {
			t.Errorf("%s\ngot  %s\nwant %s", c[0], got, c[1])
		}
	}
}

func TestVarsCannotFillMemory(t *testing.T) {
	vars := "v0: x"
	for i := range 40 {
		vars += fmt.Sprintf(", v%d: '${vars.v%d}${vars.v%[2]d}'", i+1, i)
	}
	if _, findings := faucet.Dialect().Translate(parse(t, file(csv, stdout, "", "vars: {"+vars+"}"))); len(findings) != 1 || findings[0].Code != fault.ConfigTooLarge {
		t.Errorf("got %v", findings)
	}
}

// sound has files that between them reach most of the translator.
var sound = []string{
	file(`rest, config: {base_url: u, path: p, method: POST, body: {a: 1}, auth: {type: custom, config: {headers: {a: b, c: d}}}, query_params: {a: b}, query_params_multi: {a: [c]},
		pagination: {type: OffsetInBody, offset_field: /a/b, limit_field: c, limit: 5}, replication_method: {type: Incremental}, replication_key: /a/b, start_replication_value: 5,
		replication_bind: {into: body, path: /a/c}, request_delay: 2, tolerated_http_errors: [404]}`,
		"kafka, config: {brokers: b, topic: {type: fixed, name: t}, key_path: a, auth: {type: sasl_ssl, config: {sasl: {type: sasl_scram, config: {mechanism: sha256, username: u, password: p}}, ssl: {type: ssl, config: {ca_path: a, cert_path: b, key_path: c}}}}}",
		`transforms: [{type: explode, config: {path: a, carry: {b: c}}}, {type: hash, config: {fields: [a], into: b}}, {type: cast, config: {fields: {a: int}}}, {type: filter, config: {path: a.b, op: in, value: [1, null]}},
		{type: coalesce, config: {field: a, from: [b]}}, {type: split, config: {field: a, delimiter: x}}], contract: {version: v, fields: [{name: a, type: string, pattern: x, enum: [x]}]},
		quality: {record: [{type: compare, field: a, op: gt, value: 1, on_failure: abort}]}, masking: {key: k, rules: [{match: {fields: [a]}, action: {type: hash}}]},
		dlq: {sink: {type: s3, config: {bucket: b, prefix: p}}}, state: {type: file}`, `params: {a: {type: int, default: "${env:A}"}}, resilience: {retry: {max_attempts: 2}}, schedule: {cron: "@daily"}`),
	file("postgres, config: {connection_url: u, query: 'select $1', params: [a], replication: {type: incremental, column: a, initial_value: 0}}",
		"postgres, config: {connection_url: u, schema: s, table_name: t, column_mapping: {jsonb: {column: c}}}", "",
		`matrix: [{id: a, tags: [x]}, {parent: a, source: {config: {params: ["${a.id}"]}}}]`),
	file("file, config: {path: a.jsonl}", "parquet, config: {destination: {type: local_path, path: a}}", `nodes: {`+ends+`, b: {kind: source}, j: {kind: join, build: {edge: b, key: k}, probe: {edge: p, key: k}, project: [{from: a}], on_collision: error}},
		edges: [{from: a, to: j, as: p}, {from: b, to: j, as: b}, {from: j, to: z}]`, ""),
	file("mysql-cdc, config: {connection_url: u}", "bigquery, config: {project_id: p, dataset_id: d, table_id: t, auth: {type: application_default}, write_mode: upsert, key: [a], delete_marker: {field: __op, values: [d]}}",
		"transforms: [{type: cdc_unwrap}]", "mirror: {mode: snapshot_then_cdc, snapshot: {source: {config: {query: select * from t}}}}"),
	`{kind: sink-template, name: s, sink: {type: file, config: {format: csv}}, per_stream: {path: "${source}/"}, write_mode_aliases: {overwrite: append}}`,
	`{kind: source-template, name: s, source: {type: kafka, config: {brokers: b, topics: [t], group_id: g}}, streams: [{name: a, write: upsert, primary_keys: [a]}]}`,
}

// checkTranslation holds Translate to its contract.
func checkTranslation(t *testing.T, document *setting.Value) {
	t.Helper()
	before := document.JSON()
	pipelines, findings := faucet.Dialect().Translate(document)
	if !bytes.Equal(before, document.JSON()) {
		t.Fatalf("it changed %s", before)
	}
	if findings.Err() == nil {
		if _, err := spec.Parse(string(pipelines[0].Native.JSON())); err != nil && err.Code != fault.ConfigTooLarge {
			t.Fatalf("%s gave %s: %v", before, pipelines[0].Native.JSON(), err)
		}
	}
	for _, finding := range findings {
		if finding.Suggestion == "" {
			t.Fatalf("%s: %v has no suggestion", before, finding)
		}
	}
}

func TestNoValueOfAnyShapeBreaksIt(t *testing.T) {
	odd := parse(t, `[null, "", "${", "${param.a}", -1, [], [null], {}, {type: null}]`).Items
	for _, text := range sound {
		document := parse(t, text)
		if _, findings := faucet.Dialect().Translate(document); findings.Err() != nil {
			t.Errorf("%s: %v", text, findings.Err())
		}
		var vary func(v *setting.Value)
		vary = func(v *setting.Value) {
			for _, inner := range slices.Concat(v.Items, valuesOf(v)) {
				was := *inner
				for _, other := range odd {
					*inner = *other
					checkTranslation(t, document)
				}
				*inner = was
				vary(inner)
			}
		}
		vary(document)
	}
}

func valuesOf(v *setting.Value) (values []*setting.Value) {
	for _, entry := range v.Entries {
		values = append(values, entry.Value)
	}
	return values
}

func FuzzTranslate(f *testing.F) {
	for _, text := range sound {
		f.Add(text)
	}
	for _, c := range faulty {
		f.Add(c[0])
	}
	f.Fuzz(func(t *testing.T, text string) {
		if document, err := spec.Parse(text); err == nil && document.Shape == setting.Map && faucet.Dialect().Recognises(document) {
			checkTranslation(t, document)
		}
	})
}

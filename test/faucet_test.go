package test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/pgtest"
)

// faucetFile takes an end as its type and its config's keys, and more keys of pipeline as lines.
func faucetFile(source, sink string, more ...string) string {
	return "version: 1\nname: p\npipeline:\n  source: " + faucetEnd(source) + "\n  sink: " + faucetEnd(sink) + "\n  " + strings.Join(more, "\n  ") + "\n"
}

func faucetEnd(end string) string {
	kind, config, _ := strings.Cut(end, " ")
	return "{type: " + kind + ", config: {" + config + "}}"
}

const (
	faucetIn    = "file path: in.jsonl"
	faucetOut   = "jsonl path: out.jsonl"
	faucetState = "state: {type: file, config: {path: state}}"
)

// eitherForm runs a test twice, each time in a new folder: with faucet's files, and with what convert makes of them.
func eitherForm(t *testing.T, test func(w *workspace, form func(config string) string)) {
	t.Parallel()
	t.Run("written", func(t *testing.T) { test(newWorkspace(t), func(config string) string { return config }) })
	t.Run("converted", func(t *testing.T) {
		w := newWorkspace(t)
		test(w, func(config string) string {
			native, _ := w.run(0, config, "convert", "-")
			w.lacks(native, "version: 1")
			return native
		})
	})
}

func (w *workspace) runs(config string, flags ...string) answer {
	w.Helper()
	return w.good(w.ask(config, append([]string{"run", "-"}, flags...)...))
}

// jsonIn gives a file's lines with spaces between them.
func (w *workspace) jsonIn(name string) string {
	w.Helper()
	return strings.ReplaceAll(strings.TrimSpace(w.get(name)), "\n", " ")
}

func TestFaucetsExampleRuns(t *testing.T) {
	eitherForm(t, func(w *workspace, form func(string) string) {
		w.must(os.CopyFS(filepath.Join(w.dir, "examples"), os.DirFS("../examples")))
		for range 2 {
			w.runs(form(w.get("examples/faucet.yaml")))
		}
		w.equal(w.values(inSQLite("out/faucet/shop.db", "select count(*), max(email) from orders")), "4,***")
		w.equal(strings.Count(w.get("out/faucet/countries.jsonl"), "\n"), 4)
	})
}

func TestFaucetsFilesKeepTheirDefaults(t *testing.T) {
	eitherForm(t, func(w *workspace, form func(string) string) {
		w.put("in.csv", "n,a;b,none\n007,,\n,,\n\n8,x,\n")
		w.put("out.jsonl", "{\"old\":1}\n")
		const texts = `{"n":"007","a;b":"","none":""} {"n":"","a;b":"","none":""} {"n":"8","a;b":"x","none":""}`
		w.runs(form(faucetFile("csv path: in.csv", faucetOut)))
		w.equal(w.jsonIn("out.jsonl"), texts)
		w.runs(form(faucetFile("file path: in.csv", "file path: out.jsonl, if_exists: append")))
		w.equal(w.jsonIn("out.jsonl"), texts+" "+texts)

		w.put("in.txt", "a\tNA\n")
		w.runs(form(faucetFile("csv path: in.txt, has_headers: false, delimiter: 9", "csv path: out.txt, delimiter: 59")))
		w.equal(w.get("out.txt"), "column_0;column_1\na;NA\n")
		w.runs(form(faucetFile(`file path: in.txt, format: csv, csv: {delimiter: "\t", has_headers: false, null_values: ["", NA]}`, "parquet destination: {type: local_path, path: out.parquet}")))
		stdout, _ := w.run(0, form(faucetFile("parquet source: {type: glob, pattern: '*.parquet'}, columns: [column_1]", "stdout")), "run", "-")
		w.equal(stdout, "{\"column_1\":null}\n")

		w.put("box/a.jsonl", `{"a":null}`+"\n")
		w.put("box/deeper/b.jsonl", `{"a":2}`+"\n")
		before := time.Now().UTC().Format("2006/01")
		w.runs(form(faucetFile("file path: box", `file path: "${now.strftime.%Y/%m}/", format: json_lines`)))
		if before == time.Now().UTC().Format("2006/01") {
			w.equal(w.jsonIn(before+"/part-00001.jsonl"), `{"a":null}`)
		}
		w.equal(w.runs(form(faucetFile("file path: box, recursive: true", faucetOut))).Summary.Written, 2)
		fresh := form(faucetFile("file path: box/, incremental: {by: name}", "jsonl path: new.jsonl", faucetState))
		w.runs(fresh)
		w.put("box/c.jsonl", `{"a":3}`)
		w.runs(fresh)
		w.equal(w.jsonIn("new.jsonl"), `{"a":null} {"a":3}`)
	})
}

func TestFaucetsTransformsKeepTheirMeaning(t *testing.T) {
	digest := func(text string) string { return fmt.Sprintf(`"%x"`, sha256.Sum256([]byte(text))) }
	const mixed = `{"a":5} {"a":"5"} {"a":null} {"b":true} {"a":[1,null,"x"]}`
	cases := []struct{ step, in, want string }{
		{`keys_case mode: snake`, `{"XMLParser":{"innerKey":[{"A b":1}]},"_id":2}`, `{"xmlparser":{"inner_key":[{"a_b":1}]},"id":2}`},
		{`rename_keys pattern: "^_sdc_(.)", replacement: "${1}_"`, `{"_sdc_a":{"_sdc_b":1}}`, `{"a_":{"b_":1}}`},
		{`flatten`, `{"a":{"b":{"c":1}},"d":[{}]}`, `{"a__b__c":1,"d":[{}]}`},
		{`select fields: [b, nowhere, a]`, `{"a":1,"b":2,"c":3}`, `{"b":2,"a":1}`},
		{`drop fields: [nowhere, a]`, `{"a":1,"b":2}`, `{"b":2}`},
		{`rename_field fields: {a: b, b: a, nowhere: c}`, `{"a":1,"b":2}`, `{"b":1,"a":2}`},
		{`set values: {a: '" + b + "\', n: "${param.n}", t: "is ${param.n} $${x}", o: {k: [True, null, -1.50]}}`, `{"a":1}`, `{"a":"\" + b + \"\\","n":5,"t":"is 5 ${x}","o":{"k":[true,null,-1.50]}}`},
		{`cast fields: {a: int, nowhere: bool}, on_error: skip`, `{"a":"7"} {"a":"x"}`, `{"a":7} {"a":"x"}`},
		{`cast fields: {a: float, t: timestamp}, on_error: null`, `{"a":"x","t":"2031-02-03T04:05:06+00:00"}`, `{"a":null,"t":"2031-02-03T04:05:06Z"}`},
		{`redact fields: [a, nowhere], mask: "[x]"`, `{"a":5} {"a":null} {"b":1}`, `{"a":"[x]"} {"a":"[x]"} {"b":1}`},
		{`hash fields: [a], salt: s, into: h`, `{"a":5} {"a":null} {"b":1}`, `{"a":5,"h":` + digest("s5") + `} {"a":null,"h":` + digest("snull") + `} {"b":1}`},
		{`json_parse fields: [a]`, `{"a":"[1]"} {"a":"{"} {"a":5}`, `{"a":[1]} {"a":"{"} {"a":5}`},
		{`json_encode fields: [a, nowhere]`, mixed, `{"a":5} {"a":"5"} {"a":null} {"b":true} {"a":"[1,null,\"x\"]"}`},
		{`value_case fields: [a, n], mode: capitalize`, `{"a":"hELLO","n":5} {"n":6}`, `{"a":"Hello","n":5} {"n":6}`},
		{`split field: a, delimiter: ",", trim: true`, `{"a":"x, y,"} {"a":5}`, `{"a":["x","y",""]} {"a":5}`},
		{`join field: a, delimiter: "-", into: j`, `{"a":[1,null,"x"]} {"a":5}`, `{"a":[1,null,"x"],"j":"1--x"} {"a":5}`},
		{`coalesce field: a, default: 0`, `{"a":5} {"a":null} {"b":1}`, `{"a":5} {"a":0} {"a":0,"b":1}`},
		{`coalesce field: a, from: [b, c], treat_empty_string_as_null: true`, `{"a":"","b":"","c":"z"} {"a":"","b":""}`, `{"a":"z","b":"","c":"z"} {"a":"","b":""}`},
		{`filter path: a, op: eq, value: "${param.n}"`, mixed, `{"a":5}`},
		{`filter path: a, op: ne, value: 5`, `{"a":"5"}`, `{"a":"5"}`},
		{`filter path: a, op: eq, value: null`, mixed, `{"a":null}`},
		{`filter path: a, op: not_in, value: ["5", 5, [1, null, x]]`, mixed, `{"a":null} {"b":true}`},
		{`filter path: "$.a['x.y']", op: in, value: [true, null]`, `{"a":{"x.y":true}} {"a":{"x.y":1}} {"a":{"x.y":null}} {"a":{}} {"a":4}`, `{"a":{"x.y":true}} {"a":{"x.y":null}}`},
		{`filter path: a.b, op: exists`, `{"a":"text"}`, ``},
		{`explode path: a`, `{"id":1,"a":[{"k":1},2]} {"id":2,"a":[]} {"id":3,"a":{"k":1}} {"id":4}`, `{"id":1,"a_k":1} {"id":1,"a":2} {"id":2,"a":[]} {"id":3,"a":{"k":1}} {"id":4}`},
		{`explode path: a, prefix: "", on_missing: drop, carry: {of: id}`, `{"id":1,"a":[{"k":1}]} {"id":2,"a":5}`, `{"id":1,"of":1,"k":1}`},
	}
	eitherForm(t, func(w *workspace, form func(string) string) {
		config := faucetFile("file", "jsonl") + "params: {n: {type: int, default: 5}}\nmatrix:\n"
		for i, c := range cases {
			w.put(fmt.Sprint(i, ".jsonl"), strings.ReplaceAll(c.in, "} {", "}\n{"))
			config += fmt.Sprintf("- {source: {config: {path: %d.jsonl}}, sink: {config: {path: %[1]d.out}}, transforms: [%s]}\n", i, faucetEnd(c.step))
		}
		w.runs(form(config))
		for i, c := range cases {
			w.equal(c.step+": "+w.jsonIn(fmt.Sprint(i, ".out")), c.step+": "+c.want)
		}
	})
}

func TestFaucetsMatrixLayersSelectsAndFansOut(t *testing.T) {
	const config = `version: 1
name: shop
vars: {folder: "${vars.root}/rows", root: out, last: {type: set, config: {values: {by: row}}}}
params: {people: {default: "${env:PEOPLE}"}}
pipeline:
  transforms: [{type: set, config: {values: {by: pipeline, shared: true}}}]
  sources:
    files:
      type: csv
      config: {path: "${param.people}"}
      tags: [core]
      transforms: [{type: set, config: {values: {by: source}}}]
  sink: {type: jsonl, config: {path: "${vars.folder}/people.jsonl"}}
matrix:
  - {id: people, source: {ref: files}}
  - id: pets
    parent: people
    inherit_transforms: false
    source: {ref: files, config: {path: "pets/${people.id}.csv"}}
    sink: {config: {path: "${vars.folder}/pets-${people.id}.jsonl"}}
  - id: again
    depends_on: [people]
    tags: [late]
    source: {type: file, status: available, config: {path: "${sinks.default.config.path}"}}
    transforms: ["${vars.last}"]
    sink: {type: csv, config: {path: again.csv}}
`
	eitherForm(t, func(w *workspace, form func(string) string) {
		w.env = append(w.env, "PEOPLE=people.csv")
		w.put("people.csv", "id\n1\n2\n")
		w.put("pets/1.csv", "pet\ncat\n")
		w.put("pets/2.csv", "pet\ndog\n")
		w.runs(form(config), "--tags", "core")
		w.equal(w.jsonIn("out/rows/people.jsonl"), `{"id":"1","by":"source","shared":true} {"id":"2","by":"source","shared":true}`)
		w.equal(w.jsonIn("out/rows/pets-2.jsonl"), `{"pet":"dog"}`)
		w.lacks(w.files(), "again.csv")
		w.runs(form(config), "--status", "available")
		w.equal(w.get("again.csv"), "id,by,shared\n1,row,true\n2,row,true\n")
	})
}

func TestFaucetsGraphsMergeJoinAndFork(t *testing.T) {
	const config = `version: 1
name: graph
pipeline:
  sources: {orders: {type: csv, config: {path: eu.csv}}}
  sinks: {all: {type: jsonl, config: {path: all.jsonl}}}
  masking: {rules: [{match: {fields: [tier]}, action: {type: redact}, applies_to: [csv]}]}
  nodes:
    eu: {kind: source, ref: orders}
    us: {kind: source, ref: orders, config: {path: us.csv}}
    tiers: {kind: source, type: file, config: {path: tiers.jsonl}}
    stamp: {kind: transform, transforms: [{type: set, config: {values: {far: true}}}]}
    both: {kind: merge}
    rich: {kind: join, mode: left, on_missing: none, build: {edge: b, key: id}, probe: {edge: p, key: who}, project: [{from: level, as: tier}, {from: id, as: known}]}
    fork: {kind: tee, fanout: 2}
    slim: {kind: transform, transforms: [{type: select, config: {fields: [tier]}}]}
    whole: {kind: sink, ref: all}
    part: {kind: sink, type: csv, config: {path: part.csv}}
  edges:
    - {from: eu, to: both}
    - {from: us, to: stamp}
    - {from: stamp, to: both}
    - {from: both, to: rich, as: p}
    - {from: tiers, to: rich, as: b}
    - {from: rich, to: fork}
    - {from: fork, to: whole}
    - {from: fork, to: slim}
    - {from: slim, to: part}
`
	eitherForm(t, func(w *workspace, form func(string) string) {
		w.put("eu.csv", "who,tier\nann,old\n")
		w.put("us.csv", "who\nbob\n")
		w.put("tiers.jsonl", `{"id":"ann","level":1}`+"\n"+`{"id":"ann","level":2}`+"\n")
		w.runs(form(config))
		w.equal(w.linesOf("all.jsonl"), `[{"who":"ann","tier":1,"known":"ann"} {"who":"bob","far":true,"tier":"none","known":"none"}]`)
		w.equal(w.get("part.csv"), "tier\n***\n***\n")
	})
}

func TestFaucetsChecksQuarantineOrAbort(t *testing.T) {
	config := faucetFile(faucetIn, faucetOut, "dlq: {sink: "+faucetEnd("jsonl path: dead.jsonl")+", max_failures_total: 10}", "quality: {record: [",
		"  {type: not_null, field: id, on_failure: abort}, {type: regex_match, field: mail, pattern: '^\\w+@', on_failure: quarantine},",
		"  {type: compare, field: id, op: lt, value: 9, on_failure: quarantine}, {type: string_length, field: mail, max: 4, on_failure: quarantine}]}",
		"contract: {version: '1', on_breach: quarantine, fields: [{name: id, type: integer, min: 1}, {name: size, type: string, enum: [s], required: false}]}")
	eitherForm(t, func(w *workspace, form func(string) string) {
		const good = `{"id":1,"mail":"a@b"} {"id":2,"mail":"a@b","size":"s"}`
		w.put("in.jsonl", strings.ReplaceAll(good+` {"id":3,"mail":5} {"id":9,"mail":"a@b"} {"id":4,"mail":"a@bcd"} {"id":1.5,"mail":"a@b"} {"id":5,"mail":"a@b","size":null}`, " ", "\n"))
		w.runs(form(config))
		w.equal(w.jsonIn("out.jsonl"), good)
		w.equal(strings.Count(w.get("dead.jsonl"), "\n"), 5)
		w.put("in.jsonl", `{"id":null,"mail":"a@b"}`)
		w.contains(w.refused(w.ask(form(config), "run", "-"), fault.CheckFailed).Message, "id fails not_null")
		w.equal(w.jsonIn("out.jsonl"), good)
	})
}

func TestFaucetsTemplatesPairUp(t *testing.T) {
	eitherForm(t, func(w *workspace, form func(string) string) {
		w.put("in.jsonl", `{"Id":1,"Tags":["a"]}`+"\n{\n")
		a := w.librarian()
		a.publish(form(`kind: source-template
name: shop
owner: acme
source: {type: file, config: {path: in.jsonl}}
transforms: [{type: keys_case, config: {mode: snake}}, {type: json_encode, config: {fields: [tags]}}]
streams:
  - {name: keyed, primary_keys: [id], write: [upsert, overwrite]}
  - {name: added, primary_keys: [id]}
`), form(`kind: sink-template
name: lines
params: {dir: {default: out}}
sink: {type: jsonl, config: {append: false}}
per_stream: {path: "${param.dir}/${source}/${stream}.jsonl"}
write_mode_aliases: {overwrite: append}
`), form(`kind: sink-template
name: lite
sink: {type: sqlite, config: {database_url: "sqlite:copy.db", column_mapping: auto_map}}
per_stream: {table_name: "${source}_${stream}"}
`), form(`kind: deployment
name: prod
state: {type: file, config: {path: state}}
dlq: {sink: {type: jsonl, config: {path: dead.jsonl}}}
`))
		w.contains(w.good(a.call("list_template_rows", arguments{"id": "shop", "sink": "lite"})).text, `"write":"upsert"`, `"write":"append"`)
		w.equal(a.call("run_template", arguments{"id": "shop", "sink": "lite"}).OK, false)
		for range 2 {
			w.good(a.call("run_template", arguments{"id": "shop", "sink": "lite", "overlay": "prod"}))
			w.good(a.call("run_template", arguments{"id": "shop", "sink": "lines", "overlay": "prod"}))
		}
		inline := "dlq: {sink: " + faucetEnd("jsonl path: mine.jsonl") + "}"
		w.equal(w.refused(a.call("run_template", arguments{"id": "shop", "sink": "lines", "overlay": inline}), fault.TrustPath).ConfigPath, "/dlq/sink/config/path")
		w.equal(w.values(inSQLite("copy.db", "select (select count(*) from shop_keyed), count(*), substr(tags, 1, 1) from shop_added")), "1,2,[")
		w.equal(w.jsonIn("out/shop/keyed.jsonl")+w.jsonIn("out/shop/added.jsonl"), strings.Repeat(`{"id":1,"tags":"[\"a\"]"}`, 2))
	})
}

func TestFindingsSpeakOfFaucetsOwnKeys(t *testing.T) {
	w := newWorkspace(t)
	const config = `version: 1
name: p
sla: {min_rows_per_run: 1}
pipeline:
  source:
    type: rest
    config:
      base_url: https://api.example.com
      max_retreis: 2
      odata: {entity: x}
  transforms:
    - {type: sql, config: {query: select 1}}
  sink: {type: csv, config: {append: 5}}
matrix:
  - sink: {config: {path: a.csv}}
  - sink: {config: {path: "${nobody.id}.csv"}}
`
	shown := func(config string) (findings []string) {
		for _, f := range w.ask(config, "pipelines", "lint", "-").Result.Findings {
			findings = append(findings, fmt.Sprint(f.Line, " ", f.Code, " ", f.ConfigPath))
		}
		return findings
	}
	w.equal(shown(config), []string{"3 config.differs /sla", "9 config.field_unknown /pipeline/source/config/max_retreis", "10 config.unsupported /pipeline/source/config/odata",
		"12 config.unsupported /pipeline/transforms/0/type", "13 config.field_invalid /pipeline/sink/config/append", "16 config.field_invalid /matrix/1/sink/config/path"})
	w.equal(shown(faucetFile("rest base_url: nowhere", faucetOut)), []string{"4 config.field_invalid /pipeline/source/config/base_url"})

	w.put("p.yaml", faucetFile("csv pth: in.csv", faucetOut))
	w.run(0, "", "pipelines", "repair", "p.yaml", "--apply", "--escalate")
	w.equal(w.get("p.yaml"), faucetFile("csv path: in.csv", faucetOut))
	w.equal(w.refused(w.ask("", "run", "p.yaml"), fault.SourceNotFound).ConfigPath, "/pipeline/source/config/path")
}

func TestFaucetsFilesAreScreenedAndKeepTheirSecrets(t *testing.T) {
	w := newWorkspace(t)
	w.put("in.jsonl", "{}\n")
	untrusted := w.agent()
	w.equal(w.refused(untrusted.call("preview", arguments{"config": faucetFile(faucetIn, faucetOut)}), fault.TrustPath).ConfigPath, "/pipeline/source/config/path")
	w.contains(untrusted.call("preview", arguments{"config": faucetFile("singer executable: 'true', stream: a", faucetOut)}).text, `"code":"trust.`)
	w.contains(untrusted.call("preview", arguments{"config": faucetFile(`rest base_url: "${vars.u}"`, faucetOut) + `vars: {u: "${env:HOME}"}`}).text, `"code":"trust.`)

	api := w.webAPI(func(http.ResponseWriter, *http.Request) string { return "[]" })
	db, err := url.Parse(pgtest.New(w).URL)
	w.must(err)
	db.User = url.UserPassword(db.User.Username(), "hunter-one")
	config := faucetFile("rest base_url: '"+api.URL+"', auth: {ref: api}", "postgres connection_url: '"+db.String()+"', table_name: t",
		"transforms: ["+faucetEnd("hash fields: [a], salt: hunter-two")+"]", "state: {type: postgres, config: {url: 'postgres://u:hunter-three@db.invalid/d'}}") +
		"auth: {api: {type: custom, config: {headers: {X-Pass: hunter-four}}}}\nschedule: {cron: '0 0 1 7 *'}\n"
	w.put("p.yaml", config)
	for _, command := range [][]string{{"lint"}, {"repair"}, {"explain"}, {"deploy", "--apply"}} {
		w.lacks(w.good(w.ask("", append([]string{"pipelines", command[0], "p.yaml"}, command[1:]...)...)).text, "hunter-")
	}
	s := w.serve()
	shown := s.request("GET", "/v1/pipelines/p", s.token(), "").text
	w.contains(shown, "X-Pass", "connection_url")
	w.lacks(shown, "hunter-")
}

func TestSecretsInFaucetsUnappliedBlocksAreHidden(t *testing.T) {
	w := newWorkspace(t)
	w.put("in.jsonl", "{}\n")
	w.put("p.yaml", faucetFile(faucetIn, faucetOut)+`schedule: {cron: '0 0 1 7 *'}
vars: {hook: "https://chat.invalid/hunter-1", loop: "${vars.hook}"}
params: {route: {default: hunter-2}}
notifications:
  - channel: {type: pagerduty, config: {routing_key: hunter-3}}
  - channel: {type: pagerduty, config: {routing_key: "${param.route}"}}
  - channel: {type: slack, config: {webhook_url: "${vars.loop}", channel: data-alerts}}
  - channel: {type: webhook, config: {url: "https://ops.invalid/hunter-4", headers: {X-Pass: hunter-5}}}
auth: {spare: {type: static, config: {header: X-Pass, value: hunter-6}}}
profiles: {prod: {pipeline: {masking: {key: hunter-7}, transforms: [{type: hash, config: {salt: hunter-8}}]}}}
`)
	for _, command := range [][]string{{"pipelines", "lint", "p.yaml"}, {"pipelines", "deploy", "p.yaml", "--apply"}, {"templates", "register", "p.yaml", "--launch"}} {
		w.lacks(w.good(w.ask("", command...)).text, "hunter-")
	}
	registered := w.good(w.ask("", "templates", "get", "p")).text
	s := w.serve()
	for _, shown := range []string{registered, s.request("GET", "/v1/pipelines/p", s.token(), "").text} {
		w.contains(shown, "routing_key", "data-alerts")
		w.lacks(shown, "hunter-")
	}
}

func TestFaucetsFixesAreAsSafeAsNativeOnes(t *testing.T) {
	w := newWorkspace(t)
	const config = "version: 1\npipeline:\n  %s: {%s: csv, config: {%s: a}}\n  transforms: [{type: %s, config: {fields: [a]}}]\n  sink: {type: stdout}\n"
	w.put("p.yaml", fmt.Sprintf(config, "sorce", "tpye", "pth", "selct"))
	w.ask("", "pipelines", "repair", "p.yaml", "--apply")
	w.equal(w.get("p.yaml"), fmt.Sprintf(config, "source", "type", "pth", "selct"))
	w.run(0, "", "pipelines", "repair", "p.yaml", "--apply", "--escalate")
	w.equal(w.get("p.yaml"), fmt.Sprintf(config, "source", "type", "path", "select"))
	w.lacks(w.ask(faucetFile("mssql", faucetOut), "pipelines", "repair", "-").text, "Did you mean", `"op"`)
}

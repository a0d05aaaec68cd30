package test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/penstock-io/penstock/fault"
)

// conduitFile has one pipeline. Its first connector is on line 5, and each of the others and each processor has a line too.
func conduitFile(connectors []string, processors ...string) string {
	text := "version: \"2.2\"\npipelines:\n  - id: p\n    connectors:\n"
	for _, connector := range connectors {
		text += "      - {" + connector + "}\n"
	}
	text += "    processors:\n"
	for i, processor := range processors {
		text += fmt.Sprintf("      - {id: s%d, %s}\n", i, processor)
	}
	return text
}

func conduitSource(plugin, settings string) string {
	return "id: in, type: source, plugin: 'builtin:" + plugin + "', settings: {" + settings + "}"
}

func conduitDestination(plugin, settings string) string {
	return "id: to-" + plugin + ", type: destination, plugin: " + plugin + ", settings: {" + settings + "}"
}

func templated(template string) string {
	return "sdk.record.format: template, sdk.record.format.options: '" + template + "'"
}

var (
	fromLines  = conduitSource("file", "path: in.txt")
	toRecords  = conduitDestination("file", "path: out.txt")
	toPayloads = conduitDestination("file", "path: out.txt, "+templated("{{ toJson .Payload.After }}"))
)

const decodeAfter = "plugin: json.decode, settings: {field: .Payload.After}"

type openCDC struct {
	Position  []byte
	Operation string
	Metadata  map[string]string
	Key       json.RawMessage
	Payload   struct{ Before, After json.RawMessage }
}

func (r openCDC) String() string {
	return fmt.Sprintf("%s %s %s %s", r.Operation, r.Key, r.Payload.Before, r.Payload.After)
}

func (w *workspace) openCDC(lines string) (records []openCDC) {
	w.Helper()
	for line := range strings.Lines(lines) {
		records = append(records, openCDC{})
		w.must(json.Unmarshal([]byte(line), &records[len(records)-1]))
	}
	return records
}

var conduitTimes = regexp.MustCompile(`At":"\d{19}"`)

// runBothForms runs a Conduit file and, in another workspace, what convert makes of it. It returns their out.txt.
func (w *workspace) runBothForms(config, input string) string {
	w.Helper()
	native, _ := w.run(0, config, "convert", "-")
	var outputs []string
	for _, form := range []string{config, native} {
		apart := &workspace{T: w.T, dir: w.TempDir(), env: w.env}
		apart.put("in.txt", input)
		apart.good(apart.ask(form, "run", "-"))
		outputs = append(outputs, conduitTimes.ReplaceAllString(apart.get("out.txt"), `At":"T"`))
	}
	w.equal(outputs[1], outputs[0])
	return outputs[0]
}

func TestConduitWritesLinesAsOpenCDCRecords(t *testing.T) {
	w := newWorkspace(t)
	const around = `{"position":"%s","operation":"create","metadata":{"conduit.source.connector.id":"p:in","file.path":"in.txt","opencdc.readAt":"T"},` +
		`"key":"%[1]s","payload":{"before":null,"after":"%s"}}` + "\n"
	w.equal(w.runBothForms(conduitFile([]string{fromLines, toRecords}), "hi\r\n\nlast"), fmt.Sprintf(around, "MQ==", "aGkN")+fmt.Sprintf(around, "Mg==", "")+fmt.Sprintf(around, "Mw==", "bGFzdA=="))
}

func TestConduitTailsAFileByItsPosition(t *testing.T) {
	w := newWorkspace(t)
	config := conduitFile([]string{fromLines, conduitDestination("file", "path: out.txt, "+templated(`{{ printf "%s=%s" .Key .Payload.After }}`))})
	w.put("in.txt", "")
	w.put("out.txt", "old\n")
	for _, text := range []string{"", "a\n", "a\n", "a\nb\n"} {
		w.put("in.txt", text)
		w.good(w.ask(config, "run", "-"))
	}
	w.equal(w.get("out.txt"), "old\n1=a\n2=b\n")

	following := w.start(config, "run", "-", "--follow")
	in, err := os.OpenFile(filepath.Join(w.dir, "in.txt"), os.O_APPEND|os.O_WRONLY, 0)
	w.must(err)
	for _, piece := range [][2]string{{"c\nd", "3=c\n"}, {"e\n", "4=de\n"}} {
		_, err = in.WriteString(piece[0])
		w.must(err)
		w.until("the line is copied", func() bool { return strings.HasSuffix(w.get("out.txt"), piece[1]) })
	}
	w.must(in.Close())
	w.must(following.Process.Kill())
	following.exit()
	w.good(w.ask(config, "run", "-"))
	w.equal(w.get("out.txt"), "old\n1=a\n2=b\n3=c\n4=de\n")
}

func TestConduitProcessorsEditRecords(t *testing.T) {
	w := newWorkspace(t)
	w.env = []string{`TEAM=b"lue ${env:HOME}`}
	config := conduitFile([]string{fromLines, toRecords}, decodeAfter,
		`plugin: filter, condition: '{{ or (eq (printf "%s" .Key) "2") (lt .Payload.After.n 0) }}'`,
		`plugin: field.set, settings: {field: .Payload.After.user.team, value: '$TEAM/{{ .Payload.After.n }}'}`,
		`plugin: field.exclude, condition: '{{ ne .Payload.After.secret nil }}', settings: {fields: '.Payload.After.secret, .Payload.After.pin, .Metadata, .Key'}`,
		`plugin: field.rename, settings: {mapping: '.Payload.After.n:count,.Payload.After.count:total'}`,
		`plugin: field.convert, settings: {field: .Payload.After.zip, type: int}`,
		`plugin: base64.encode, settings: {field: .Payload.After.user.team}`,
		`plugin: base64.decode, settings: {field: .Payload.After.user.team}`,
		`plugin: json.encode, condition: '{{ gt .Payload.After.total 5 }}', settings: {field: .Payload.After.user}`,
		`plugin: field.set, settings: {field: '.Metadata["a.b"]', value: '{{ .Operation }}'}`,
		`plugin: field.set, condition: '{{ hasKey .Metadata "file.path" }}', settings: {field: .Operation, value: snapshot}`)
	records := w.openCDC(w.runBothForms(config, `{"n": 1, "zip": "007", "big": 12345678901234567890.10}`+"\n{}\n"+`{"n":-1}`+"\n"+`{"n":9,"zip":2.0,"secret":"s","pin":1}`+"\n"))
	w.equal(records, `[snapshot "MQ==" null {"big":12345678901234567890.10,"total":1,"user":{"team":"b\"lue ${env:HOME}/1"},"zip":7} `+
		`create null null {"total":9,"user":"{\"team\":\"b\\\"lue ${env:HOME}/9\"}","zip":2}]`)
	w.equal(records[1].Metadata, "map[a.b:create]")
}

func TestConduitTemplatesPrintWhatGoWould(t *testing.T) {
	w := newWorkspace(t)
	w.env = []string{"LIMIT=5"}
	var templates, wanted []string
	for template, want := range map[string]string{
		`{{ .Payload.After.name | upper | replace "É" "E" }}`:                                                        "ZOE",
		`{{ .Payload.After.tags | len }} {{ len .Payload.After.name }} {{ len .Key }}`:                               "2 4 1",
		`{{ index .Payload.After.tags 1 }} {{ index .Payload.After "odd name" }}`:                                    "b true",
		`[{{ index .Metadata "none" }}] {{ index .Metadata "file.path" }}`:                                           "[] in.txt",
		`{{ .Payload.After.none | default "x" }} {{ default 3 .Payload.After.zero }}`:                                "x 3",
		`{{ or .Payload.After.zero .Payload.After.name }} {{ and 1 .Payload.After.zero }}`:                           "Zoé 0",
		`{{ if gt .Payload.After.n $LIMIT }}big{{ else if .Payload.After.n }}small{{ end }}`:                         "big",
		`{{ eq .Operation.String "update" "create" }} {{ eq .Operation 1 }} {{ ne .Payload.After.n 7 }}`:             "true true false",
		`{{ eq .Payload.After.none "a" }} {{ empty .Payload.Before }} {{ not .Payload.After.tags }}`:                 "false true false",
		`{{ add .Payload.After.n 1 2 }} {{ div .Payload.After.n 2 }} {{ mod (int .Key.Bytes) 2 }}`:                   "10 3 1",
		`{{ printf "%d%% of %v" .Payload.After.n .Payload.After.name }}`:                                             "7% of Zoé",
		`{{ toJson .Key }} {{ toJson .Payload.Before }} {{ .Key.Bytes | toString | b64enc }}`:                        `"MQ==" null MQ==`,
		`{{ has "a" .Payload.After.tags }} {{ has .Payload.After.n (list 1 2) }}`:                                    "true false",
		`{{ contains "oé" .Payload.After.name }} {{ regexMatch "^Z.+$" .Payload.After.name }}`:                       "true true",
		`{{ ternary "y" "n" (hasPrefix "Z" .Payload.After.name) }} {{ env "LIMIT" }} {{ "\x24{env:A}" }}`:            "y 5 ${env:A}",
		`{{ .Payload.After.name | quote }} {{ quote .Payload.After.n }} [{{ index .Payload.After "none" | quote }}]`: `"Zoé" "7" []`,
		`{{ sha256sum "abc" }}`: "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
		`{{ trunc 2 .Payload.After.name }} {{ trunc 9 "abc" }} {{ trunc -2 "abc" }} {{ trunc -9 "abc" }}`:     "Zo abc bc abc",
		`{{ join "+" .Payload.After.tags }} {{ splitList "@" "x@y" | last }} {{ first .Payload.After.tags }}`: "a+b y a",
		`{{ addf 0.1 0.2 }} {{ subf 1 0.5 }} {{ mulf .Payload.After.n 1.1 }} {{ divf 2 3 }} {{ divf 8 2 }}`:   "0.3 0.5 7.7 0.6666666666666667 4",
		`{{ max .Payload.After.n 9 }} {{ min .Payload.After.n 9 }} {{ floor -1.5 }} {{ ceil 1.5 }}`:           "9 7 -2 2",
		`{{ dict "id" .Payload.After.n "key" .Key.Bytes "op" .Operation | toJson }}`:                          `{"id":7,"key":"MQ==","op":"create"}`,
		`{{ "\" + key + \"" }}{{/* text stays text */}} {{ now | date "2006" | len }}`:                        `" + key + " 4`,
	} {
		templates, wanted = append(templates, template), append(wanted, want)
	}
	config := conduitFile([]string{fromLines, conduitDestination("file", "path: out.txt, "+templated(strings.Join(templates, "|")))}, decodeAfter)
	got := strings.Split(strings.TrimSpace(w.runBothForms(config, `{"name":"Zoé","n":7,"zero":0,"tags":["a","b"],"odd name":true}`)), "|")
	w.equal(len(got), len(wanted))
	for i := range got {
		w.equal(templates[i]+" "+got[i], templates[i]+" "+wanted[i])
	}
	config = conduitFile([]string{fromLines, toPayloads}, decodeAfter, `plugin: field.set, settings: {field: .Payload.After.a, value: '{{ .Payload.After.none }}'}`)
	w.equal(w.runBothForms(config, "{}\n"), `{"a":"<no value>"}`+"\n")
}

func TestAConduitFormatPrintsNullAndRefusesWhatIsMissing(t *testing.T) {
	w := newWorkspace(t)
	config := conduitFile([]string{fromLines, conduitDestination("file", "path: out.txt, "+templated(`{{ .Payload.After.a }},{{ .Payload.After.o.b }},{{ index .Payload.After "c" }}`))}, decodeAfter)
	w.equal(w.runBothForms(config, `{"a":null,"o":{"b":null}}`+"\n"+`{"a":1,"o":{"b":2},"c":3}`), "<no value>,<no value>,<no value>\n1,2,3\n")
	w.put("in.txt", `{"a":1,"o":{}}`)
	w.equal(w.refused(w.ask(config, "run", "-"), fault.CheckFailed).ConfigPath, "/pipelines/0/connectors/1/settings/sdk.record.format.options")
}

func TestConduitUnwrapsRecords(t *testing.T) {
	w := newWorkspace(t)
	for _, c := range []struct{ plugin, line, want, metadata string }{
		{"opencdc", `{"operation":"update","metadata":{"m":1},"key":{"id":1},"payload":{"before":"aGk=","after":{"a":2}}}`, `[update {"id":1} "aGk=" {"a":2}]`, "map[m:1]"},
		{"kafkaconnect", `{"schema":{},"payload":{"a":1}}`, `[create "MQ==" null {"a":1}]`, "file.path:in.txt"},
		{"debezium", `{"payload":{"op":"d","before":{"a":1},"after":null,"source":{"db":{"name":"x"}},"transaction":{"id":7}}}`, `[delete "MQ==" {"a":1} null]`, "db.name:x debezium.transaction.id:7"},
	} {
		records := w.openCDC(w.runBothForms(conduitFile([]string{fromLines, toRecords}, "plugin: unwrap."+c.plugin), c.line))
		w.equal(records, c.want)
		w.contains(fmt.Sprint(records[0].Metadata), c.metadata)
	}
}

func TestConduitGeneratesRecords(t *testing.T) {
	w := newWorkspace(t)
	config := conduitFile([]string{conduitSource("generator", "recordCount: 61, collections.a.format.type: raw, collections.a.format.options.n: int, "+
		"collections.b.format.type: structured, collections.b.format.options.at: time, collections.b.operations: 'update,delete'"), toRecords})
	w.good(w.ask(config, "run", "-"))
	shapes := map[string]int{}
	for _, r := range w.openCDC(w.get("out.txt")) {
		shapes[fmt.Sprintf("%s %s %.1s %.4s %.4s", r.Metadata["opencdc.collection"], r.Operation, r.Key, r.Payload.Before, r.Payload.After)]++
	}
	updates, deletes := shapes[`b update " {"at {"at`], shapes[`b delete " {"at null`]
	if shapes[`a create " null "eyJ`] != 31 || updates+deletes != 30 || updates*deletes == 0 {
		t.Errorf("got %v", shapes)
	}
	w.equal(w.runBothForms(conduitFile([]string{conduitSource("generator", "recordCount: 2, format.type: file, format.options.path: in.txt"), toPayloads}), "hi"), "\"aGk=\"\n\"aGk=\"\n")

	w.must(os.CopyFS(filepath.Join(w.dir, "examples"), os.DirFS("../examples")))
	summary := w.good(w.ask("", "run", "examples/conduit.yaml")).Summary
	if rows := w.get("out/sign-ups.jsonl"); summary.Read != 20 || summary.Filtered == 0 || strings.Contains(rows, `"trial":true`) || int64(strings.Count(rows, "Hello, ")) != summary.Written {
		t.Errorf("got %v and %s", summary, rows)
	}
}

func TestAnEndlessConduitGeneratorEndsUnlessItIsFollowed(t *testing.T) {
	w := newWorkspace(t)
	config := conduitFile([]string{conduitSource("generator", "rate: 500, format.type: structured, format.options.n: int"), toRecords, conduitDestination("log", "message: seen")})
	_, log := w.run(0, config, "run", "-")
	w.equal(strings.Count(log, `"seen" {"position":`), 10)
	following := w.start(config, "run", "-", "--follow")
	w.until("more records come", func() bool { return strings.Count(w.get("out.txt"), "\n") > 50 })
	w.must(following.Process.Signal(os.Interrupt))
	following.exit()
	for i, r := range w.openCDC(w.get("out.txt")) {
		w.equal(string(r.Position), i+1)
	}
}

func TestConduitSendsAllSourcesToAllDestinationsInOrder(t *testing.T) {
	w := newWorkspace(t)
	add := func(text string) string {
		return `plugin: field.set, settings: {field: .Payload.After, value: '{{ printf "%s" .Payload.After }}` + text + `'}`
	}
	plain := templated(`{{ printf "%s" .Payload.After }}`)
	w.put("in.txt", "1\n")
	w.put("other/in.txt", "2\n")
	w.good(w.ask(conduitFile([]string{
		fromLines + ", processors: [{id: s0, " + add("s") + "}]",
		"id: 'in:2', type: source, plugin: file, settings: {path: other/in.txt}",
		"id: a, type: destination, plugin: file, settings: {path: a.txt, " + plain + "}, processors: [{id: s0, " + add("d") + "}]",
		"id: b, type: destination, plugin: file, settings: {path: b.txt, " + plain + "}",
	}, add("p")), "run", "-"))
	w.equal(w.linesOf("a.txt"), "[1spd 2pd]")
	w.equal(w.linesOf("b.txt"), "[1sp 2p]")
}

func TestConduitsDeadLetterQueue(t *testing.T) {
	config := conduitFile([]string{fromLines, toPayloads}, decodeAfter, `plugin: error, condition: '{{ .Payload.After.bad | default false }}', settings: {message: too bad}`)
	for queue, code := range map[string]fault.Code{
		"{}": fault.DataMalformed,
		"{window-size: 9, window-nack-threshold: 1}":                   fault.DLQFull,
		"{window-size: 0, plugin: file, settings: {path: dead.jsonl}}": "",
	} {
		t.Run(queue, func(t *testing.T) {
			w := newWorkspace(t)
			w.put("in.txt", "{}\nnot json\n"+`{"bad":true}`+"\n"+`{"a":1}`+"\n")
			ran := w.ask(config+"    dead-letter-queue: "+queue+"\n", "run", "-")
			if code != "" {
				w.contains(w.refused(ran, code).ConfigPath, "/pipelines/0/")
				return
			}
			w.good(ran)
			w.equal(w.get("out.txt"), "{}\n"+`{"a":1}`+"\n")
			w.contains(w.get("dead.jsonl"), "payload.after is not JSON", "too bad")
			w.good(w.ask(strings.Replace(config, ".bad", ".worse", 1)+"    dead-letter-queue: "+queue+"\n", "dlq", "replay", "p", "-"))
			w.contains(w.get("out.txt"), `{"bad":true}`)
		})
	}
}

func TestConduitsWindowSlides(t *testing.T) {
	config := conduitFile([]string{fromLines, toPayloads, conduitDestination("log", "")}, decodeAfter, `plugin: filter, condition: '{{ hasKey .Payload.After "skip" }}'`) +
		"    dead-letter-queue:\n      window-size: 4\n      window-nack-threshold: 2\n"
	lines := strings.NewReplacer(".", "{}\n", "-", `{"skip":1}`+"\n", "x", "bad\n")
	for outcomes, stops := range map[string]bool{"xx..xx..xx.": false, "x.x.x.x.x": false, "xx--xx--x.": false, "xxx": true, "....x.xx": true, "xx..xx.x": true} {
		t.Run(outcomes, func(t *testing.T) {
			w := newWorkspace(t)
			if stops {
				w.put("in.txt", lines.Replace(outcomes))
				refusal := w.refused(w.ask(config, "run", "-"), fault.DLQFull)
				w.equal(refusal.ConfigPath, "/pipelines/0/dead-letter-queue/window-nack-threshold")
				w.contains(refusal.Message, "more than 2 of the last 4", fmt.Sprint("line ", len(outcomes)))
				return
			}
			w.equal(w.runBothForms(config, lines.Replace(outcomes)), strings.Repeat("{}\n", strings.Count(outcomes, ".")))
		})
	}
}

func TestTheDeadLetterWindowSpansCommits(t *testing.T) {
	w := newWorkspace(t)
	const config = "name: p\nsource: {type: file, path: in, format: jsonl, read: incremental, poll: 20ms}\ntransforms: [{type: check, that: n > 0}]\n" +
		"sink: {type: file, path: out.jsonl}\ndlq: {window: {rows: 3, max: 1}}\n"
	const bad, good = `{"n":0}` + "\n", `{"n":1}` + "\n"
	w.equal(w.refused(w.ask(strings.Replace(config, "max: 1", "max: 3", 1), "run", "-"), fault.FieldInvalid).ConfigPath, "/dlq/window/max")
	w.put("in/1", good)
	w.good(w.ask(config, "run", "-"))
	following := w.start(config, "run", "-", "--follow")
	for i, rows := range []string{bad + good, good, bad + good} {
		w.put(fmt.Sprint("in/", i+2), rows)
		w.until("the rows are committed", func() bool { return w.get("out.jsonl") == strings.Repeat(good, i+2) })
	}
	w.put("in/5", bad+good)
	following.exit()
	w.equal(following.ProcessState.ExitCode(), 1)
	w.equal(w.get("out.jsonl"), strings.Repeat(good, 4))
}

func TestConduitFindingsPointIntoTheFile(t *testing.T) {
	w := newWorkspace(t)
	a, plain := w.agent(), conduitFile([]string{fromLines, toRecords})
	with := func(processor string) string { return conduitFile([]string{fromLines, toRecords}, processor) }
	to := func(plugin, settings string) string {
		return conduitFile([]string{fromLines, conduitDestination(plugin, settings)})
	}
	for config, want := range map[string]string{
		plain:                                   "",
		strings.Replace(plain, "2.2", "2.9", 1): "warning config.differs 1 /version",
		strings.Replace(plain, "version: \"2.2\"\n", "", 1):                        "warning config.differs 1 /version",
		strings.Replace(plain, "2.2", "3.0", 1):                                    "error config.unsupported 1 /version",
		strings.Replace(plain, "id: p", "id: "+strings.Repeat("p", 129), 1):        "error config.field_too_long 3 /pipelines/0/id",
		strings.Replace(plain, "id: p", "id: 'a:b'", 1):                            "warning config.differs 3 /pipelines/0/id",
		strings.Replace(plain, "to-file", "in", 1):                                 "error config.field_invalid 6 /pipelines/0/connectors/1/id",
		strings.Replace(plain, "path: in", "pth: in", 1):                           "error config.field_unknown 5 /pipelines/0/connectors/0/settings/pth",
		plain + "x-shared: 1\n":                                                    "warning config.field_unknown 8 /x-shared",
		plain + "    dead-letter-queue: {window-nack-threshold: 1}\n":              "error config.field_invalid 8 /pipelines/0/dead-letter-queue/window-nack-threshold",
		to("'standalone:mysql'", ""):                                               "error config.unsupported 6 /pipelines/0/connectors/1/plugin",
		to("'standalone:log'", ""):                                                 "warning config.differs 6 /pipelines/0/connectors/1/plugin",
		to("snowflake", ""):                                                        "error config.unsupported 6 /pipelines/0/connectors/1/plugin",
		to("log", "sdk.batch.size: 10, sdk.rate.burst: 0"):                         "warning config.differs 6 /pipelines/0/connectors/1/settings/sdk.batch.size",
		to("log", "sdk.record.format: debezium/json"):                              "error config.unsupported 6 /pipelines/0/connectors/1/settings/sdk.record.format",
		to("postgres", "url: $URL, table: '{{ .Payload.After.t }}'"):               "error config.unsupported 6 /pipelines/0/connectors/1/settings/table",
		to("kafka", "servers: $BROKERS, topic: 'a b', batchBytes: $SIZE"):          "error config.field_invalid 6 /pipelines/0/connectors/1/settings/topic",
		with("plugin: custom.javascript"):                                          "error config.unsupported 8 /pipelines/0/processors/0/plugin",
		with("type: filter"):                                                       "warning config.field_renamed 8 /pipelines/0/processors/0/type",
		with("plugin: filter, condition: '{{ uuidv4 }}'"):                          "error config.unsupported 8 /pipelines/0/processors/0/condition",
		with("plugin: filter, condition: '{{ eq 1 '"):                              "error config.field_invalid 8 /pipelines/0/processors/0/condition",
		with("plugin: field.set, settings: {field: .Key, value: '{{ .Key }}'}"):    "error config.unsupported 8 /pipelines/0/processors/0/settings/value",
		with("plugin: field.set, settings: {field: .Payload.Aftr.a, value: text}"): "error config.field_invalid 8 /pipelines/0/processors/0/settings/field",
	} {
		var got []string
		for _, f := range a.call("validate", arguments{"config": config}).Result.Findings {
			got = append(got, fmt.Sprint(f.Severity, " ", f.Code, " ", f.Line, " ", f.ConfigPath))
		}
		w.equal(config+strings.Join(got, "; "), config+want)
	}
	w.equal(w.refused(w.ask(to("file", "path: $CONDUIT_UNSET"), "run", "-"), fault.ConfigUnresolved).ConfigPath, "/pipelines/0/connectors/1/settings/path")
}

func TestRepairMendsAConduitFileInItsOwnTerms(t *testing.T) {
	w := newWorkspace(t)
	config := func(plugin, workers, status string, description int) string {
		return conduitFile([]string{fromLines, toRecords}, plugin+": filter, workers: "+workers) + "    status: " + status + "\n    description: " + strings.Repeat("d", description) + "\n"
	}
	a, worn := w.agent("--allow-mutations"), config("type", "-2", "stoped", 8200)
	_, done := a.repair(worn)
	w.equal(done.Config, config("plugin", "-2", "stopped", 8192))
	_, done = a.repair(done.Config, "/pipelines/0/processors/0/workers")
	w.equal(done.Config, config("plugin", "1", "stopped", 8192))
}

func TestConduitFilesWithSeveralPipelinesOrOfVersion1Run(t *testing.T) {
	w := newWorkspace(t)
	w.put("in.txt", "a\n")
	_, second, _ := strings.Cut(strings.NewReplacer("id: p", "id: q", "out.txt", "second.txt").Replace(conduitFile([]string{fromLines, toPayloads})), "pipelines:\n")
	w.good(w.ask(conduitFile([]string{fromLines, toPayloads})+second, "run", "-"))
	w.equal(w.get("out.txt")+w.get("second.txt"), "\"YQ==\"\n\"YQ==\"\n")

	w.equal(w.runBothForms(`version: 1.1
pipelines:
  old:
    connectors:
      in: {type: source, plugin: "builtin:file", settings: {path: in.txt}}
      out: {`+strings.TrimPrefix(toPayloads, "id: to-file, ")+`}
    processors:
      parse: {type: json.decode, settings: {field: .Payload.After}}
`, `{"a": 1}`), `{"a":1}`+"\n")
}

func TestAConduitFileKeepsItsSecretsAndIsScreened(t *testing.T) {
	w := newWorkspace(t)
	config := conduitFile([]string{
		conduitSource("kafka", "servers: '127.0.0.1:1', topics: t, saslMechanism: PLAIN, saslUsername: u, saslPassword: hunter-one"),
		conduitDestination("postgres", "url: 'postgres://u:hunter-two@127.0.0.1:1/db'"),
		conduitDestination("s3", "aws.endpoint: 'http://127.0.0.1:1', aws.accessKeyId: k, aws.secretAccessKey: hunter-three, aws.region: r, aws.bucket: bucket, format: json"),
	})
	for _, form := range []string{config, strings.Replace(config, "topics:", "topcs:", 1)} {
		w.lacks(w.ask(form, "pipelines", "lint", "-").text+w.ask(form, "pipelines", "explain", "-").text, "hunter")
	}
	w.contains(w.good(w.ask(config, "pipelines", "explain", "-")).text, "topology")

	w.put("in.txt", "a\n")
	untrusted := w.agent()
	w.equal(w.refused(untrusted.call("preview", arguments{"config": conduitFile([]string{fromLines, conduitDestination("log", "")})}), fault.TrustPath).ConfigPath, "/pipelines/0/connectors/0/settings/path")
	for _, value := range []string{"$HOME", `{{ env "HOME" }}`} {
		w.refused(untrusted.call("preview", arguments{"config": conduitFile([]string{conduitSource("generator", "format.type: raw"), conduitDestination("log", "")},
			"plugin: field.set, settings: {field: .Key, value: '"+value+"'}")}), fault.TrustDirective)
	}
}

package test

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/connectors"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/pgtest"
	"github.com/penstock-io/penstock/internal/spec"
)

// secretSetting is a setting that is secret, or a URL.
type secretSetting struct {
	kind, connector, key string
	isURL                bool
	// shape is the key's value in YAML, with %s for the secret. Others is the block's other required settings.
	shape, others string
}

func secretSettingsOf(kind, name string, root *setting.Field) (found []secretSetting) {
	var walk func(top, field *setting.Field, shape string)
	walk = func(top, field *setting.Field, shape string) {
		switch {
		case field.Kind == setting.KindList:
			walk(top, field.Item, fmt.Sprintf(shape, "[%s]"))
		case field.Kind == setting.KindMap:
			walk(top, field.Item, fmt.Sprintf(shape, "{name: %s}"))
		case field.Secret || field.Role == setting.RoleURL:
			s := secretSetting{kind: kind, connector: name, key: top.Name, isURL: field.Role == setting.RoleURL, shape: shape}
			for _, other := range root.Fields {
				if other.Required && other.Name != top.Name && other.Name != "type" {
					s.others += ", " + other.Name + ": " + other.Example
				}
			}
			found = append(found, s)
		}
		for _, member := range field.Fields {
			walk(top, &member, fmt.Sprintf(shape, "{"+member.Name+": %s}"))
		}
	}
	for _, field := range root.Fields {
		walk(&field, &field, "%s")
	}
	return found
}

func secretSettingsIn[T any](kind string, definitions []connector.Definition[T]) (found []secretSetting) {
	for _, definition := range definitions {
		found = append(found, secretSettingsOf(kind, definition.Name, definition.Settings())...)
	}
	return found
}

// workingWith has what a block needs, beside its required settings, to get as far as using its secret.
var workingWith = map[string]string{
	"source postgres": ", table: people", "sink postgres": ", table: people, write: append", "transform mask": ", method: hash",
	"connection file": ", path: in.csv, mask: {email: hash}",
}

// planting is a value for a secret setting, and the error that a run with it must end in.
type planting struct {
	value string
	want  func(fault.Code) bool
}

func endsIn(endings ...string) func(fault.Code) bool {
	return func(code fault.Code) bool {
		return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(string(code), ending) })
	}
}

var badRow = endsIn(string(fault.DataMismatch), string(fault.TransformFailed))

var encodedMarker = strings.ReplaceAll(url.QueryEscape(marker), "+", "%20")

// plantings starts with a value that works, so that the run gets as far as a bad row. Every URL leads to a port of the test's own.
func (s secretSetting) plantings(w *workspace) []planting {
	if !s.isURL {
		return []planting{{marker, badRow}}
	}
	if s.connector != "postgres" {
		w.Fatalf("give this test a server for %s", s.connector)
	}
	db := pgtest.New(w)
	address, err := url.Parse(db.URL)
	w.must(err)
	right, wrong, server := address.Path[1:]+"_right", address.Path[1:]+"_wrong", address.Host+address.Path
	db.Exec(fmt.Sprintf(`create role %s login superuser password $$%s$$; create role %s login password 'other';
		create table people (email text); insert into people values ('a@example.org')`, right, marker, wrong))
	invalid := endsIn(string(fault.FieldInvalid))
	return []planting{
		{"postgres://" + right + ":" + encodedMarker + "@" + server, badRow},
		{"postgres://" + wrong + ":" + encodedMarker + "@" + server, endsIn(".denied")},
		{"postgres://app:" + encodedMarker + "@" + w.unusedAddress() + "/shop", endsIn(".unreachable")},
		{"postgres://" + wrong + "@" + server + "?password=" + encodedMarker, endsIn(".denied")},
		{"postgres://app:" + encodedMarker + "@" + server + "?sslmode=never", invalid},
		{"postgres://app:" + markerHead + "@/" + markerTail + "@" + server, invalid},
		{"host=127.0.0.1 port=" + address.Port() + " password=" + markerHead + markerTail, invalid},
	}
}

// place returns a config and a penstock.yaml, one of which has the setting with this text.
func (s secretSetting) place(text string, inConnection bool, damage func(string) string) (config, operator string) {
	own := "type: " + s.connector + ", " + s.key + ": " + fmt.Sprintf(s.shape, op.Marshal(text))
	rest := s.others + workingWith[s.kind+" "+s.connector]
	block := damage(own + rest)
	switch {
	case s.kind == "connection":
		operator, block = block, "connection: shop"
	case inConnection:
		operator, block = damage(own+", access: read-write"), "connection: shop"+rest
	}
	if operator != "" {
		operator = "connections:\n  shop: {" + operator + "}\n"
	}
	source, steps, sink := "type: file, path: in.csv", "{type: cast, columns: {email: int}}", "type: file, path: out.jsonl"
	switch s.kind {
	case "transform":
		steps = "{" + block + "}, " + steps
	case "sink":
		sink = block
	default:
		source = block
	}
	return pipeline(source, sink) + "transforms: [" + steps + "]\n", operator
}

// damages are slips on the line that holds the secret.
func (s secretSetting) damages() []func(string) string {
	swap := func(old, slip string) func(string) string {
		return func(block string) string { return strings.Replace(block, old, slip, 1) }
	}
	key := s.key + ": "
	return []func(string) string{
		func(block string) string { return block + ", oops: [" },
		func(block string) string { return block + ", oops: 1" },
		func(block string) string { return block + ", " + block },
		swap("type: "+s.connector, "type: unheard-of"),
		swap(key, s.key+s.key[len(s.key)-1:]+": "),
		swap(key, s.key+" "),
		func(block string) string { return strings.Replace(swap(key+`"`, s.key+":")(block), `",`, ",", 1) },
		swap(key+`"`, key+"!"),
		swap(key+`"`, key+"*"),
	}
}

func TestNoSecretSettingComesOut(t *testing.T) {
	catalog := connectors.Catalog()
	settings := slices.Concat(secretSettingsIn("source", catalog.Sources), secretSettingsIn("transform", catalog.Transforms),
		secretSettingsIn("sink", catalog.Sinks), secretSettingsOf("connection", "file", spec.TermsFields()))
	if len(settings) < 4 {
		t.Fatalf("the catalog has only these secret settings: %v", settings)
	}
	t.Parallel()
	for _, s := range settings {
		name := s.kind + " " + s.connector + " " + s.key
		t.Run(name, func(t *testing.T) { s.plantEverywhere(newWorkspace(t), false) })
		t.Run(name+" from Vault", func(t *testing.T) { s.plantEverywhere(newWorkspace(t), true) })
	}
}

func (s secretSetting) plantEverywhere(w *workspace, inVault bool) {
	watch, plantings := w.watchForLeaks(spec.OperatorFile, "value"), s.plantings(w)
	w.put("in.csv", "email\na@example.org\n")
	fields := arguments{}
	w.env = append(w.env, "PASSWORD="+marker)
	for i, p := range plantings {
		name := fmt.Sprint("VALUE", i)
		w.env, fields[name] = append(w.env, name+"="+p.value), p.value
		w.put(name+"/value", p.value+"\n")
	}
	if inVault {
		w.vault().keep("secret", "shop", fields)
	}
	trusted, readOnly := w.agent("--allow-mutations", "--template-store", "memory"), w.agent("--allow-path", ".")
	watch.with["connection"], watch.with["source"] = "shop", "shop"

	turn := 0
	try := func(config, operator string, want func(fault.Code) bool, byHandToo bool) {
		w.put(spec.OperatorFile, operator)
		watch.with["config"] = config
		if run := watch.everyTool(trusted)["run_pipeline"]; run.OK || !want(run.Error.Code) {
			w.Errorf("the run did not fail as was meant: %s\nof: %s%s", run.text, config, operator)
		}
		if operator != "" || byHandToo {
			watch.everyTool(readOnly)
		}
		if byHandToo {
			// A URL has many more cases, so there the commands take turns.
			turn++
			watch.everyCommand(func(place int) bool { return !s.isURL || (place+turn)%4 == 0 })
		}
	}
	intact := func(block string) string { return block }
	for _, inConnection := range map[string][]bool{"source": {false, true}, "sink": {false, true}, "transform": {false}, "connection": {true}}[s.kind] {
		for i, p := range plantings {
			ways := []string{"${vault:secret/shop#VALUE%d}"}
			if !inVault {
				ways = []string{"${env:VALUE%d}", "${secret:VALUE%d}", "${file:VALUE%d/value}"}
				config, operator := s.place(p.value, inConnection, intact)
				try(config, operator, p.want, true)
			}
			// The value that works and the wrong password come in every way, and the others take turns.
			if i > 1 {
				ways = ways[i%len(ways):][:1]
			}
			for _, way := range ways {
				config, operator := s.place(fmt.Sprintf(way, i), inConnection, intact)
				try(config, operator, p.want, i == 1 || !s.isURL)
			}
			if !inVault && i < 3 && s.isURL {
				config, operator := s.place(strings.Replace(p.value, encodedMarker, "${secret:PASSWORD}", 1), inConnection, intact)
				try(config, operator, p.want, false)
			}
		}
		if inVault {
			continue
		}
		for _, damage := range s.damages() {
			config, operator := s.place(plantings[0].value, inConnection, damage)
			try(config, operator, func(code fault.Code) bool { return code.Describe().Exit == fault.ExitInvalid }, true)
		}
		if !inConnection {
			last := plantings[min(1, len(plantings)-1)]
			config, _ := s.place("${param.hidden}", false, intact)
			try(config+"params: {hidden: {secret: true, default: "+string(op.Marshal(last.value))+"}, oops: 1}\n", "", endsIn(string(fault.FieldInvalid)), true)
			watch.with["params"] = arguments{"hidden": last.value}
			try(config+"params: {hidden: {secret: true}}\n", "", last.want, false)
			delete(watch.with, "params")
		}
	}
}

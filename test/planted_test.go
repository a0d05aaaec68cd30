package test

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/connectors"
	"github.com/penstock-io/penstock/internal/connectors/bigquery/bigquerytest"
	"github.com/penstock-io/penstock/internal/kafkatest"
	"github.com/penstock-io/penstock/internal/mysqltest"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/pgtest"
	"github.com/penstock-io/penstock/internal/spec"
)

// secretSetting is a setting that is secret, or a URL.
type secretSetting struct {
	kind, connector, key string
	isURL                bool
	// member is the key within key, if the secret is nested.
	member string
	// shape is the key's value in YAML, with %s for the secret. Others is the block's other required settings.
	shape, others string
	// server and address are set for a web connector: where its requests go, and the settings that say so.
	server, address string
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
			if field != top {
				s.member = field.Name
			}
			for _, other := range root.Fields {
				// An example's address is someone else's, so it is never used.
				if other.Required && other.Name != top.Name && other.Name != "type" && !other.Locates() && other.Name != "path" {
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
	"source mysql": ", table: people", "sink mysql": ", table: people, write: append",
	"connection file": ", path: in.csv, mask: {email: hash}",
}

// webSettings has the same for the connectors that speak HTTP, with the test's own server as SERVER. The secret's own key is left out.
var webSettings = map[string][]string{
	"rest":     {"url: SERVER"},
	"http":     {"url: SERVER"},
	"s3":       {"endpoint: SERVER", "bucket: lake", "region: here", "access_key_id: id", "secret_access_key: other", "path: a.csv"},
	"kafka":    {"brokers: BROKERS", "topic: people", "sasl: plain", "username: ann", "password: right", "format: avro", "schema_registry: SERVER", "timeout: 100ms"},
	"bigquery": {"endpoint: SERVER", "project: p", "dataset: d", "credentials: KEY"},
}

// logins has what goes beside each secret in auth.
var logins = map[string]string{
	"token": "type: bearer", "password": "type: basic, username: ann", "value": "type: api_key", "token_url": "type: oauth2, client_id: c",
	"client_secret": "type: oauth2, client_id: c, token_url: SERVER", "refresh_token": "type: oauth2, client_id: c, token_url: SERVER",
}

// aimAtEcho points a web connector at a server that refuses each request, and repeats it.
func (s *secretSetting) aimAtEcho(w *workspace) {
	s.server = w.webAPI(func(reply http.ResponseWriter, r *http.Request) string {
		reply.WriteHeader(http.StatusForbidden)
		request, _ := httputil.DumpRequest(r, true)
		return string(request)
	}).URL
	own := strings.NewReplacer("SERVER", "'"+s.server+"'")
	for _, entry := range webSettings[s.connector] {
		if entry == "credentials: KEY" && s.key != "credentials" {
			w.put("key.json", bigquerytest.Start(w).Key)
			entry = "credentials: '${file:key.json}'"
		}
		if entry == "brokers: BROKERS" {
			entry = brokersForPlanting(w, s.key)
		}
		if !strings.HasPrefix(entry, s.key+":") {
			s.address += ", " + own.Replace(entry)
		}
	}
	if s.key == "auth" {
		s.shape = strings.TrimSuffix(s.shape, "}") + ", " + own.Replace(logins[s.member]) + "}"
	}
}

// brokersForPlanting takes the login that a setting is planted in, so that the run gets as far as the registry.
func brokersForPlanting(w *workspace, planted string) string {
	password := map[bool]string{false: "right", true: marker}[planted == "password"]
	k := kafkatest.NewFake(w, []kgo.Opt{kgo.SASL(plain.Auth{User: "ann", Pass: password}.AsMechanism())}, kfake.EnableSASL(), kfake.Superuser("PLAIN", "ann", password))
	k.Send(k.Create("people", 1), kafkatest.Values(0, "\x00\x00\x00\x00\x01")...)
	if planted == "client_key" {
		return k.Settings() + ", client_cert: '-----BEGIN'"
	}
	return k.Settings()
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
// A connector that has no server here has none, and gets only the slips, which never run.
func (s secretSetting) plantings(w *workspace) []planting {
	// The server refuses each request, and some settings a value of this form.
	refusal := endsIn(".denied", string(fault.FieldInvalid))
	switch {
	case s.server != "" && s.isURL:
		return []planting{{strings.Replace(s.server, "://", "://ann:"+encodedMarker+"@", 1), refusal}}
	case s.server != "":
		return []planting{{marker, refusal}}
	case s.kind == "transform" || s.kind == "connection":
		return []planting{{marker, badRow}}
	case s.connector == "mysql" && s.isURL:
		return mysqlPlantings(w)
	case s.connector != "postgres" || !s.isURL:
		return nil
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

func mysqlPlantings(w *workspace) []planting {
	db := mysqltest.New(w, mysqltest.MariaDB)
	right, wrong, server := db.Name+"_right", db.Name+"_wrong", fmt.Sprintf("127.0.0.1:%d/%s", db.Port, db.Name)
	db.Query(fmt.Sprintf(`set sql_mode = 'NO_BACKSLASH_ESCAPES'; create user %s identified by '%s'; grant all on *.* to %[1]s; create user %[3]s identified by 'other';
		create table people (email text); insert into people values ('a@example.org')`, right, strings.ReplaceAll(marker, "'", "''"), wrong))
	invalid := endsIn(string(fault.FieldInvalid))
	return []planting{
		{"mysql://" + right + ":" + encodedMarker + "@" + server, badRow},
		{"mysql://" + wrong + ":" + encodedMarker + "@" + server, endsIn(".denied")},
		{"mysql://app:" + encodedMarker + "@" + w.unusedAddress() + "/shop", endsIn(".unreachable")},
		{"mysql://" + wrong + "@" + server + "?password=" + encodedMarker, invalid},
		{"mysql://app:" + markerHead + "@/" + markerTail + "@" + server, invalid},
		{"app:" + markerHead + markerTail + "@tcp(" + server + ")", invalid},
	}
}

// place returns a config and a penstock.yaml, one of which has the setting with this text.
func (s secretSetting) place(text string, inConnection bool, damage func(string) string) (config, operator string) {
	own := "type: " + s.connector + ", " + s.key + ": " + fmt.Sprintf(s.shape, op.Marshal(text)) + s.address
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
	if s.server != "" {
		steps = "" // so that the rows get as far as the server
	}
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
	anywhere := []func(string) string{
		func(block string) string { return block + ", oops: [" },
		func(block string) string { return block + ", oops: 1" },
		func(block string) string { return block + ", " + block },
		swap("type: "+s.connector, "type: unheard-of"),
	}
	// Without its endpoint, a connector would have the real service's.
	if s.key == "endpoint" {
		return anywhere
	}
	if s.member != "" {
		s.key = s.member
	}
	key := s.key + ": "
	return append(anywhere,
		swap(key, s.key+s.key[len(s.key)-1:]+": "),
		swap(key, s.key+" "),
		func(block string) string { return strings.Replace(swap(key+`"`, s.key+":")(block), `",`, ",", 1) },
		swap(key+`"`, key+"!"),
		swap(key+`"`, key+"*"),
	)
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
		name := strings.TrimSpace(s.kind + " " + s.connector + " " + s.key + " " + s.member)
		t.Run(name, func(t *testing.T) { s.plantEverywhere(newWorkspace(t), false) })
		// A directive is resolved before any connector sees it, so Vault need not meet them all.
		if webSettings[s.connector] == nil {
			t.Run(name+" from Vault", func(t *testing.T) { s.plantEverywhere(newWorkspace(t), true) })
		}
	}
}

func (s secretSetting) plantEverywhere(w *workspace, inVault bool) {
	if webSettings[s.connector] != nil {
		s.aimAtEcho(w)
	}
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
			// The commands take turns, the more so as a URL has many more cases, and the web connectors many more secrets.
			turn++
			every := 2
			if s.server != "" {
				every = 16
			} else if s.isURL {
				every = 8
			}
			watch.everyCommand(func(place int) bool { return (place+turn)%every == 0 })
		}
	}
	intact, usable := func(block string) string { return block }, marker
	if plantings != nil {
		usable = plantings[0].value
	} else if s.isURL {
		usable = "https://ann:" + encodedMarker + "@" + w.unusedAddress()
	}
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
			config, operator := s.place(usable, inConnection, damage)
			try(config, operator, func(code fault.Code) bool { return code.Describe().Exit == fault.ExitInvalid }, true)
		}
		if !inConnection && plantings != nil {
			last := plantings[min(1, len(plantings)-1)]
			config, _ := s.place("${param.hidden}", false, intact)
			try(config+"params: {hidden: {secret: true, default: "+string(op.Marshal(last.value))+"}, oops: 1}\n", "", endsIn(string(fault.FieldInvalid)), true)
			watch.with["params"] = arguments{"hidden": last.value}
			try(config+"params: {hidden: {secret: true}}\n", "", last.want, false)
			delete(watch.with, "params")
		}
	}
}

package test

import (
	"encoding/json"
	"net/url"
	"strings"
	"testing"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/pgtest"
)

func TestOtherToolsFlagsNameTheSameStoreAsOurs(t *testing.T) {
	w, db := newWorkspace(t), pgtest.New(t)
	w.put("in.csv", "id\n1\n")
	w.put("conduit.db/000001.vlog", "theirs")
	address, err := url.Parse(db.URL)
	w.must(err)
	password, _ := address.User.Password()
	keywords := "host=" + address.Hostname() + " port = " + address.Port() + " user='" + address.User.Username() + "' password='" + password + "' dbname=" + address.Path[1:] + " sslmode=disable"
	for store, flags := range map[string][]string{
		"sqlite:a.db":                   {"--db.type", "sqlite", "--db.sqlite.path", "a.db"},
		"sqlite:conduit.db/penstock.db": {"--db.badger.path", "conduit.db"},
		"sqlite:h.db":                   {"--history", "sqlite:h.db"},
		db.URL:                          {"--db.type=postgres", "--db.postgres.connection-string", keywords},
	} {
		run := w.good(w.agent(append(flags, "--allow-mutations")...).call("run_pipeline", arguments{"config": strings.Replace(csvToJSONL, "jsonl}", "jsonl, write: overwrite}", 1)}))
		w.good(w.ask("", "runs", "get", run.Result.RunID, "--store", store))
	}
	w.good(w.ask(pipeline("type: generator", "type: log"), "run", "-", "--db.type", "inmemory"))
	w.equal(w.has(".penstock/store.db"), false)
	for _, flags := range [][]string{{"--db.type", "postgres"}, {"--db.type", "mongo"}, {"--history", "memory", "--store", "memory"}, {"--log.level", "loud"}} {
		w.refused(w.ask("", append([]string{"runs", "list"}, flags...)...), fault.InvalidArgument)
	}
}

func TestAFlagWithoutACounterpartIsWarnedOfInTheLogsLevelAndFormat(t *testing.T) {
	w := newWorkspace(t)
	_, log := w.run(0, "", "mcp", "--api.enabled=false", "--log.format", "json", "--log.level", "trace")
	var line struct{ Level, Msg string }
	w.must(json.Unmarshal([]byte(log), &line))
	w.equal(line, "{WARN --api.enabled has no effect here}")
	_, log = w.run(0, "", "mcp", "--api.enabled=false", "--log.level", "error")
	w.equal(log, "")
}

func TestDoctorChecksTheFolderOfPipelines(t *testing.T) {
	w := newWorkspace(t)
	w.put("pipelines/good.yaml", csvToJSONL)
	a := w.agent("--pipelines.path", "pipelines")
	w.contains(a.call("doctor", nil).text, "has 1 valid pipeline")
	w.put("pipelines/bad.yaml", "name: p\nsorce: {}\n")
	w.contains(a.call("doctor", nil).text, "bad.yaml, line 2")
}

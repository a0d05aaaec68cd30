package test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/pgtest"
	"github.com/penstock-io/penstock/internal/testtool"
)

// PENSTOCK_TEST_SCREENSHOTS names a folder that gets each page in light, in dark and on a phone.
func TestAPersonApprovesAndWatchesTheDemoInABrowser(t *testing.T) {
	const markup = `<img src=x onerror=alert(1)><b>bold</b>`
	browser := testtool.Need(t, "chromium")
	w := newWorkspace(t)
	w.env = []string{"TMPDIR=" + w.dir, "PENSTOCK_STORE=sqlite:" + filepath.Join(w.dir, "real.db")}
	demo := w.command("demo")
	demo.Stderr = w.Output()
	stdout, err := demo.StdoutPipe()
	w.must(err)
	w.must(demo.Start())
	var said string
	for lines := bufio.NewScanner(stdout); !strings.Contains(said, "Ctrl-C") && lines.Scan(); {
		said += lines.Text() + "\n"
	}
	told := regexp.MustCompile(`(?s)http://(\S+)/#token=(\w+).*#token=(\w+).*claude mcp add .*Bearer (\w+)".*removes (\S+)\.`).FindStringSubmatch(said)
	if told == nil {
		t.Fatalf("the demo said:\n%s", said)
	}
	s, person, colleague, agent, dir := &served{workspace: w, address: told[1]}, told[2], told[3], told[4], told[5]

	w.env = nil
	viewer := resultAs[struct{ Token string }](w, w.good(w.ask("", "tokens", "create", "looker", "--dir", dir))).Token
	marked := arguments{"config": fmt.Sprintf("name: marked\ndescription: %s\nsource: {type: generator, columns: {'%s': int}}\nsink: {connection: lake, path: \"a\u202eb.csv\"}", markup, markup)}
	marked["hash"] = w.deployedIn(w.parse(s.tool(agent, "deploy", marked))).Hash
	change := w.held(w.parse(s.tool(agent, "apply", marked)))
	orders, err := os.OpenFile(filepath.Join(dir, "shop", "orders.jsonl"), os.O_WRONLY|os.O_APPEND, 0)
	w.must(err)
	w.must(json.NewEncoder(orders).Encode(arguments{"id": -1, "country": markup, "amount": -1, "status": "paid", "email": "a@example.org"}))
	w.must(orders.Close())
	w.until("the viewer's token is known", func() bool { return s.request("GET", "/healthz", "", "").status == http.StatusOK && s.accepts(viewer) })

	script := exec.CommandContext(t.Context(), testtool.Need(t, "node"), "clients/console.js")
	script.Env = append(os.Environ(), "CHROMIUM="+browser, "ORIGIN="+s.url(), "PERSON="+person, "COLLEAGUE="+colleague, "VIEWER="+viewer, "MARKUP="+markup, "MARKED_CHANGE="+change, "SCREENSHOTS="+os.Getenv("PENSTOCK_TEST_SCREENSHOTS"))
	if output, err := script.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
	w.must(demo.Process.Signal(syscall.SIGINT))
	w.must(demo.Wait())
	w.equal(w.files(), "")
}

func TestASessionNeedsItsCookieItsProofItsOriginAndItsToken(t *testing.T) {
	w := newWorkspace(t)
	token := resultAs[struct{ Token string }](w, w.good(w.ask("", "tokens", "create", "ann", "--role", "operator"))).Token
	s := w.serve("--mcp")
	home := s.request("GET", "/", "", "", "Sec-Fetch-Site", "cross-site")
	w.contains(home.header.Get("Content-Security-Policy"), "default-src 'none'", "frame-ancestors 'none'", "require-trusted-types-for")
	w.equal([]any{home.status, s.request("GET", "/console/missing.js", "", "").status}, []any{200, 404})

	signIn := func() (cookie, proof string) {
		signedIn := s.request("POST", "/session", token, "")
		w.contains(signedIn.header.Get("Set-Cookie"), "; HttpOnly", "; SameSite=Strict")
		cookie, _, _ = strings.Cut(signedIn.header.Get("Set-Cookie"), ";")
		if strings.Contains(cookie+signedIn.text, token) || strings.Contains(signedIn.text, "approve_change") {
			t.Errorf("%s %s", cookie, signedIn.text)
		}
		return cookie, resultAs[struct{ Proof string }](w, w.parse(signedIn.text)).Proof
	}
	cookie, proof := signIn()
	status := func(method, path string, headers ...string) int {
		return s.request(method, path, "", "", headers...).status
	}
	both := []string{"Cookie", cookie, "Penstock-Session", proof}
	w.equal([]int{
		status("GET", "/v1/runs", both...), status("GET", "/v1/runs", both[:2]...), status("GET", "/v1/runs", both[2:]...),
		status("POST", "/v1/doctor", append(both, "Origin", "https://elsewhere.example")...), status("POST", "/mcp", both...), status("POST", "/session", both...),
		status("DELETE", "/session", both...), status("GET", "/v1/runs", both...),
	}, []int{200, 401, 401, 403, 401, 401, 200, 401})
	for range 30 {
		status("GET", "/v1/runs", both...)
	}
	cookie, proof = signIn() // an ended session has locked nobody out
	w.good(w.ask("", "tokens", "revoke", "ann"))
	w.until("the session has ended with its token", func() bool {
		return status("GET", "/v1/runs", "Cookie", cookie, "Penstock-Session", proof) == http.StatusUnauthorized
	})
}

func TestMetricsCountRowsRetriesCallsAndLogins(t *testing.T) {
	w, db := newWorkspace(t), pgtest.New(t)
	db.Exec("create table t (id int primary key); insert into t select generate_series(1, 10)")
	limited := resultAs[struct{ Token string }](w, w.good(w.ask("", "tokens", "create", "eu", "--role", "operator", "--tenant", "eu"))).Token
	s := w.serve("--mcp", "--log.format", "text")
	s.operator().install(pipeline("type: postgres, url: '"+db.URL+"', table: t, read: cdc", "type: sqlite, path: copy.db") +
		"transforms: [{type: filter, where: id > 2}, {type: check, that: id != 5}]\ndlq: {}")
	s.post("/v1/runs", arguments{"wait": 60, "config": named("down", pipeline("type: postgres, url: 'postgres://u@"+w.closedAddress()+"/d?sslmode=disable', table: t", "type: log")) + "retry: {attempts: 1}"})
	s.tool(s.token(), "validate", arguments{"config": "name: p"})
	w.equal([]int{s.request("GET", "/metrics", "wrong", "").status, s.request("GET", "/metrics", limited, "").status}, []int{401, 403})
	var text string
	w.until("the snapshot is committed", func() bool {
		text = s.request("GET", "/metrics", s.token(), "").text
		return strings.Contains(text, `penstock_dead_letters_waiting{pipeline="p"} 1`) && strings.Contains(text, "penstock_lag_seconds{")
	})
	text = s.request("GET", "/metrics", s.token(), "").text
	for _, line := range []string{`rows_read_total{pipeline="p"} 10`, `rows_written_total{pipeline="p"} 7`, `rows_filtered_total{pipeline="p"} 2`, `dead_letters_total{pipeline="p"} 1`,
		`retries_total{pipeline="down"} 1`, `runs_total{pipeline="down",state="failed"} 1`, `pipeline_state{pipeline="p",state="running"} 1`,
		`tool_calls_total{door="mcp",outcome="failed",tool="validate"} 1`, "failed_logins_total 1", "approvals_pending 0", "store_up 1"} {
		w.contains(text, "\npenstock_"+line+"\n")
	}
	for _, name := range []string{"bytes_read_total", "commit_duration_seconds_count", "retained_wal_bytes"} {
		if !regexp.MustCompile(`penstock_` + name + `\{pipeline="p"\} [1-9]`).MatchString(text) {
			t.Errorf("%s is missing or 0", name)
		}
	}
	manual, err := os.ReadFile("../docs/metrics.md")
	w.must(err)
	for _, family := range regexp.MustCompile(`# TYPE (\w+)`).FindAllStringSubmatch(text, -1) {
		if name := family[1]; !strings.HasPrefix(name, "penstock_go_") && !strings.HasPrefix(name, "penstock_process_") {
			w.contains(string(manual), "`"+name+"`")
		}
	}
	w.contains(s.request("GET", "/v1/dead-letters", s.token(), "").text, `"pipelines":[{"pipeline":"p","counts":{"transform.check_failed":1}}]`)
	w.contains(s.request("GET", "/v1/dead-letters", limited, "").text, `"pipelines":[]`)
	w.refused(w.parse(s.request("GET", "/v1/pipelines/p/flow", limited, "").text), fault.NotFound)
}

func TestAServerThatCannotStartSaysSoInItsJSONLog(t *testing.T) {
	w := newWorkspace(t)
	output, _ := w.command("serve", "--listen", "nowhere", "--log.format", "json").CombinedOutput()
	var line struct{ Level, Code string }
	w.must(json.Unmarshal(output, &line))
	w.equal([]any{line.Level, fault.Code(line.Code)}, []any{"ERROR", fault.InvalidArgument})
}

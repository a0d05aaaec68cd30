package test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/s3test"
)

func (w *workspace) bucket() *s3test.Bucket {
	b := s3test.New(w.T)
	w.env = append(w.env, b.Environment()...)
	return b
}

func inS3(endpoint string, b *s3test.Bucket, more string) string {
	return fmt.Sprintf("type: s3, endpoint: '%s', bucket: %s, access_key_id: %s, secret_access_key: %s, %s", endpoint, b.Name, s3test.AccessKey, s3test.SecretKey, more)
}

func TestACopyGoesToAndFromAnS3URL(t *testing.T) {
	w := newWorkspace(t)
	b := w.bucket()
	const rows = "id,zip,amount\n1,00417,0.10\n2,,12.50\n"
	w.put("in.csv", rows)
	url := "s3://" + b.Name + "/a b/orders.parquet"
	w.good(w.ask("", "run", "--from", "in.csv", "--to", url))
	w.equal(b.Find(func(string) bool { return true }), "[a b/orders.parquet]")
	w.contains(w.refused(w.ask("", "run", "--from", "in.csv", "--to", url), fault.SinkNotEmpty).Suggestion, "--write overwrite")
	back, _ := w.run(0, "", "run", "--from", url, "--to", "-", "--to-format", "csv")
	w.equal(back, rows)
	w.good(w.ask("", "run", "--from", "s3://"+b.Name+"/a b/", "--to", "shop.db", "--table", "orders"))
	w.equal(w.values(inSQLite("shop.db", "select zip from orders where id = 1")), "00417")
	w.contains(w.refused(w.ask("", "run", "--from", "s3://"+b.Name, "--to", "-"), fault.InvalidArgument).Suggestion, "s3://BUCKET/PATH")
	w.contains(w.refused(w.ask("", "run", "--from", "s3://"+b.Name+"/a b", "--to", "s3://"+b.Name+"/a b/x/*.parquet"), fault.FieldInvalid).Message, "would read the last one's rows again")
}

func TestTheShippedS3ExampleRunsAndVerifies(t *testing.T) {
	w := newWorkspace(t)
	b := w.bucket()
	w.must(os.CopyFS(filepath.Join(w.dir, "examples"), os.DirFS("../examples")))
	with := func(command ...string) answer {
		return w.ask("", append(command, "examples/s3.yaml", "--param", "bucket="+b.Name)...)
	}
	w.good(with("doctor"))
	w.contains(w.good(with("pipelines", "dry-run")).text, "create_file")
	w.equal(b.Find(func(string) bool { return true }), "[]")
	w.equal(w.outcome(w.good(with("run"))), "orders completed 5 exactly_once")
	w.equal(w.good(with("run")).Summary.Written, 0)
	w.equal(b.DuckDB("select count(*), min(zip) from 's3://lake/orders/status=paid/*.parquet'"), "4|00417")
	w.good(with("verify"))
	b.Remove(b.Keys()[0])
	w.refused(with("verify"), fault.VerifyMismatch)
}

func TestKillsLeaveNoDuplicateOrHalfObjectInS3(t *testing.T) {
	w := newWorkspace(t)
	b := w.bucket()
	proxy := b.Proxy()
	w.put("p.yaml", pipeline(inS3(proxy.URL, b, "path: in/, read: incremental"), inS3(proxy.URL, b, "path: out/*.parquet, partition_by: [p]")))
	rows, survived := 0, false
	// Each run is killed one write later than the one before, when the server has done it and has not yet answered.
	for step := int64(1); !survived; step++ {
		b.Put(fmt.Sprintf("in/%02d.csv", step), fmt.Sprintf("id,p\n%d,a\n%d,b\n", rows, rows+1))
		rows += 2
		var writes atomic.Int64
		started := make(chan *process, 1)
		proxy.Meddle(func(out http.ResponseWriter, r *http.Request, server http.Handler) {
			if r.Method != http.MethodGet && r.Method != http.MethodHead && writes.Add(1) == step {
				defer func() { _ = (<-started).Process.Kill() }() // its status tells
				s3test.LoseReply(r, server)
			}
			server.ServeHTTP(out, r)
		})
		p := w.start("", "run", "p.yaml")
		started <- p
		status := p.exit()
		if survived = status == 0; status > 0 || step > 40 {
			t.Fatalf("step %d: status %d\n%s", step, status, &p.stderr)
		}
		if keys := b.Keys(); step%4 == 0 && strings.HasPrefix(keys[len(keys)-1], "out/") {
			w.equal(b.DuckDB("select count(*) - count(distinct id) from 's3://out/**/*.parquet'"), 0)
		}
	}
	if rows < 16 {
		t.Errorf("only %d runs were killed", rows/2-1)
	}
	w.equal(b.DuckDB("select count(*), count(distinct id), max(id) + 1, sum((id % 2 = 0) <> (p = 'a')) from 's3://out/**/*.parquet'"), fmt.Sprintf("%[1]d|%[1]d|%[1]d|0", rows))
	w.equal(b.Staged(), "[]")
}

func TestAnS3ConnectionKeepsAConfigToWhatItOffers(t *testing.T) {
	w := newWorkspace(t)
	b := w.bucket()
	b.Put("shared-area/people/a.csv", "id,email\n1,ada@example.com\n")
	b.Put("shared-area/salaries.csv", "id,pay\n1,9\n")
	b.Put("private.csv", "id\n1\n")
	w.put("penstock.yaml", "connections:\n  lake: {"+inS3(b.URL(), b, "prefix: shared-area, streams: [people], mask: {people.email: redact}")+"}\n")
	a := w.agent()
	preview := func(source string) answer {
		got := a.call("preview", arguments{"config": pipeline(source, "type: log")})
		if strings.Contains(got.text, s3test.SecretKey) || strings.Contains(got.text, "ada@") || strings.Contains(got.text, "shared-area") {
			t.Errorf("too much shows in %s", got.text)
		}
		return got
	}
	for _, path := range []string{"people", "people/a.csv", "'**/*.csv'"} {
		w.equal(string(w.good(preview("connection: lake, path: "+path)).Result.Records), `[{"id":1,"email":"***"}]`)
	}
	for source, code := range map[string]fault.Code{
		"connection: lake, path: salaries.csv":                                                fault.TrustStream,
		"connection: lake, path: no-such.csv":                                                 fault.TrustStream,
		"connection: lake, path: ../private.csv":                                              fault.FieldInvalid,
		"connection: lake, path: private.csv, prefix: ''":                                     fault.TrustOverride,
		"connection: lake, path: people, login: environment":                                  fault.TrustOverride,
		"connection: lake, path: people, header: false":                                       fault.TrustOverride,
		"type: s3, path: private.csv, login: environment, bucket: " + b.Name:                  fault.TrustCredentials,
		"type: s3, path: private.csv, endpoint: '" + b.URL() + "', bucket: " + b.Name:         fault.SourceDenied,
		strings.Replace(inS3(b.URL(), b, "path: private.csv"), s3test.SecretKey, "wrong1", 1): fault.SourceDenied,
	} {
		w.refused(preview(source), code)
	}
	found := w.good(a.call("discover", arguments{"connection": "lake"})).text
	if w.contains(found, "people/a.csv"); strings.Contains(found, "salaries") {
		t.Errorf("got %s", found)
	}
	w.good(w.ask("", "connections", "test", "lake"))
}

func TestAMaskForOneObjectIsJudgedByTheWholePrefix(t *testing.T) {
	w := newWorkspace(t)
	b := w.bucket()
	b.Put("people/a.csv", "id,email\n1,ada@example.com\n")
	b.Put("shops/a.csv", "id,email\n1,shop@example.com\n")
	preview := func(rule string) answer {
		w.put("penstock.yaml", "connections: {lake: {"+inS3(b.URL(), b, "mask: {"+rule+": redact}")+"}}")
		return w.agent().call("preview", arguments{"config": pipeline("connection: lake, path: shops", "type: log")})
	}
	w.contains(w.good(preview("people.email")).text, "shop@example.com")
	w.refused(preview("renamed.email"), fault.TrustMask)
}

func TestS3RefusesWhatWouldMixOrShowRows(t *testing.T) {
	w := newWorkspace(t)
	b := w.bucket()
	endpoint := b.URL()
	b.Put("people/email=ann%40example.com/part-1.csv", "id,email\n1,ann@example.com\n")
	w.put("penstock.yaml", "connections: {lake: {"+inS3(endpoint, b, "access: read-write, mask: {email: redact}")+"}}")
	for _, path := range []string{"people", "people/email=b*/*", "people/*b*/*"} {
		w.lacks(w.refused(w.ask(pipeline("connection: lake, path: '"+path+"'", "type: log"), "preview", "-"), fault.TrustStream).Message, "ann")
	}
	w.lacks(w.good(w.ask("", "discover", "lake")).text, "ann%40")
	w.contains(w.refused(w.ask(pipeline("type: generator", "connection: lake, path: 'people/*.csv'"), "run", "-"), fault.SinkNotEmpty).Message, "people/email=*/")

	folder := inS3(endpoint, b, "path: 'in/*.csv'")
	w.contains(w.refused(w.ask(pipeline("type: s3, login: environment, path: in, bucket: "+b.Name, folder), "run", "-"), fault.FieldInvalid).Message, "rows again")
	w.contains(w.refused(w.ask(pipeline("type: generator", folder)+"dlq: {max: 1, sink: {"+folder+"}}", "run", "-"), fault.FieldInvalid).Message, "taken for rows")

	b.Put("in/a.csv", "id\n1\n")
	from := func(path string) answer {
		return w.good(w.ask(pipeline(inS3(endpoint, b, "read: incremental, path: '"+path+"'"), inS3(endpoint, b, "path: 'out/*.csv'")), "run", "-"))
	}
	w.lacks(from("in/*.csv").text, "may be repeated")
	w.contains(from("in/a*.csv").text, "may be repeated")
}

//go:build unix

package test

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/pgtest"
)

func TestAClusterOutlivesAKilledServerAndAFrozenOne(t *testing.T) {
	m := newMirror(t, ", write: append")
	shared := pgtest.New(t)
	servers := []*served{m.serve("--store", shared.URL), m.serve("--store", shared.URL), m.serve("--store", shared.URL)}
	servers[0].operator().install(m.config + "dlq: {}")
	servers[1].operator().install("name: tick\nschedule: '*/2 * * * * *'\nsource: {type: generator, rows: 1}\nsink: {type: log}")
	m.env = []string{"PENSTOCK_STORE_KEY=another"}
	m.refused(m.ask("", "serve", "--listen", "127.0.0.1:0", "--store", shared.URL), fault.StoreKey)
	finish := m.keepWriting()

	// takeOwner takes the server that has the pipeline out of the list.
	takeOwner := func() *served {
		node := servers[0].becomes("running").Node
		for i, s := range servers {
			if m.equal(s.inspect().Node, node); strings.Contains(s.logged(), "started on "+node) {
				servers = append(servers[:i:i], servers[i+1:]...)
				return s
			}
		}
		t.Fatalf("no server is %s", node)
		return nil
	}
	awaitTakeover := func(from *served, signal syscall.Signal) {
		m.must(from.Process.Signal(signal))
		began := time.Now()
		m.equal(servers[0].becomes("retrying").LastError.Code, fault.RunInterrupted)
		latest := m.source.Query("select max(id) from t")
		m.until("another has taken over", func() bool { return m.sink.Query("select count(*) from t where id = "+latest) != "0" })
		if took := time.Since(began); took > 30*time.Second {
			t.Errorf("the takeover took %s", took)
		} else {
			t.Logf("the takeover after %s took %s", signal, took)
		}
	}
	awaitTakeover(takeOwner(), syscall.SIGKILL)
	frozen := takeOwner()
	awaitTakeover(frozen, syscall.SIGSTOP)
	owner := servers[0].becomes("running").Node
	m.must(frozen.Process.Signal(syscall.SIGCONT))
	m.until("it knows that it has lost", func() bool { return strings.Contains(frozen.logged(), "no longer this server's") })
	m.equal(frozen.becomes("running").Node, owner)

	// It is fit for work again, and gets it when the other leaves.
	m.equal(servers[0].end(syscall.SIGTERM), 0)
	m.until("it has the pipeline again", func() bool { return frozen.inspect().Node != owner })
	finish()
	m.keepsUp()
	const ticks = "select count(*) > 5, count(*) - count(distinct started_at / 2000000) from penstock.runs where pipeline = 'tick'"
	m.equal(shared.Query(ticks), "t|0")
}

func TestAFrozenServersFullReadIsTakenOverAndWrittenOnce(t *testing.T) {
	w, db, shared := newWorkspace(t), pgtest.Apart(t), pgtest.New(t)
	frozen := w.serve("--store", shared.URL)
	id := w.good(frozen.post("/v1/runs", arguments{"config": pipeline("type: generator, rows: 300, rate: 100", tableOf(db, "t")+", write: append")})).Result.RunID
	w.until("it holds the table", func() bool {
		return db.Query("select count(*) from pg_locks where locktype = 'advisory' and database = (select oid from pg_database where datname = current_database())") == "2"
	})
	w.must(frozen.Process.Signal(syscall.SIGSTOP))
	other := w.serve("--store", shared.URL)
	w.equal(w.parse(other.request("GET", "/v1/runs/"+id+"?wait=60", other.token(), "").text).Result.State, "completed")
	w.must(frozen.Process.Signal(syscall.SIGCONT))
	w.until("it knows that it has lost", func() bool { return strings.Contains(frozen.logged(), "no longer this server's") })
	w.equal(db.Query("select count(*) from t"), 300)
}

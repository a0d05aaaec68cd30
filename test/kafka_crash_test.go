package test

import (
	"context"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-io/penstock/internal/kafkatest"
	"github.com/penstock-io/penstock/internal/pgtest"
)

func TestKafkaCopiesStayExactThroughKillsFromPostgresToSQLite(t *testing.T) {
	w, k := onKafka(t)
	seed, _ := strconv.ParseUint(os.Getenv("RAPID_SEED"), 10, 64)
	dice := rand.New(rand.NewPCG(seed, 0))
	db, proxy, prefix := pgtest.New(t), k.Proxy(), k.Name()
	db.Exec(bank + "; delete from accounts where id > 3000; alter table accounts replica identity full")
	k.Create(prefix+".accounts", 3)
	k.Create(prefix+".entries", 3)
	end := "type: kafka, format: debezium, " + proxy.Settings()
	named := func(name, source, sink string) string {
		return strings.Replace(pipeline(source, sink), "name: p", "name: "+name, 1)
	}
	pipelines := []string{
		named("in", "type: postgres, url: '"+db.URL+"', tables: [accounts, entries], read: cdc", end+", topic: '"+prefix+".${stream}'"),
		named("out", end+", topics: ['"+prefix+".*']", "type: sqlite, path: copy.db"),
		// An upsert would hide a change that came twice.
		named("log", end+", topic: "+prefix+".entries", "type: file, path: log.jsonl"),
	}
	writing, stop := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	writer.Go(func() { churn(writing, db.URL, rand.New(rand.NewPCG(seed, 1))) })
	defer writer.Wait()
	defer stop()
	for round := range 8 {
		// Each round ends inside a commit: with its rows half sent, with all sent, or with its reply lost.
		step, fate := []kmsg.Key{kmsg.Produce, kmsg.EndTxn}[round%2], []kafkatest.Fate{kafkatest.Drop, kafkatest.LoseReply}[round/2%2]
		var left atomic.Int32
		left.Store(2 + dice.Int32N(8))
		proxy.Meddle(func(key kmsg.Key) kafkatest.Fate {
			if key == step && left.Add(-1) <= 0 {
				return fate
			}
			return kafkatest.Pass
		})
		var kills []func()
		for _, config := range pipelines {
			kills = append(kills, w.following(config))
		}
		w.until("a commit is struck", func() bool { return left.Load() <= 0 })
		for _, kill := range kills {
			kill()
			time.Sleep(time.Duration(dice.IntN(100)) * time.Millisecond)
		}
	}
	stop()
	writer.Wait()
	proxy.Meddle(nil)

	for _, config := range pipelines {
		w.good(w.ask(config, "run", "-"))
	}
	for _, table := range []string{"accounts", "entries"} {
		w.equal(w.values(inSQLite("copy.db", `select * from "`+prefix+"."+table+`" order by id`)), w.values("type: postgres, url: '"+db.URL+"', query: 'select * from "+table+" order by id'"))
	}
	w.equal(len(w.linesOf("log.jsonl")), db.Query("select count(*) from entries"))
	w.matching(pipelines[0])
	w.matching(pipelines[1])
}

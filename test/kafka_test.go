package test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/kafkatest"
)

const toLines = "type: file, path: out.jsonl"

// onKafka is a workspace with a cluster.
func onKafka(t *testing.T) (*workspace, *kafkatest.Cluster) { return newWorkspace(t), kafkatest.New(t) }

func topicOf(k interface{ Settings() string }, topic string) string {
	return "type: kafka, " + k.Settings() + ", topic: " + topic
}

func keyed(key, value string) *kgo.Record {
	return &kgo.Record{Key: []byte(key), Value: append([]byte{}, value...)}
}

func tombstone(key string) *kgo.Record { return &kgo.Record{Key: []byte(key)} }

// linesOf returns a file's lines, sorted. It need not exist yet.
func (w *workspace) linesOf(name string) []string {
	text, _ := os.ReadFile(filepath.Join(w.dir, name))
	return slices.Sorted(slices.Values(strings.Fields(string(text))))
}

func numberedLines(first, last int) (lines []string) {
	for _, m := range kafkatest.Numbered(0, first, last) {
		lines = append(lines, string(m.Value))
	}
	return slices.Sorted(slices.Values(lines))
}

// following starts a run, and returns the function that kills it.
func (w *workspace) following(config string) (kill func()) {
	p := w.start(config, "run", "-", "--follow")
	return func() {
		w.Helper()
		if _ = p.Process.Kill(); p.exit() >= 0 { // one that has ended cannot be killed
			w.Fatalf("the run ended by itself:\n%s", &p.stderr)
		}
	}
}

func (w *workspace) untilCommitted(k *kafkatest.Cluster, group, topic string, offsets ...int64) {
	w.Helper()
	w.until(fmt.Sprint("the group is at ", offsets), func() bool { return slices.Equal(k.Committed(group, topic), offsets) })
}

// receiver is a web endpoint as a sink. It keeps the bodies that judge answers with 200.
func (w *workspace) receiver(judge func(r *http.Request, body string) int) (sink string, taken func() []string) {
	var mu sync.Mutex
	var bodies []string
	server := w.webAPI(func(reply http.ResponseWriter, r *http.Request) string {
		body, _ := io.ReadAll(r.Body)
		status := judge(r, string(body))
		mu.Lock()
		defer mu.Unlock()
		if reply.WriteHeader(status); status == http.StatusOK {
			bodies = append(bodies, string(body))
		}
		return "{}"
	})
	return "type: http, url: '" + server.URL + "'", func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(bodies)
	}
}

func TestKafkaK1WhatWasReadButNotWrittenComesAgain(t *testing.T) {
	w, k := onKafka(t)
	topic := k.Topic(1)
	var stuck atomic.Int32
	sink, taken := w.receiver(func(r *http.Request, body string) int {
		if body == `{"id":3}` && stuck.Add(1) == 1 {
			<-r.Context().Done()
			return http.StatusGone
		}
		return http.StatusOK
	})
	config := pipeline(topicOf(k, topic), sink)
	k.Send(topic, kafkatest.Numbered(0, 1, 2)...)
	kill := w.following(config)
	w.untilCommitted(k, "penstock.p", topic, 2)
	k.Send(topic, kafkatest.Numbered(0, 3, 6)...)
	w.until("the sink is stuck", func() bool { return stuck.Load() > 0 })
	time.Sleep(1200 * time.Millisecond) // in which the group is told once more
	kill()
	w.equal(k.Committed("penstock.p", topic), []int64{2})
	w.good(w.ask(config, "run", "-"))
	w.equal([]any{taken(), k.Committed("penstock.p", topic)}, []any{numberedLines(1, 6), []int64{6}})
}

func TestKafkaK2OnlyAnUnbrokenPrefixIsCommitted(t *testing.T) {
	w, k := onKafka(t)
	topic := k.Topic(1)
	var tries atomic.Int32
	sink, taken := w.receiver(func(_ *http.Request, body string) int {
		if body == `{"id":2}` && tries.Add(1) == 1 {
			return http.StatusBadRequest
		}
		return http.StatusOK
	})
	config := pipeline(topicOf(k, topic), sink+", concurrency: 4") + "transforms: [{type: filter, where: id != 4}]"
	k.Send(topic, kafkatest.Numbered(0, 1, 4)...)
	w.equal([]any{w.ask(config, "run", "-").OK, k.Committed("penstock.p", topic)[0] <= 1}, []any{false, true})
	w.equal(w.good(w.ask(config, "run", "-")).Summary.Filtered, 1)
	w.equal([]any{slices.Compact(slices.Sorted(slices.Values(taken()))), k.Committed("penstock.p", topic)}, []any{numberedLines(1, 3), []int64{4}})
}

func TestKafkaK3AQuietTopicsLagReachesZeroAndNewPartitionsAndTopicsAreFollowed(t *testing.T) {
	w, k := onKafka(t)
	topic := k.Topic(1)
	k.Send(topic, kafkatest.Numbered(0, 1, 3)...)
	defer w.following(pipeline("type: kafka, "+k.Settings()+", poll: 50ms, topics: ['"+topic+"*']", toLines))()
	w.untilCommitted(k, "penstock.p", topic, 3)
	k.Grow(topic, 2)
	k.Send(topic, kafkatest.Numbered(1, 4, 5)...)
	k.Send(k.Create(topic+".more", 1), kafkatest.Numbered(0, 6, 6)...)
	w.untilCommitted(k, "penstock.p", topic, 3, 2)
	w.untilCommitted(k, "penstock.p", topic+".more", 1)
	w.equal(w.linesOf("out.jsonl"), numberedLines(1, 6))
}

func TestKafkaK4AGroupsMembersAreLeftAloneAndItsOffsetsNeverFall(t *testing.T) {
	w, k := onKafka(t)
	topic, group := k.Topic(2), k.Name()
	config := pipeline(topicOf(k, topic)+", group: "+group, toLines)
	k.Send(topic, append(kafkatest.Numbered(0, 1, 2), kafkatest.Numbered(1, 3, 4)...)...)
	w.good(w.ask(config, "run", "-"))

	k.Send(topic, append(kafkatest.Numbered(0, 5, 6), kafkatest.Numbered(1, 7, 8)...)...)
	member := k.NewClient(kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit())
	first := member.PollRecords(t.Context(), 1).Records()[0]
	w.equal(first.Offset, 2)
	w.must(member.CommitRecords(t.Context(), first))
	theirs := k.Committed(group, topic)
	_, generation := member.GroupMetadata()
	w.contains(w.good(w.ask(config, "run", "-")).text+w.good(w.ask(config, "doctor", "-")).text, "live members", `"status":"warn"`)
	_, now := member.GroupMetadata()
	w.equal([]any{w.linesOf("out.jsonl"), k.Committed(group, topic), now}, []any{numberedLines(1, 8), theirs, generation})

	w.must(member.CommitRecords(t.Context(), &kgo.Record{Topic: topic, Partition: 0, Offset: 8, LeaderEpoch: -1}))
	member.Close()
	w.good(w.ask(config, "run", "-"))
	w.equal(k.Committed(group, topic), []int64{9, 4})
}

func TestKafkaK5NullEmptyAndTheTextNullStayApart(t *testing.T) {
	w, k := onKafka(t)
	topic := k.Topic(1)
	k.Send(topic, keyed("k", `{"n":1}`), keyed("kept", `{"n":2}`), keyed("k", ""), keyed("k", "null"), tombstone("k"))
	w.good(w.ask(pipeline(topicOf(k, topic), toLines), "run", "-"))
	w.equal(strings.Fields(w.get("out.jsonl")), []string{`{"n":1,"_key":"k"}`, `{"n":2,"_key":"kept"}`, `{"_value":"","_key":"k"}`, `{"_value":"null","_key":"k"}`, `{"_key":"k","_tombstone":true}`})

	w.copied(pipeline(topicOf(k, topic)+", format: raw", "type: sqlite, path: raw.db, table: t"))
	w.equal(w.values(inSQLite("raw.db", "select quote(_value) from t limit 3 offset 2")), "X'' X'6E756C6C' NULL")
	for end, format := range map[string]string{toLines: "json", "type: sqlite, path: raw.db, query: 'select _key, _value from t'": "raw", topicOf(k, topic): "json"} {
		back := k.Topic(1)
		w.good(w.ask(pipeline(end, topicOf(k, back)+", format: "+format), "run", "-"))
		w.equal(kafkatest.Shown(k.Messages(back)), kafkatest.Shown(k.Messages(topic)))
	}

	for name, config := range map[string]string{
		"upsert": pipeline(topicOf(k, topic), "type: sqlite, path: upsert.db, table: t, write: upsert"),
		"cdc":    pipeline(topicOf(k, topic)+", read: cdc", "type: sqlite, path: cdc.db, table: t"),
	} {
		w.copied(config)
		w.equal(w.values(inSQLite(name+".db", "select _key, n from t")), "kept,2")
		w.alterSQLite(name+".db", "insert into t (_key) values ('k')")
		w.equal(w.mismatching(config).lists(), `[] [{"_key":"k"}] []`)
	}
}

func TestKafkaATombstoneDeletesByTheValuesOwnKeyColumn(t *testing.T) {
	w, k := onKafka(t)
	for settings, spell := range map[string]string{"key_column: id": "%d", "key_format: json": `{"id":%d}`} {
		topic, key := k.Topic(1), func(id int) string { return fmt.Sprintf(spell, id) }
		config := pipeline(topicOf(k, topic)+", "+settings, "type: sqlite, path: copy.db, write: upsert")
		k.Send(topic, keyed(key(1), `{"id":1}`), keyed(key(2), `{"id":2}`), keyed(key(3), `{"id":3}`), tombstone(key(1)))
		w.copied(config)
		k.Send(topic, tombstone(key(3)))
		w.copied(config)
		w.equal(w.values(inSQLite("copy.db", "select *, typeof(id) from "+topic)), "2,integer")
		k.Send(topic, keyed(key(4), `{"id":5}`))
		w.contains(w.refused(w.ask(config, "run", "-"), fault.ColumnConflict).Message, "partition 0, offset 5")
	}
}

func TestKafkaGoesOnFromItsPositionOrSaysWhyItCannot(t *testing.T) {
	w, k := onKafka(t)
	topic := k.Topic(2)
	config := pipeline(topicOf(k, topic), "type: sqlite, path: copy.db, table: t")
	ids := func() string { return w.values(inSQLite("copy.db", "select id from t order by id")) }
	w.equal(w.outcome(w.good(w.ask(config, "run", "-"))), topic+" completed 0 exactly_once")
	k.Send(topic, append(kafkatest.Numbered(0, 1, 2), kafkatest.Numbered(1, 3, 3)...)...)
	w.copied(config)
	k.Expire(topic, 0, 2)
	k.Grow(topic, 3)
	k.Send(topic, kafkatest.Numbered(2, 4, 4)...)
	w.equal([]any{w.good(w.ask(config, "run", "-")).Summary.Written, w.good(w.ask(config, "run", "-")).Summary.Written, ids()}, []any{1, 0, "1 2 3 4"})

	k.Send(topic, kafkatest.Numbered(0, 5, 6)...)
	k.Expire(topic, 0, 3)
	w.contains(w.refused(w.ask(config, "run", "-"), fault.SourceGap).Message, "partition 0", "offset 2", "starts at 3")
	w.equal(ids(), "1 2 3 4")
	w.good(w.ask(config, "run", "-", "--resync"))
	w.equal(ids(), "3 4 6")

	k.Grow(topic, 4)
	k.Send(topic, kafkatest.Numbered(3, 7, 8)...)
	k.Expire(topic, 3, 1)
	w.refused(w.ask(config, "run", "-"), fault.SourceGap)

	other := kafkatest.NewFake(t, nil)
	other.Create(topic, 4)
	w.contains(w.refused(w.ask(pipeline(topicOf(other, topic), "type: sqlite, path: copy.db, table: t"), "run", "-"), fault.SourceReplaced).Message, "another cluster")
	k.Delete(topic)
	w.refused(w.ask(config, "run", "-"), fault.SourceNotFound)
	k.Create(topic, 4)
	w.refused(w.ask(config, "run", "-"), fault.SourceReplaced)
	w.good(w.ask(config, "run", "-", "--resync"))
	w.equal(w.values(inSQLite("copy.db", "select count(*) from t")), 0)
}

func TestKafkaReadsOnlyWhatIsCommitted(t *testing.T) {
	w, k := onKafka(t)
	topic := k.Topic(1)
	config := pipeline(topicOf(k, topic), toLines)
	producer := k.NewClient(kgo.TransactionalID(topic), kgo.DefaultProduceTopic(topic))
	begin := func(id int) {
		w.must(producer.BeginTransaction())
		w.must(producer.ProduceSync(t.Context(), kafkatest.Numbered(0, id, id)...).FirstErr())
	}
	for id, outcome := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit, kgo.TryAbort} {
		begin(id)
		w.must(producer.EndTransaction(t.Context(), outcome))
	}
	begin(2)
	k.Send(topic, kafkatest.Numbered(0, 3, 3)...)
	w.good(w.ask(config, "run", "-"))
	w.equal([]any{w.linesOf("out.jsonl"), k.Committed("penstock.p", topic)}, []any{numberedLines(1, 1), []int64{6}})
	w.must(producer.EndTransaction(t.Context(), kgo.TryCommit))
	w.until("the marker is written", func() bool { return k.Ends(topic)[0] == 9 })
	w.good(w.ask(config, "run", "-"))
	w.equal([]any{w.linesOf("out.jsonl"), k.Committed("penstock.p", topic)}, []any{numberedLines(1, 3), []int64{9}})
}

func TestKafkaLookingJoinsNoGroupAndChangesNothing(t *testing.T) {
	w, k := onKafka(t)
	topic, proxy := k.Topic(1), k.Proxy()
	k.Send(topic, kafkatest.Numbered(0, 1, 30)...)
	registry := w.registry()
	reads := []kmsg.Key{kmsg.ApiVersions, kmsg.Metadata, kmsg.ListOffsets, kmsg.Fetch, kmsg.DescribeConfigs, kmsg.FindCoordinator, kmsg.DescribeGroups}
	proxy.Meddle(func(key kmsg.Key) kafkatest.Fate {
		// A topic's creation is only validated, which is looked at below.
		if !slices.Contains(reads, key) && key != kmsg.CreateTopics {
			t.Errorf("it sent %s", key.Name())
		}
		return kafkatest.Pass
	})
	made := k.Name()
	config := pipeline(topicOf(proxy, topic)+", group: "+topic, topicOf(proxy, made)+", format: avro, schema_registry: "+registry.URL())
	w.contains(string(w.good(w.ask(config, "preview", "-")).Result.Records), `[{"id":1},`, `{"id":10}]`)
	w.contains(w.good(w.ask(config, "pipelines", "dry-run", "-")).text, "creates the topic "+made, `"sampled":30`)
	w.contains(w.good(w.ask(config, "discover", "--config", "-")).text, topic, `"name":"id"`, "30")
	w.contains(w.good(w.ask(config, "doctor", "-")).text, "read "+topic, "the topic can be created", "schema registry", "positions", "transactions")
	w.equal(w.mismatching(config).MissingTarget, true)
	w.equal([]any{k.Partitions(made), k.Committed(topic, topic), registry.SubjectExists(made + "-value")}, []any{0, []int64{-1}, false})
}

func TestKafkaUnreadableMessagesAreKeptAndReplayedWhole(t *testing.T) {
	w, k := onKafka(t)
	topic, back := k.Topic(1), k.Topic(1)
	headed := keyed("b", "{broken")
	headed.Headers = []kgo.RecordHeader{{Key: "h", Value: []byte{0xff}}}
	k.Send(topic, keyed("a", `{"id":1}`), headed, tombstone("\xff"), keyed("c", `{"id":1,"id":2}`), keyed("d", `{"id":4}`))
	config := pipeline(topicOf(k, topic), topicOf(k, back))
	w.contains(w.refused(w.ask(config, "run", "-"), fault.DataMalformed).Message, topic+", partition 0, offset 1: its value: invalid JSON")
	w.equal(w.good(w.ask(config+"dlq: {max: 5}", "run", "-")).Summary.Written, 2)
	var kept []string
	for _, letter := range w.letters() {
		kept = append(kept, letter.Code+" "+letter.Text)
	}
	w.equal(kept, []string{"data.malformed {broken", "data.encoding (no value)", `data.ambiguous {"id":1,"id":2}`})
	w.good(w.ask(pipeline(topicOf(k, topic)+", format: raw", topicOf(k, back))+"dlq: {max: 5}", "dlq", "replay", "p", "-"))
	w.equal(slices.Sorted(slices.Values(kafkatest.Shown(k.Messages(back)))), slices.Sorted(slices.Values(kafkatest.Shown(k.Messages(topic)))))
}

func TestKafkaSettingsMayBeDirectivesOrParamsButNoStrangersAddress(t *testing.T) {
	w, k := onKafka(t)
	w.good(w.ask(pipeline(`type: kafka, brokers: "${env:B}", topics: "${env:T}", client_cert: "${file:c}", client_key: "${file:k}"`, toLog), "pipelines", "validate", "-"))
	topic := k.Topic(1)
	w.put("drain.yaml", pipeline(`type: kafka, brokers: "${param.at}", topics: ["${param.topic}"]`, toLines)+"params: {at: {}, topic: {}}")
	w.good(w.ask("", "templates", "register", "drain.yaml", "--launch"))
	server := w.serveStrictly()
	run := func(topic string) answer {
		return w.ask("", "templates", "run", "p", "--param", "at="+k.Brokers[0], "--param", "topic="+topic, "--api-address", server.address)
	}
	w.refused(run(topic), fault.TrustHost)
	w.contains(run("*").text, string(fault.TrustValue))
}

func TestKafkaStartsWhereItIsToldOnlyOnce(t *testing.T) {
	w, k := onKafka(t)
	topic := k.Topic(1)
	k.Send(topic, kafkatest.Numbered(0, 1, 2)...)
	latest := pipeline(topicOf(k, topic)+", start: latest", toLines)
	w.good(w.ask(latest, "run", "-"))
	k.Send(topic, kafkatest.Numbered(0, 3, 3)...)
	heir := pipeline(topicOf(k, topic)+", start: group, group: penstock.p, commit_offsets: false, metadata: [offset, partition, topic]", "type: file, path: heir.jsonl")
	w.good(w.ask(heir, "run", "-"))
	w.equal([]any{w.linesOf("heir.jsonl"), k.Committed("penstock.p", topic)}, []any{[]string{`{"id":3,"_topic":"` + topic + `","_partition":0,"_offset":2}`}, []int64{2}})
	w.good(w.ask(latest, "run", "-"))
	w.equal(w.linesOf("out.jsonl"), numberedLines(3, 3))
}

func TestKafkaServesNamedStreamsAndSinksAtDifferentPlaces(t *testing.T) {
	w, k := onKafka(t)
	a, b := k.Topic(1), k.Topic(1)
	k.Send(a, keyed("1", `{"n":1}`))
	k.Send(b, keyed("2", `{"n":2}`))
	streams := pipeline("type: kafka, read: cdc, "+k.Settings(), "type: sqlite, path: named.db") + "streams: [{name: a, source: {topic: " + a + "}}, {name: b, source: {topic: " + b + "}}]"
	w.equal(w.outcome(w.good(w.ask(streams, "run", "-"))), "a completed 1 exactly_once; b completed 1 exactly_once")

	fan := "name: fan\nsource: {" + topicOf(k, a) + ", read: cdc}\nsinks:\n- {id: table, type: sqlite, path: fan.db, table: t}\n"
	w.good(w.ask(fan, "run", "-"))
	k.Send(a, keyed("3", `{"n":3}`), tombstone("1"))
	defer w.following(fan + "- {id: log, type: file, path: log.jsonl}\n")()
	w.untilCommitted(k, "penstock.fan", a, 3)
	w.equal([]any{w.values(inSQLite("fan.db", "select n from t")), len(w.linesOf("log.jsonl"))}, []any{3, 3})
}

func TestKafkaAbortedTransactionOfManyFetchesIsNotRead(t *testing.T) {
	w, k := onKafka(t)
	topic := k.Topic(1)
	producer := k.NewClient(kgo.TransactionalID(topic), kgo.DefaultProduceTopic(topic), kgo.ProducerBatchMaxBytes(16<<10), kgo.ProducerBatchCompression(kgo.NoCompression()))
	w.must(producer.BeginTransaction())
	w.must(producer.ProduceSync(t.Context(), kafkatest.Numbered(0, 10, 50_000)...).FirstErr())
	k.Send(topic, kafkatest.Numbered(0, 1, 3)...)
	w.must(producer.EndTransaction(t.Context(), kgo.TryAbort))
	w.until("the marker is written", func() bool { return k.Ends(topic)[0] > 0 })
	w.good(w.ask(pipeline(topicOf(k, topic), toLines), "run", "-"))
	w.equal(len(w.linesOf("out.jsonl")), 3)
}

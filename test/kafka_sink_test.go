package test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/kafkatest"
	"github.com/penstock-io/penstock/internal/pgtest"
	"github.com/penstock-io/penstock/internal/testtool"
)

// registry is franz-go's stand-in.
func (w *workspace) registry(options ...srfake.Option) *srfake.Registry {
	registry := srfake.New(options...)
	w.Cleanup(registry.Close)
	return registry
}

func (w *workspace) kcat(k *kafkatest.Cluster, stdin string, args ...string) string {
	w.Helper()
	command := exec.CommandContext(w.Context(), testtool.Need(w, "kcat"), append([]string{"-b", strings.Join(k.Brokers, ",")}, args...)...)
	command.Dir, command.Stdin, command.Stderr = w.dir, strings.NewReader(stdin), w.Output()
	output, err := command.Output()
	w.must(err)
	return string(output)
}

func TestKafkaAgreesWithKcatOnKeysHeadersTombstonesAndPartitions(t *testing.T) {
	w, k := onKafka(t)
	topic := k.Topic(5)
	var lines strings.Builder
	for n := range 40 {
		fmt.Fprintf(&lines, "kö%d|{\"n\":%d}\n", n%17, 9007199254740995+n)
	}
	w.kcat(k, lines.String()+"kö3|\n", "-P", "-t", topic, "-K", "|", "-Z", "-X", "partitioner=murmur2", "-H", "h=1", "-H", "h=2", "-H", "none")
	dump := func(topic string) []string {
		all := w.kcat(k, "", "-C", "-t", topic, "-e", "-q", "-Z", "-X", "isolation.level=read_committed", "-X", "fetch.wait.max.ms=10", "-f", "%p %k %S %s %h\n")
		return slices.SortedStableFunc(strings.Lines(all), func(a, b string) int { return int(a[0]) - int(b[0]) })
	}
	want := dump(topic)
	w.equal(len(want), 41)
	w.contains(strings.Join(want, ""), "kö3 -1 NULL h=1,h=2,none=NULL")
	for _, compression := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		copied := k.Name()
		w.copied(pipeline(topicOf(k, topic), topicOf(k, copied)+", partitions: 5, compression: "+compression))
		w.equal(dump(copied), want)
	}
}

func TestKafkaKeysHeadersAndTombstonesSurviveEveryFormatWithASchema(t *testing.T) {
	w, k := onKafka(t)
	w.env = append(w.env, "KEY=a/b+c")
	topic, registry := k.Topic(1), "'"+strings.Replace(w.registry(srfake.WithAuth("Basic YW5uOmEvYitj")).URL(), "://", "://ann:${secret:KEY}@", 1)+"'"
	first := keyed("a", `{"n":1}`)
	first.Headers = []kgo.RecordHeader{{Key: "h", Value: []byte{0xff}}, {Key: "h"}}
	k.Send(topic, first, keyed("b", `{"n":2}`), tombstone("a"))
	for _, format := range []string{"avro", "connect", "debezium", "debezium_avro"} {
		between, back := topicOf(k, k.Topic(1))+", format: "+format+", schema_registry: "+registry, k.Topic(1)
		w.copied(pipeline(topicOf(k, topic), between+", write: upsert"))
		w.good(w.ask(pipeline(between+", metadata: [key, headers]", topicOf(k, back)+", write: upsert"), "run", "-"))
		w.equal(kafkatest.Shown(k.Messages(back)), kafkatest.Shown(k.Messages(topic)))
	}
}

func TestKafkaRawKeepsEveryByte(t *testing.T) {
	w, k := onKafka(t)
	topic, copied := k.Topic(1), k.Topic(1)
	odd := keyed("\x00\xff", "\xfe\x00")
	odd.Headers = []kgo.RecordHeader{{Key: "a", Value: []byte{0xff, 0}}, {Key: "", Value: []byte{}}, {Key: "a"}, {Key: "a", Value: []byte(`"é"`)}}
	k.Send(topic, odd, keyed("", ""), &kgo.Record{}, &kgo.Record{Value: []byte(" null ")}, &kgo.Record{Key: []byte{}, Headers: odd.Headers})
	w.copied(pipeline(topicOf(k, topic)+", format: raw", topicOf(k, copied)+", format: raw"))
	w.equal(kafkatest.Shown(k.Messages(copied)), kafkatest.Shown(k.Messages(topic)))
}

func TestKafkaAnOversizedRowIsADeadLetterAndTheRestIsCommitted(t *testing.T) {
	w, k := onKafka(t)
	topic := k.Topic(1, "max.message.bytes", "2000")
	dice, rows := rand.New(rand.NewPCG(1, 1)), []byte("v\n")
	// They come up to the limit and pass it byte by byte, and do not compress.
	for size := 1880; size < 2000; size++ {
		for range size {
			rows = append(rows, byte('a'+dice.IntN(26)))
		}
		rows = append(rows, '\n')
	}
	w.put("in.csv", string(rows)+"last\n")
	config := pipeline("type: file, path: in.csv, read: incremental", topicOf(k, topic)+", compression: none")
	w.contains(w.refused(w.ask(config, "run", "-"), fault.DataTooLarge).Message, "takes 2000")
	w.equal(len(k.Messages(topic)), 0)
	w.equal(*w.effect(w.good(w.ask(config+"dlq: {max: 100}", "pipelines", "dry-run", "-")), connector.RejectRows).Rows, 84)
	w.equal(w.good(w.ask(config+"dlq: {max: 100}", "run", "-")).Summary.Written, 37)
	messages := k.Messages(topic)
	w.equal([]any{len(messages), string(messages[36].Value), w.letters()[0].Code}, []any{37, `{"v":"last"}`, fault.DataTooLarge})
}

func TestKafkaAppendsChangesByTheirKeyAndRefusesWhatItCannotTakeBack(t *testing.T) {
	w, k := onKafka(t)
	db, topic := pgtest.New(t), k.Name()
	db.Exec("create table t (id int primary key, v text); insert into t values (1, 'a')")
	config := pipeline(tableOf(db, "t")+", read: cdc", topicOf(k, topic))
	w.good(w.ask(config, "run", "-"))
	db.Exec("update t set v = 'b'; delete from t")
	w.equal(w.outcome(w.good(w.ask(config, "run", "-"))), "t completed 2 exactly_once")
	messages := k.Messages(topic)
	for i, op := range []string{"snapshot", "update", "delete"} {
		w.contains(kafkatest.Shown(messages)[i], "`1` `{\"id\":1,", `"_op":"`+op)
		w.equal(messages[i].Partition, messages[0].Partition)
	}
	w.refused(w.ask(config, "run", "-", "--resync"), fault.SinkNotEmpty)
	w.refused(w.ask(pipeline("type: generator", topicOf(k, topic)+", write: overwrite"), "run", "-"), fault.FieldInvalid)
	k.Delete(topic)
	db.Exec("insert into t values (2, 'c')")
	w.refused(w.ask(config, "run", "-"), fault.SinkReplaced)
	w.good(w.ask(config, "run", "-", "--resync"))
	w.equal(len(k.Messages(topic)), 1)
}

func TestKafkaAppendsDebeziumsChangesOfATableWithoutAKey(t *testing.T) {
	w, k := onKafka(t)
	db, topic := pgtest.New(t), k.Topic(1)
	db.Exec("create table t (v text); alter table t replica identity full; insert into t values ('a')")
	config := pipeline(tableOf(db, "t")+", read: cdc", topicOf(k, topic)+", format: debezium, with_schema: false, write: append")
	w.good(w.ask(config, "run", "-"))
	db.Exec("delete from t; truncate t")
	w.good(w.ask(config, "run", "-"))
	shown := kafkatest.Shown(k.Messages(topic))
	w.equal(len(shown), 3)
	w.contains(shown[0], "nil `"+`{"before":null,"after":{"v":"a"},"source":{"connector":"penstock","name":"p","table":"t"`, `"op":"r"`)
	w.contains(shown[1], `{"before":{"v":"a"},"after":null`, `"op":"d"`)
	w.contains(shown[2], `"op":"t"`)
}

const typesForKafka = `create table t (id bigint primary key, b bool, f float8, r real, d numeric(40,18), n numeric, s text, y bytea, day date, clock time,
	ts timestamp, tz timestamptz, u uuid, j jsonb, list int[], span interval, "unit price" int2);
insert into t values
	(9007199254740995, true, 0.1, 0.1, 1234567890123456789012.000000000000000007, 1.50, e'a"\\\n😀', '\x00ff5c80', '2031-02-03', '04:05:06.000007',
		'9999-12-31 23:59:59.999999', '2031-02-03 04:05:06.000007+09:30', '123e4567-e89b-12d3-a456-426614174000', '{"n": 9007199254740997}', '{1,2}', '1 day', -1),
	(2, false, 'NaN', '-Infinity', -0.000000000000000128, 'NaN', '', '', '-infinity', '24:00', 'infinity', '-infinity', null, 'null', '{}', null, null),
	(3, null, -1.5e300, null, 0, -1e-30, 'null', null, '0044-03-15 BC', '00:00', '1969-12-31 23:59:59.5', '12000-01-01 00:00+00', null, '"text"', null, null, null);
insert into t (id) values (4), (5)`

func TestKafkaCarriesEveryTypeAndChangeFromPostgresToSQLite(t *testing.T) {
	for _, format := range []string{"debezium", "debezium_avro", "avro", "connect"} {
		t.Run(format, func(t *testing.T) {
			w, k := onKafka(t)
			db := pgtest.New(t)
			db.Exec(typesForKafka)
			topic := topicOf(k, k.Topic(3, "cleanup.policy", "compact")) + ", format: " + format + ", schema_registry: " + w.registry().URL()
			into := pipeline(tableOf(db, "t")+", read: cdc", topic+", write: upsert")
			onward := strings.Replace(pipeline(topic+", read: cdc"+map[string]string{"connect": ", key_format: json"}[format], "type: sqlite, path: copy.db, table: t"), "name: p", "name: onward", 1)
			same := func(more ...string) {
				w.Helper()
				w.good(w.ask(into, append([]string{"run", "-"}, more...)...))
				w.good(w.ask(onward, "run", "-"))
				w.good(w.ask(pipeline(tableOf(db, "t"), "type: sqlite, path: direct.db, write: overwrite, allow_empty: true"), "run", "-"))
				for _, query := range []string{"select * from t order by id", "select name, type, pk from pragma_table_info('t')"} {
					w.equal(w.values(inSQLite("copy.db", query)), w.values(inSQLite("direct.db", query)))
				}
			}
			same()
			db.Exec("update t set id = 6 where id = 2; delete from t where id = 4; update t set s = 'new' where id = 3; alter table t add late int; insert into t (id, late) values (7, 7)")
			same()
			w.matching(into)
			w.matching(onward)
			db.Exec("insert into t (id) values (8); truncate t; insert into t (id) values (5), (9)")
			same()

			db.Exec("update t set d = 'NaN' where id = 5; delete from t where id = 9")
			w.contains(w.refused(w.ask(into, "run", "-"), fault.SinkRejected).Suggestion, "decimals")
			into = strings.Replace(into, "write: upsert", "write: upsert, decimals: string", 1)
			w.effect(w.good(w.ask(into, "run", "-", "--dry-run", "--resync")), connector.RemoveRows)
			same("--resync")
		})
	}
}

func TestKafkaAnUnchangedLongValueIsKeptOrRefused(t *testing.T) {
	w, k := onKafka(t)
	db := pgtest.New(t)
	db.Exec("create table t (id int primary key, n int, long text); alter table t alter long set storage external; insert into t values (1, 0, repeat('x', 9000))")
	from, topic := tableOf(db, "t")+", read: cdc", k.Topic(2)
	into := pipeline(from, topicOf(k, topic)+", format: debezium")
	whole := strings.Replace(pipeline(from, topicOf(k, k.Name())+", write: upsert"), "name: p", "name: whole", 1)
	w.good(w.ask(into, "run", "-"))
	w.good(w.ask(whole, "run", "-"))
	db.Exec("update t set n = 1")
	w.copied(into)
	w.contains(w.refused(w.ask(whole, "run", "-"), fault.SinkRejected).Suggestion, "REPLICA IDENTITY FULL")
	w.copied(pipeline(topicOf(k, topic)+", format: debezium", "type: sqlite, path: copy.db, table: t"))
	w.equal(w.values(inSQLite("copy.db", "select id, n, length(long) from t")), "1,1,9000")

	k.Send(topic, &kgo.Record{Partition: k.Messages(topic)[0].Partition, Key: k.Messages(topic)[0].Key})
	w.equal(w.mismatching(into).lists(), `[{"id":1}] [] []`)

	db.Exec("update t set id = 2; insert into t values (3, 0, '__debezium_unavailable_value')")
	w.equal(w.good(w.ask(into+"dlq: {max: 5}", "run", "-")).Summary.Written, 0)
	w.contains(fmt.Sprint(w.letters()), "leaves out the value of", "placeholder")
}

func TestKafkaTakesDebeziumsOwnMessages(t *testing.T) {
	const (
		key    = `{"schema":{"type":"struct","fields":[{"type":"int32","optional":false,"default":0,"field":"id"}],"optional":false,"name":"shop.public.t.Key"},"payload":%s}`
		fields = `[{"type":"int32","optional":false,"default":0,"field":"id"},
			{"type":"bytes","optional":true,"name":"org.apache.kafka.connect.data.Decimal","version":1,"parameters":{"scale":"2","connect.decimal.precision":"8"},"field":"price"},
			{"type":"int64","optional":true,"name":"io.debezium.time.MicroTimestamp","version":1,"field":"placed"},
			{"type":"int32","optional":true,"name":"io.debezium.time.Date","version":1,"field":"day"},{"type":"string","optional":true,"field":"note"}]`
		value = `{"schema":{"type":"struct","fields":[{"type":"struct","fields":` + fields + `,"optional":true,"name":"shop.public.t.Value","field":"before"},
			{"type":"struct","fields":` + fields + `,"optional":true,"name":"shop.public.t.Value","field":"after"},
			{"type":"struct","fields":[{"type":"int64","optional":false,"field":"ts_ms"}],"optional":false,"name":"io.debezium.connector.postgresql.Source","field":"source"},
			{"type":"string","optional":false,"field":"op"}],"optional":false,"name":"shop.public.t.Envelope","version":2},"payload":%s}`
	)
	for name, form := range map[string][3]string{
		"with the schema": {key, value, ""},
		"without":         {"%s", "%s", ", connect_types: {price: Decimal(2), placed: MicroTimestamp, day: Date}"},
	} {
		t.Run(name, func(t *testing.T) {
			w, k := onKafka(t)
			change := func(id int, op, before, after string) *kgo.Record {
				return keyed(fmt.Sprintf(form[0], fmt.Sprintf(`{"id":%d}`, id)), fmt.Sprintf(form[1], `{"before":`+before+`,"after":`+after+`,"source":{"ts_ms":1000},"op":"`+op+`"}`))
			}
			row := func(id int, price, note string) string {
				return fmt.Sprintf(`{"id":%d,"price":"%s","placed":1529507596945104,"day":-1,"note":"%s"}`, id, price, note)
			}
			topic := k.Topic(1)
			source := topicOf(k, topic) + ", format: debezium"
			config := pipeline(source+form[2], "type: sqlite, path: copy.db, table: t") + "transforms: [{type: set, columns: {one: '1'}}]"
			k.Send(topic, change(9, "r", "null", row(9, "AA==", "old")))
			w.copied(config)
			truncate := change(0, "t", "null", "null")
			truncate.Key = nil
			k.Send(topic, truncate)
			w.copied(config)

			config = pipeline(source+form[2], "type: sqlite, path: copy.db, table: t")
			deleted := change(2, "d", `{"id":2,"price":null,"placed":null,"day":null,"note":null}`, "null")
			k.Send(topic, change(1, "c", "null", row(1, "MDk=", "long")), change(2, "c", "null", row(2, "AA==", "")), change(3, "c", "null", row(3, "AA==", "")),
				change(1, "u", "null", row(1, "z8c=", "__debezium_unavailable_value")), deleted, tombstone(string(deleted.Key)), tombstone(fmt.Sprintf(form[0], `{"id":3}`)))
			w.copied(config)
			w.equal(w.values(inSQLite("copy.db", "select id, price, placed, day, note from t")), "1,-123.45,2018-06-20T15:13:16.945104,1969-12-31,long")

			logged := w.good(w.ask(pipeline(source, toLines), "run", "-"))
			w.equal([]any{logged.Summary.Written, strings.Contains(logged.text, "connect_types")}, []any{8, form[2] != ""})
			w.contains(w.get("out.jsonl"), `"_op":"truncate"`, `"_op":"update","_position":"0:5","_time":"1970-01-01T00:00:01Z","_absent":["note"]`)

			k.Grow(topic, 2)
			w.equal(w.refused(w.ask(config, "run", "-", "--resync"), fault.SourceFailed).ConfigPath, "/source/on_truncate")
			w.good(w.ask(pipeline(source+form[2]+", on_truncate: skip", "type: sqlite, path: copy.db, table: t"), "run", "-", "--resync"))
			w.equal(w.values(inSQLite("copy.db", "select id from t order by id")), "1 9")
		})
	}
}

func TestKafkaTheShippedExampleSendsEachOrderOnce(t *testing.T) {
	w, k := onKafka(t)
	w.must(os.CopyFS(filepath.Join(w.dir, "examples"), os.DirFS("../examples")))
	topic := k.Name()
	for range 2 {
		w.good(w.ask("", "run", "examples/kafka.yaml", "--param", "brokers="+strings.Join(k.Brokers, ","), "--param", "topic="+topic))
	}
	shown := kafkatest.Shown(k.Messages(topic))
	w.equal([]any{len(shown), k.Partitions(topic)}, []any{5, 3})
	w.contains(strings.Join(shown, "\n"), "`1001` `{\"id\":1001,", `"zip":"00417"`)
}

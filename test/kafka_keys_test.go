package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/kafkatest"
	"github.com/penstock-io/penstock/internal/pgtest"
)

// What keeps a later message about the same row as an earlier one.

func TestKafkaKeysKeepTheirBytesOrTheStreamStops(t *testing.T) {
	w, k := onKafka(t)
	source, topic := pgtest.New(t), k.Topic(3)
	source.Exec("create table t (id numeric(10,2) primary key, v text); insert into t values (1, 'a')")
	config := pipeline("type: postgres, url: '"+source.URL+"', table: t, read: cdc", topicOf(k, topic)+", format: debezium")
	w.good(w.ask(config, "run", "-"))
	source.Exec("alter table t add n int; update t set n = 1")
	w.good(w.ask(config, "run", "-"))
	source.Exec("alter table t alter id type numeric(12,2); update t set v = 'b'")
	w.refused(w.ask(config, "run", "-"), fault.SinkKey)
	w.refused(w.ask(config, "run", "-", "--resync"), fault.SinkKey)
	k.Delete(topic)
	w.good(w.ask(config, "run", "-", "--resync"))
}

func TestKafkaATopicWithStrayKeysIsNotEmptied(t *testing.T) {
	w, k := onKafka(t)
	topic := k.Topic(2)
	k.Send(topic, keyed("1", "{}"), &kgo.Record{Partition: 1, Key: []byte("1"), Value: []byte("{}")})
	w.put("in.csv", "id\n1\n")
	config := pipeline("type: file, path: in.csv, read: incremental", topicOf(k, topic)+", write: upsert, key: [id]")
	w.contains(w.refused(w.ask(config, "run", "-", "--resync"), fault.SinkFailed).Message, "other partitions")
}

func TestKafkaOnlyATombstoneBecomesOne(t *testing.T) {
	w, k := onKafka(t)
	from, to := k.Topic(1), k.Topic(1)
	k.Send(from, keyed("1", `{"v":1,"other":2}`), tombstone("1"))
	w.good(w.ask(pipeline(topicOf(k, from), topicOf(k, to))+"transforms: [{type: select, columns: [_key, v]}]\n", "run", "-"))
	w.equal(kafkatest.Shown(k.Messages(to)), kafkatest.Shown([]*kgo.Record{keyed("1", `{"v":1}`), tombstone("1")}))
	w.put("in.csv", "id,v,_tombstone\n1,a,true\n")
	w.refused(w.ask(pipeline("type: file, path: in.csv", topicOf(k, to)+", key: [id]"), "run", "-"), fault.ColumnConflict)
}

func TestKafkaTypedKeysSurviveACopy(t *testing.T) {
	w, k := onKafka(t)
	w.put("in.csv", "id,v\n7,a\n")
	registry := ", schema_registry: '" + w.registry().URL() + "'"
	for _, c := range []struct{ written, read, transforms string }{
		{", format: avro, key_format: avro" + registry, ", format: avro" + registry, "transforms: [{type: rename, columns: {id: _key}}]\n"},
		{", format: connect, key: [id]", ", format: connect", ""},
	} {
		first, second := k.Topic(1), k.Topic(1)
		w.good(w.ask(pipeline("type: file, path: in.csv", topicOf(k, first)+c.written)+c.transforms, "run", "-"))
		w.good(w.ask(pipeline(topicOf(k, first)+c.read, topicOf(k, second)+c.read), "run", "-"))
		w.equal(strings.ReplaceAll(string(k.Messages(second)[0].Key), second, first), string(k.Messages(first)[0].Key))
	}
}

func TestKafkaALaterMessageSupersedesOneThatCouldNotBeRead(t *testing.T) {
	w, k := onKafka(t)
	topic := k.Topic(1)
	k.Send(topic, keyed("gone", `{"z":"n/a"}`), keyed("changed", `{"z":"n/a"}`), keyed("waiting", `{"z":"n/a"}`), tombstone("gone"), keyed("changed", `{"z":1}`))
	config := func(columns string) string {
		return pipeline(topicOf(k, topic)+columns, "type: sqlite, path: a.db, table: t, write: upsert") + "dlq: {max: 5}\n"
	}
	w.good(w.ask(config(", columns: {z: int}"), "run", "-"))
	w.put("p.yaml", config(""))
	w.contains(w.ask("", "dlq", "replay", "p", "--config", "p.yaml").text, "a later change to its row")
	w.equal(w.values(inSQLite("a.db", "select _key, z from t order by 1")), "changed,1 waiting,n/a")
}

func TestKafkaDebeziumsChangesAreMatchedOnlyByTheirKey(t *testing.T) {
	w, k := onKafka(t)
	topic, untyped := k.Topic(1), k.Topic(1)
	k.Send(topic, keyed(`{"id":1}`, `{"op":"c","after":{"id":1,"mail":"a"}}`), keyed(`{"id":1}`, `{"op":"u","after":{"id":1,"mail":"b"}}`))
	w.refused(w.ask(pipeline(topicOf(k, topic)+", format: debezium", "type: sqlite, path: a.db, key: [mail]"), "run", "-"), fault.SinkKey)
	w.good(w.ask(pipeline(topicOf(k, topic)+", format: debezium", "type: sqlite, path: a.db, key: [mail], write: append"), "run", "-"))

	const schema = `{"type":"struct","fields":[{"field":"op","type":"string"},{"field":"after","type":"struct","fields":[
		{"field":"id","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"0"}}]}]}`
	k.Send(untyped, keyed(`{"id":"AQ=="}`, `{"schema":`+schema+`,"payload":{"op":"c","after":{"id":"AQ=="}}}`))
	config := pipeline(topicOf(k, untyped)+", format: debezium%s", "type: sqlite, path: b.db")
	w.contains(w.refused(w.ask(fmt.Sprintf(config, ""), "run", "-"), fault.ColumnConflict).Suggestion, "connect_types")
	w.good(w.ask(fmt.Sprintf(config, ", connect_types: {id: Decimal(0)}"), "run", "-"))
}

func TestKafkaATopicThatIsNewSinceTheLastRunIsReadWhole(t *testing.T) {
	w, k := onKafka(t)
	prefix := k.Name()
	k.Send(k.Create(prefix+".a", 1), kafkatest.Numbered(0, 1, 2)...)
	config := pipeline("type: kafka, "+k.Settings()+", topics: ['"+prefix+".*'], start: latest", "type: sqlite, path: a.db")
	w.equal(w.good(w.ask(config, "run", "-")).Summary.Written, 0)
	k.Send(k.Create(prefix+".b", 1), kafkatest.Numbered(0, 1, 2)...)
	w.equal(w.good(w.ask(config, "run", "-")).Summary.Written, 2)
}

func TestKafkaMasksFailClosedOnValuesThatTheyCannotName(t *testing.T) {
	w, k := onKafka(t)
	w.put("penstock.yaml", "connections:\n  bus: {type: kafka, "+k.Settings()+", mask: {email: redact}}\n")
	const masked = `{"id":1,"email":"ann@example.com"}`
	for _, values := range [][]string{{masked, "[" + masked + "]"}, {masked, `{"id":2,"mail":"ann@example.com"}`, masked}, {`{"mail":"ann@example.com"}`, masked}} {
		topic := k.Topic(1)
		k.Send(topic, kafkatest.Values(0, values...)...)
		previewed := w.ask(pipeline("connection: bus, topic: "+topic, "type: log"), "preview", "-")
		w.equal(previewed.OK, false)
		w.lacks(previewed.text, "ann@")
	}
}

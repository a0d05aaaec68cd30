package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/pgtest"
	"github.com/penstock-io/penstock/internal/s3test"
)

const conduitOrders = "create table orders (id int primary key, total numeric(8,2), scan bytea, note text, secret text)"

// conduitDatabases gives a source with two orders, and an empty destination.
func conduitDatabases(t *testing.T) (w *workspace, from, to *pgtest.Database) {
	w, from, to = newWorkspace(t), pgtest.New(t), pgtest.New(t)
	w.env = []string{"FROM=" + from.URL, "TO=" + to.URL}
	from.Exec(conduitOrders + `; insert into orders values (1, 1.50, '\x00ff', 'keep', 's'), (2, 2.00, null, 'test', 's')`)
	return w, from, to
}

var (
	fromOrders = conduitSource("postgres", "url: $FROM, tables: orders")
	toTables   = conduitDestination("postgres", "url: '${TO}'")
)

func TestConduitMirrorsPostgresWithItsTypes(t *testing.T) {
	w, from, to := conduitDatabases(t)
	const shape = "select format_type(atttypid, atttypmod) from pg_attribute where attrelid = 'orders'::regclass and attnum > 0 order by attnum"
	for _, change := range []string{"", "update orders set id = 3 where id = 1; delete from orders where id = 2; insert into orders values (4, 0.10)"} {
		from.Exec(change)
		w.contains(w.good(w.ask(conduitFile([]string{fromOrders, toTables}), "run", "-")).text, "exactly_once")
		w.equal(to.Query("select * from orders order by id"), from.Query("select * from orders order by id"))
	}
	w.equal(to.Query(shape), from.Query(shape))
}

func TestConduitProcessorsKeepAMirrorTyped(t *testing.T) {
	w, from, to := conduitDatabases(t)
	config := conduitFile([]string{fromOrders, conduitDestination("postgres", `url: $TO, table: 'copy_{{ index .Metadata "opencdc.collection" }}'`), toRecords},
		`plugin: filter, condition: '{{ and (ne .Operation.String "delete") (eq .Payload.After.note "test") }}'`,
		`plugin: filter, condition: '{{ and (eq .Operation.String "delete") (eq .Key.id 5) }}'`,
		`plugin: field.exclude, settings: {fields: .Payload.After.secret}`,
		`plugin: field.rename, settings: {mapping: '.Payload.After.scan:image'}`,
		`plugin: field.set, settings: {field: .Payload.After.origin, value: 'shop-{{ .Key.id }}'}`)
	w.good(w.ask(config, "run", "-"))
	from.Exec("insert into orders (id, note) values (5, 'a'), (6, 'b'), (7, 'c'); update orders set note = 'test' where id = 1; delete from orders where id in (5, 6); update orders set id = 8 where id = 7")
	w.good(w.ask(config, "run", "-"))
	w.equal(strings.Fields(to.Query("select row(o.*)::text from copy_orders o order by id")), `[(1,1.50,"\\x00ff",keep,shop-1) (5,,,a,shop-5) (8,,,c,shop-8)]`)
	records := w.openCDC(w.get("out.txt"))
	w.equal(len(records), 7)
	w.equal(records[0], `snapshot {"id":1} null {"id":1,"image":"AP8=","note":"keep","origin":"shop-1","total":1.50}`)
}

func TestAConduitTextFunctionLeavesANullColumnNull(t *testing.T) {
	w, from, to := conduitDatabases(t)
	from.Exec("alter table orders replica identity full; update orders set secret = null where id = 2")
	config := conduitFile([]string{fromOrders, toTables}, `plugin: field.set, settings: {field: .Payload.After.secret, value: '{{ upper .Payload.After.secret }}'}`)
	w.good(w.ask(config, "run", "-"))
	w.equal(to.Query("select string_agg(coalesce(secret, 'NULL'), ' ' order by id) from orders"), "S NULL")
}

func TestConduitWritesChangesAsRecordsAndAppliesThem(t *testing.T) {
	w, from, to := conduitDatabases(t)
	to.Exec(conduitOrders)
	capture := conduitFile([]string{conduitSource("postgres", "url: $FROM, tables: '*', snapshotMode: never"), toRecords})
	apply := strings.Replace(conduitFile([]string{conduitSource("file", "path: out.txt"), conduitDestination("postgres", "url: $TO, table: orders")}, "plugin: unwrap.opencdc"), "id: p", "id: q", 1)
	for _, change := range []string{"", "insert into orders (id, total) values (3, 3.10), (4, 4); update orders set note = 'n' where id = 3", "update orders set id = 5 where id = 3; delete from orders where id = 4"} {
		from.Exec(change)
		w.good(w.ask(capture, "run", "-"))
		w.good(w.ask(apply, "run", "-"))
		w.equal(to.Query("select * from orders order by id"), from.Query("select * from orders where id > 2 order by id"))
	}
	records := w.openCDC(w.get("out.txt"))
	w.equal(records[2:], `[update {"id":3} null {"id":3,"note":"n","scan":null,"secret":null,"total":3.10} delete {"id":3} {"id":3} null `+
		`create {"id":5} null {"id":5,"note":"n","scan":null,"secret":null,"total":3.10} delete {"id":4} {"id":4} null]`)
	w.equal(records[0].Metadata["opencdc.collection"], "orders")

	// A new key cannot take over a long value that the log leaves out.
	from.Exec("alter table orders alter note set storage external; update orders set note = repeat('x', 9000) where id = 5")
	from.Exec("update orders set id = 6 where id = 5")
	w.refused(w.ask(capture, "run", "-"), fault.ValueAbsent)
}

func TestConduitMirrorsThroughRecordsWhereAProcessorNeedsThem(t *testing.T) {
	w, from, to := conduitDatabases(t)
	from.Exec("update orders set scan = null")
	to.Exec(strings.Replace(conduitOrders, "orders", "copy", 1))
	config := conduitFile([]string{fromOrders, toTables}, `plugin: field.set, settings: {field: '.Metadata["opencdc.collection"]', value: copy}`)
	w.contains(w.good(w.ask(config, "pipelines", "validate", "-")).text, "pass through JSON")
	for _, change := range []string{"", "", "delete from orders where id = 2", "update orders set id = 3, total = 9.99; insert into orders values (1)"} {
		from.Exec(change)
		w.good(w.ask(config, "run", "-"))
		w.equal(to.Query("select * from copy order by id"), from.Query("select * from orders order by id"))
	}
	w.put("in.txt", `{"id": 10, "total": 1.25}`+"\n")
	w.good(w.ask(strings.Replace(conduitFile([]string{fromLines, conduitDestination("postgres", "url: $TO, table: copy")}, "plugin: field.exclude, settings: {fields: .Key}"), "id: p", "id: q", 1), "run", "-"))
	w.contains(to.Query("select total from copy where id = 10"), "1.25")
}

// The brokers are a stand-in.
func TestConduitReadsAndWritesKafka(t *testing.T) {
	w, k := onKafka(t)
	w.env = []string{"BROKERS=" + strings.Join(k.Brokers, ",")}
	in, wrapped, bare := k.Topic(1), k.Topic(1), k.Topic(1)
	binary := keyed("\xff", "\x00\xfe")
	binary.Headers = []kgo.RecordHeader{{Key: "trace", Value: []byte("t1")}}
	k.Send(in, binary, &kgo.Record{Value: []byte("hi")}, tombstone("k"))
	config := conduitFile([]string{
		conduitSource("kafka", "servers: $BROKERS, readFromBeginning: true, topics: "+in),
		conduitDestination("kafka", "servers: $BROKERS, topic: "+wrapped),
		"id: bare, type: destination, plugin: kafka, settings: {servers: $BROKERS, topic: " + bare + ", " + templated(`{{ printf "%s" .Payload.After }}`) + "}",
	})
	for range 2 {
		w.good(w.ask(config, "run", "-"))
	}
	var lines, copies string
	for i, m := range k.Messages(wrapped) {
		copied := k.Messages(bare)[i]
		lines, copies = lines+string(m.Value)+"\n", copies+fmt.Sprintf("%q %q %q ", m.Key, copied.Key, copied.Value)
	}
	records := w.openCDC(lines)
	w.equal(records, `[create "/w==" null "AP4=" create null null "aGk=" create "aw==" null null]`)
	w.equal(copies, `"\xff" "\xff" "\x00\xfe" "" "" "hi" "k" "k" "" `)
	w.contains(fmt.Sprint(records[0].Metadata), "kafka.header.trace:t1", "opencdc.collection:"+in, fmt.Sprint("opencdc.createdAt:", k.Messages(in)[0].Timestamp.UnixNano()))

	// By default only what comes after the first run is read.
	late := strings.Replace(conduitFile([]string{conduitSource("kafka", "servers: $BROKERS, groupID: new, topics: "+in), toPayloads}), "id: p", "id: q", 1)
	w.good(w.ask(late, "run", "-"))
	k.Send(in, keyed("k", "late"))
	w.good(w.ask(late, "run", "-"))
	w.equal(w.get("out.txt"), "\"bGF0ZQ==\"\n")
}

func TestConduitSaysHowToAppendATopicWithoutKeys(t *testing.T) {
	w, k := onKafka(t)
	to, topic := pgtest.New(t), k.Topic(1)
	w.env = []string{"BROKERS=" + strings.Join(k.Brokers, ","), "TO=" + to.URL}
	to.Exec("create table t (id serial primary key, n int)")
	k.Send(topic, &kgo.Record{Value: []byte(`{"n":5}`)}, &kgo.Record{Value: []byte(`{"n":5}`)})
	ends := []string{conduitSource("kafka", "servers: $BROKERS, readFromBeginning: true, topics: "+topic), conduitDestination("postgres", "url: $TO, table: t")}
	w.contains(w.good(w.ask(conduitFile(ends), "pipelines", "validate", "-")).text, "field.exclude")
	w.lacks(w.good(w.ask(conduitFile(ends, "plugin: field.exclude, settings: {fields: .Key}"), "run", "-")).text, "field.exclude")
	w.equal(to.Query("select string_agg(id || ':' || n, ' ' order by id) from t"), "1:5 2:5")
}

func TestConduitReadsAndWritesS3(t *testing.T) {
	w := newWorkspace(t)
	b := w.bucket()
	login := fmt.Sprintf("aws.accessKeyId: %s, aws.secretAccessKey: %s, aws.region: us-east-1, aws.bucket: %s, ", s3test.AccessKey, s3test.SecretKey, b.Name)
	b.Put("in/a.gz", "one\ntwo")
	b.Put("input/deep/b", "three")
	b.Put("other", "four")
	// The source has its endpoint from the environment.
	config := conduitFile([]string{conduitSource("s3", login+"prefix: in"), conduitDestination("s3", login+"aws.endpoint: $AWS_ENDPOINT_URL_S3, prefix: out, format: json"),
		"id: columns, type: destination, plugin: s3, settings: {" + login + "aws.endpoint: $AWS_ENDPOINT_URL_S3, prefix: lake/, format: parquet}"})
	for range 2 {
		w.good(w.ask(config, "run", "-"))
	}
	written := b.Find(func(key string) bool { return strings.HasPrefix(key, "out/part-") && strings.HasSuffix(key, ".json") })
	var lines string
	for _, key := range written {
		lines += b.Get(key)
	}
	w.equal(strings.Count(lines, "\n"), 2)
	w.contains(lines, `{"Operation":"snapshot","Position":"1","Payload":"one\ntwo","Key":"in/a.gz","Metadata":{`, `"Payload":"three","Key":"input/deep/b"`)
	w.equal(len(b.Find(func(key string) bool { return strings.HasPrefix(key, "lake/part-") })) > 0, true)
}

func TestRecordsThatATableRefusesAreDeadLettersUntilTheyAreSuperseded(t *testing.T) {
	w, to := newWorkspace(t), pgtest.New(t)
	w.env = []string{"TO=" + to.URL}
	config := conduitFile([]string{fromLines, conduitDestination("postgres", "url: $TO, table: t")}, "plugin: unwrap.opencdc") + "    dead-letter-queue: {window-size: 0}\n"
	lines := ""
	send := func(operation string, id, n int) {
		lines += fmt.Sprintf(`{"operation":%q,"metadata":{},"key":{"id":%d},"payload":{"after":{"n":%d}}}`+"\n", operation, id, n)
	}
	run := func(want string) {
		w.put("in.txt", lines)
		w.good(w.ask(config, "run", "-"))
		if want != "" {
			w.equal(to.Query("select string_agg(id || ':' || n, ' ' order by id) from t"), want)
		}
	}
	run("")
	send("create", 1, 1)
	run("1:1")
	to.Exec("alter table t add constraint small check (n < 10)")
	send("create", 2, 20)
	send("update", 1, 10)
	send("create", 3, 3)
	run("1:1 3:3")
	send("delete", 1, 0)
	run("3:3")
	to.Exec("alter table t drop constraint small")
	w.good(w.ask(config, "dlq", "replay", "p", "-"))
	run("2:20 3:3")
}

func TestADeployedConduitFileGoesOnAndShowsNoPassword(t *testing.T) {
	w, from, to := conduitDatabases(t)
	config := conduitFile([]string{conduitSource("postgres", "tables: orders, url: '"+from.URL+"'"),
		conduitDestination("postgres", "url: '"+strings.Replace(to.URL, "@", ":hunter-two@", 1)+"'")})
	w.contains(config, "hunter-two")
	server := w.serve()
	operator := server.operator()
	w.lacks(w.good(operator.call("deploy", arguments{"config": config})).text, "hunter")
	operator.install(config)
	from.Exec("delete from orders where id = 1")
	w.until("the copy has the delete", func() bool {
		ids, _ := pgtest.Run(w.Context(), to.URL, "select id from orders") // there may be no table yet
		return ids == "2"
	})
	shown := w.good(operator.call("inspect", arguments{"pipeline": "p"})).text
	w.contains(shown, "builtin:postgres")
	w.lacks(shown, "hunter")
}

package test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/kafkatest"
	"github.com/penstock-io/penstock/internal/mysqltest"
	"github.com/penstock-io/penstock/internal/pgtest"
)

const (
	faucetUpsert = "column_mapping: auto_map, write_mode: upsert, key: [id], delete_marker: {field: __op, values: [d]}"
	faucetUnwrap = "transforms: [{type: cdc_unwrap}]"
)

func TestFaucetsTableSinksMapUpsertAndDelete(t *testing.T) {
	eitherForm(t, func(w *workspace, form func(string) string) {
		pg, my := pgtest.New(w), mysqltest.New(w, mysqltest.MariaDB)
		for kind, address := range map[string]string{"sqlite": "database_url: 'sqlite://copy.db?mode=rwc'", "postgres": "connection_url: '" + pg.URL + "'", "mysql": "connection_url: '" + my.URL + "'"} {
			end := kind + " " + address + ", "
			read := func(query string) string {
				w.runs(form(faucetFile(end+"query: '"+query+"'", faucetOut)))
				return w.jsonIn("out.jsonl")
			}
			w.put("in.jsonl", `{"id":1,"v":"a"}`+"\n"+`{"id":2,"v":"b","__op":"u"}`)
			w.contains(w.ask(form(faucetFile(faucetIn, end+"table_name: docs, create_table: false")), "run", "-").text, "there is no table")
			for range 2 {
				w.runs(form(faucetFile(faucetIn, end+"table_name: docs")))
			}
			w.equal(read("select count(data) as n from docs"), `{"n":4}`)
			w.contains(strings.NewReplacer(`\`, "", " ", "").Replace(read("select data from docs")), `"id":1`, `"__op":"u"`)

			upsert := form(faucetFile(faucetIn, end+"table_name: kept, "+faucetUpsert) + "delivery: exactly_once")
			w.runs(upsert)
			w.put("in.jsonl", `{"id":1,"__op":"d"}`+"\n"+`{"id":2,"v":"c","extra":1}`+"\n"+`{"id":3,"v":"x"}`+"\n"+`{"id":3,"__op":"d"}`)
			w.runs(upsert)
			w.equal(read("select * from kept"), `{"id":2,"v":"c"}`)
		}
	})
}

func TestFaucetsQueriesGoOnOnlyWithState(t *testing.T) {
	eitherForm(t, func(w *workspace, form func(string) string) {
		db := pgtest.New(w)
		db.Exec(`create table t (id int, who text, at timestamptz); insert into t values (1, 'o''b', '2020-01-01Z'), (2, 'o''b', '2031-01-01Z'), (3, 'x', '2031-01-01Z'), (4, 'o''b', null)`)
		source := "postgres connection_url: '" + db.URL + `', query: "select id, at from t where who = $1 and id < $2 and '$1' <> ''", params: ["o'b", 9], ` +
			"replication: {type: incremental, column: at, initial_value: '2031-01-01T00:00:00Z'}"
		kept, forgetful := form(faucetFile(source, "jsonl path: kept.jsonl, append: true", faucetState)), form(faucetFile(source, faucetOut))
		w.equal(w.runs(kept).Summary.Written, 1)
		db.Exec(`insert into t values (5, 'o''b', '2031-01-01Z')`)
		w.equal(w.runs(kept).Summary.Written, 1)
		w.equal(w.runs(forgetful).Summary.Written, 2)
	})
}

func TestFaucetsMirrorOfPostgreSQLFollowsDeletesButNoTruncate(t *testing.T) {
	eitherForm(t, func(w *workspace, form func(string) string) {
		db := pgtest.New(w)
		db.Exec("create table orders (id int primary key, v text); create table other (id int primary key); insert into orders values (1, 'a'), (2, 'b'); insert into other values (9); create publication p for table orders, other")
		config := form(faucetFile("postgres-cdc connection_url: '"+db.URL+"', slot_name: s, publication_name: p", "sqlite database_url: copy.db, table_name: copy, "+faucetUpsert, faucetUnwrap, faucetState) +
			"delivery: exactly_once\nmirror: {mode: snapshot_then_cdc, snapshot: {source: " + faucetEnd("postgres query: SELECT * FROM public.Orders") + "}}")
		w.runs(config)
		db.Exec("delete from orders where id = 1; update orders set v = 'c'; truncate orders; insert into orders values (3, 'd')")
		w.runs(config)
		w.equal(w.values(inSQLite("copy.db", "select * from copy")), "2,c 3,d")
	})
}

func TestFaucetsChangesAreThoseOfThePublication(t *testing.T) {
	eitherForm(t, func(w *workspace, form func(string) string) {
		db := pgtest.New(w)
		db.Exec(`create schema shop; create table shop.users (id int primary key, v text); create table other (id int primary key);
			insert into shop.users values (1, 'a'), (2, 'b'); insert into other values (9); create publication p for table shop.users`)
		config := form(faucetFile("postgres-cdc connection_url: '"+db.URL+"', slot_name: s, publication_name: p", "sqlite database_url: copy.db, table_name: copy, "+strings.Replace(faucetUpsert, "[d]", "[delete, d]", 1),
			"transforms: ["+faucetEnd("cdc_unwrap key: [id], key_field: document_key, delete_ops: [delete, d], drop_ops: [ddl, truncate]")+"]", faucetState) + "delivery: exactly_once")
		w.runs(config)
		db.Exec("delete from shop.users where id = 1; update shop.users set id = 3; insert into other values (8)")
		w.runs(config)
		w.equal(w.values(inSQLite("copy.db", "select * from copy")), "3,b")
		db.Exec("create table more (id int primary key, v text); insert into more values (7, 'm'); alter publication p add table more")
		w.runs(config)
		w.equal(w.values(inSQLite("copy.db", "select * from copy order by id")), "3,b 7,m")
		db.Exec("alter publication p set table more, shop.users where (id < 4); insert into shop.users values (4, 'private')")
		w.refused(w.ask(config, "run", "-"), fault.ConfigUnsupported)
		w.equal(w.values(inSQLite("copy.db", "select * from copy order by id")), "3,b 7,m")
	})
}

func TestFaucetsMirrorOfMySQL(t *testing.T) {
	w := newWorkspace(t)
	db := mysqltest.Own(w, mysqltest.MariaDB, mysqltest.Logged(mysqltest.MariaDB)...).New(w)
	db.Query("create table orders (id int primary key, v text); insert into orders values (1, 'a'), (2, 'b')")
	config := faucetFile("mysql-cdc connection_url: '"+db.URL+"', server_id: 7, include_tables: ["+db.Name+".orders]", "sqlite database_url: copy.db, table_name: copy, "+faucetUpsert, faucetUnwrap, faucetState)
	w.runs(config)
	db.Query("delete from orders where id = 1; update orders set v = 'c'")
	w.runs(config)
	w.equal(w.values(inSQLite("copy.db", "select * from copy")), "2,c")
}

// The brokers are a stand-in.
func TestFaucetsKafkaMessagesComeInItsEnvelope(t *testing.T) {
	eitherForm(t, func(w *workspace, form func(string) string) {
		k := kafkatest.New(w)
		topic, brokers := k.Topic(1), "kafka brokers: '"+strings.Join(append(k.Brokers, k.Brokers[0]), ",")+"', "
		w.put("in.jsonl", `{"id":7,"v":[1]}`+"\n"+`{"v":[2]}`)
		sink := brokers + "topic: {type: fixed, name: " + topic + "}, key_path: $.id"
		w.refused(w.ask(form(faucetFile(faucetIn, sink)), "run", "-"), fault.CheckFailed)
		w.runs(form(faucetFile(faucetIn, sink+", on_key_error: skip")))
		gone := tombstone("7")
		gone.Timestamp, gone.Headers = time.UnixMilli(1_900_000_000_123), []kgo.RecordHeader{{Key: "trace", Value: []byte("a1")}}
		k.Send(topic, gone)
		config := form(faucetFile(brokers+"topics: ["+topic+"], group_id: "+topic+", auto_offset_reset: earliest, idle_timeout: 1", faucetOut, faucetState))
		w.runs(config)
		w.equal(w.runs(config).Summary.Written, 0)
		w.equal(w.runs(form(faucetFile(brokers+"topics: ["+topic+"], group_id: new"+topic+", idle_timeout: 1", "jsonl path: latest.jsonl"))).Summary.Written, 0)
		w.contains(w.jsonIn("out.jsonl"), `{"key":"7","value":{"id":7,"v":[1]},"topic":"`+topic+`","partition":0,"offset":0,"timestamp":1`,
			`"headers":{}} {"key":"7","value":null,`, `"timestamp":1900000000123,"headers":{"trace":"a1"},"_tombstone":true}`)
	})
}

func TestFaucetsObjectsAreAddedAndReadByPrefix(t *testing.T) {
	eitherForm(t, func(w *workspace, form func(string) string) {
		b := w.bucket()
		w.put("in.jsonl", `{"id":1}`)
		for range 2 {
			w.runs(form(faucetFile(faucetIn, "s3 bucket: "+b.Name+", prefix: raw/, file_extension: .jsonl.gz")))
		}
		b.Put("raw/deep/bare", `{"id":2}`)
		b.Put("raw/_SUCCESS", "done")
		b.Put("raw.1", `{"id":4}`)
		b.Put("rawer/other.jsonl", `{"id":3}`)
		w.runs(form(faucetFile("s3 bucket: "+b.Name+", prefix: raw/", faucetOut)))
		w.equal(w.linesOf("out.jsonl"), `[{"id":1} {"id":1} {"id":2}]`)
		w.equal(w.runs(form(faucetFile("s3 bucket: "+b.Name+", prefix: raw", faucetOut))).Summary.Written, 5)
	})
}

// The API is a stand-in.
func TestFaucetsWebConnectorsSendWhatFaucetWould(t *testing.T) {
	eitherForm(t, func(w *workspace, form func(string) string) {
		var asked []string
		api := w.webAPI(func(reply http.ResponseWriter, r *http.Request) string {
			reply.Header().Set("Content-Type", "application/json")
			body, _ := io.ReadAll(r.Body)
			request := strings.Join(strings.Fields(fmt.Sprint(r.Method, " ", r.URL, " ", r.Header.Get("Authorization"), " ", string(body))), " ")
			if r.URL.Path == "/token" {
				return `{"access_token":"issued","token_type":"bearer"}`
			}
			switch asked = append(asked, request); {
			case strings.Contains(request, "endless"):
				return fmt.Sprintf(`{"data":[{"at":%d}]}`, len(asked))
			case strings.Contains(request, "second"):
				return `{"data":[{"at":3}],"more":false}`
			}
			return `{"data":[{"at":1},{"at":2}],"next":"second","more":true}`
		})
		requests := func(config string) string {
			asked = nil
			w.runs(form(config + "auth: {api: {type: oauth2, config: {token_url: '" + api.URL + "/token', client_id: me, client_secret: mine}}}"))
			return strings.Join(asked, "\n")
		}
		rest := "rest base_url: '" + api.URL + "/v1/', records_path: '$.data[*]', "
		events := rest + "path: /events, auth: {ref: api}, query_params: {a: b}, pagination: {type: Cursor, next_token_path: $.next, param_name: c}, " +
			"replication_method: {type: Incremental}, replication_key: at, start_replication_value: 1"
		w.equal(requests(faucetFile(events, faucetOut)), "GET /v1/events?a=b Bearer issued\nGET /v1/events?a=b&c=second Bearer issued")
		w.equal(w.jsonIn("out.jsonl"), `{"at":2} {"at":3}`)
		bound := faucetFile(events+", replication_bind: {name: since, template: 'gt:${bookmark}'}", "jsonl path: new.jsonl", faucetState)
		w.contains(requests(bound), "since=gt%3A1")
		requests(bound)
		w.equal(w.jsonIn("new.jsonl"), `{"at":2} {"at":3}`)

		endless := rest + "path: 'endless?x=1', pagination: {type: PageNumber, param_name: p, start_page: 0, page_size: 1, page_size_param: n}"
		w.equal(requests(faucetFile(endless+", max_pages: 2", faucetOut)), "GET /v1/endless?x=1&n=1&p=0\nGET /v1/endless?x=1&n=1&p=1")
		w.equal(strings.Count(requests(faucetFile(endless, faucetOut)), "GET"), 100)
		w.refused(w.ask(form(faucetFile(endless+", max_pages: 2, replication_method: {type: Incremental}, replication_key: at", "jsonl path: cut.jsonl", faucetState)), "run", "-"), fault.SourcePaging)

		whole := w.runs(form(faucetFile("rest base_url: '"+api.URL+"'", faucetOut)))
		w.equal(whole.Summary.Written, 1)
		w.lacks(whole.text, string(fault.SourceRecords))

		graph := "graphql endpoint: '" + api.URL + "', query: 'query($after: ID) { x }', auth: {type: bearer, config: {token: mine}}, records_path: '$.data[*]', batch_size: 2, " +
			"pagination: {has_next_page_path: $.more, cursor_path: $.next, cursor_variable: after, page_size_variable: first}"
		w.contains(requests(faucetFile(graph, faucetOut)), `POST / Bearer mine {"query":"query($after: ID) { x }","variables":{"first":2,"after":"second"}}`)
		w.equal(requests(faucetFile("file path: new.jsonl", "http url: '"+api.URL+"/in', method: PUT, auth: {type: basic, config: {username: a, password: b}}, batch_mode: {type: Array}")),
			`PUT /in Basic YTpi [{"at":2},{"at":3}]`)
	})
}

// The tap is a stand-in.
func TestFaucetsTapGivesItsOneStream(t *testing.T) {
	eitherForm(t, func(w *workspace, form func(string) string) {
		w.tapSays("row a 1; row b 2; save 1")
		config := form(faucetFile("singer executable: sh, args: [tap.sh], stream: b, tap_config: {k: v}", faucetOut, faucetState))
		w.runs(config)
		w.equal(w.jsonIn("out.jsonl"), `{"id":2}`)
		w.runs(config)
		w.contains(w.get("given"), `"n":1`)
	})
}

// faucet cannot name an endpoint, so the stand-in for BigQuery gets the converted file.
func TestFaucetsBigQuerySinkUpsertsAndDeletes(t *testing.T) {
	w := newWorkspace(t)
	server, _ := w.bigQuery()
	w.put("key.json", server.Key)
	native, _ := w.run(0, faucetFile(faucetIn, "bigquery project_id: shop, dataset_id: lake, table_id: t, auth: {type: service_account_key_path, config: {path: key.json}}, "+
		strings.TrimPrefix(faucetUpsert, "column_mapping: auto_map, ")), "convert", "-")
	for _, rows := range []string{`{"id":1}` + "\n" + `{"id":2}`, `{"id":1,"__op":"d"}`} {
		w.put("in.jsonl", rows)
		w.runs(native + "  endpoint: " + server.URL + "\n")
	}
	w.equal(len(server.Lines("t")), 1)
	w.contains(server.Lines("t")[0], "2")
}

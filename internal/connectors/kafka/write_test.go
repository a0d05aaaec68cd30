package kafka

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/kafkatest"
	"github.com/penstock-io/penstock/record"
)

func newSink(t *testing.T, settings string) connector.Sink {
	return connectortest.Build(t, Sink(), connectortest.NewEnv(t), "{"+settings+"}")
}

type opened struct {
	*testing.T
	connector.ResumingWriter
}

func resuming(pipeline string) connector.OpenRequest {
	return connector.OpenRequest{Pipeline: pipeline, Read: connector.Incremental}
}

func openWriter(t *testing.T, sink connector.Sink) opened {
	t.Helper()
	return openWith(t, sink, resuming("p"))
}

func openWith(t *testing.T, sink connector.Sink, request connector.OpenRequest) opened {
	t.Helper()
	w, err := sink.Open(t.Context(), request)
	must(t, err)
	t.Cleanup(func() { must(t, w.Close()) })
	return opened{t, w.(connector.ResumingWriter)}
}

func (w opened) write(batch *record.Batch) error {
	return w.Write(w.Context(), batch, connectortest.Fail(batch))
}

func (w opened) put(id int) error { return w.write(connectortest.Batch(w, "id:int", []any{id})) }

func (w opened) commit(position string) error {
	return w.CommitAt(w.Context(), connector.Positions{"rows": connector.Position(position)})
}

func TestAnotherPipelinesOpenTransactionHidesNoPosition(t *testing.T) {
	t.Parallel()
	k := kafkatest.New(t)
	ledger, proxy := k.Name(), k.Proxy()
	settings := `,"timeout":"1s","positions_topic":"` + ledger + `"`
	topic := k.Topic(1)
	w := openWriter(t, newSink(t, at(proxy, topic)+settings))
	dead := k.NewClient(kgo.TransactionalID(ledger))
	must(t, dead.BeginTransaction())
	must(t, dead.ProduceSync(t.Context(), entry{Version: entryVersion}.message(ledger, entryKey{Pipeline: "dead"})).FirstErr())

	must(t, errors.Join(w.put(1), w.commit("kept"), w.put(2)))
	proxy.Meddle(func(key kmsg.Key) kafkatest.Fate {
		return map[bool]kafkatest.Fate{true: kafkatest.Drop}[key == kmsg.EndTxn]
	})
	connectortest.WantCode(t, w.commit("aborted"), fault.SinkUnreachable)
	must(t, w.Close())
	equal(t, openWriter(t, newSink(t, at(k, topic)+settings)).Held(), connector.Positions{"rows": "kept"})
	equal(t, kafkatest.Shown(k.Messages(topic)), []string{"nil `{\"id\":1}`"})
	_, err := newSink(t, at(k, topic)+settings).Open(t.Context(), resuming("dead"))
	connectortest.WantCode(t, err, fault.SinkConflict)
}

func TestOpeningAgainTakesNothingBackFromALaterRun(t *testing.T) {
	t.Parallel()
	k := kafkatest.New(t)
	settings := at(k, k.Name())
	earlier := newSink(t, settings)
	w := openWriter(t, earlier)
	must(t, errors.Join(w.put(1), w.commit("1"), w.Close()))
	w = openWriter(t, earlier)
	later := openWriter(t, newSink(t, settings))
	must(t, errors.Join(later.put(2), later.commit("2"), w.put(2)))
	connectortest.WantCode(t, w.commit("2"), fault.SinkFenced)
	_, err := earlier.Open(t.Context(), resuming("p"))
	connectortest.WantCode(t, err, fault.SinkFenced)
	must(t, errors.Join(later.put(3), later.commit("3")))
}

func TestAFullReadsLostReplyIsNotTriedAgain(t *testing.T) {
	t.Parallel()
	k := kafkatest.New(t)
	proxy := k.Proxy()
	proxy.Meddle(func(key kmsg.Key) kafkatest.Fate {
		return map[bool]kafkatest.Fate{true: kafkatest.LoseReply}[key == kmsg.EndTxn]
	})
	_, err := connectortest.Write(t.Context(), newSink(t, at(proxy, k.Name())+`,"timeout":"1s"`), connectortest.Batch(t, "id:int", []any{1}))
	connectortest.WantCode(t, err, fault.SinkUnsettled)
}

func TestOnlyTheSendingCountsAgainstTheTransactionsTimeout(t *testing.T) {
	t.Parallel()
	k := kafkatest.NewFake(t, nil)
	topic, proxy := k.Topic(1), k.Proxy()
	w := openWriter(t, newSink(t, at(proxy, topic)+`,"transaction_timeout":"1s"`))
	must(t, w.put(1))
	time.Sleep(1500 * time.Millisecond)
	must(t, errors.Join(w.put(2), w.commit("2"), w.put(3)))
	proxy.Meddle(func(key kmsg.Key) kafkatest.Fate {
		if key == kmsg.EndTxn {
			time.Sleep(1500 * time.Millisecond)
		}
		return kafkatest.Pass
	})
	equal(t, connectortest.WantCode(t, w.commit("3"), fault.SinkFailed).ConfigPath, "/transaction_timeout")
	equal(t, len(k.Messages(topic)), 2)
}

func TestACommitLargerThanMemoryKeepsItsOrder(t *testing.T) {
	t.Parallel()
	k := kafkatest.New(t)
	topic := k.Topic(1)
	w := openWriter(t, newSink(t, at(k, topic)+`,"format":"text"`))
	value := func(n int) string { return strings.Repeat(string(rune('A'+n)), 300_000) }
	for n := range 50 {
		must(t, w.write(connectortest.Batch(t, "v:string", []any{value(n)})))
	}
	equal(t, w.ResumingWriter.(*writer).spool.file != nil, true)
	must(t, w.commit("1"))
	messages := k.Messages(topic)
	equal(t, len(messages), 50)
	for n, m := range messages {
		equal(t, string(m.Value) == value(n), true)
	}
}

func TestAResyncAsksBeforeItRemovesKeys(t *testing.T) {
	t.Parallel()
	k := kafkatest.New(t)
	topic := k.Topic(1)
	settings, rows := at(k, topic)+`,"write":"upsert"`, connectortest.Batch(t, "*id:int", []any{1}, []any{2}, []any{3})
	_, err := connectortest.Write(t.Context(), newSink(t, settings), rows)
	must(t, err)
	_, err = connectortest.Write(t.Context(), newSink(t, at(k, topic)+`,"write":"delete"`), rows.Slice(0, 1))
	must(t, err)
	request := resuming("p")
	request.Resync, request.Removing = []string{"rows"}, func(rows int64) error { return fault.New(fault.PolicyBudget, "%d rows", rows) }
	w := openWith(t, newSink(t, settings), request)
	equal(t, connectortest.WantCode(t, errors.Join(w.write(rows), w.commit("1"), w.Close()), fault.PolicyBudget).Message, "2 rows")
	equal(t, kafkatest.Shown(k.Messages(topic))[2:], []string{"`3` `{\"id\":3}`", "`1` nil"})
}

func TestWhatTheSinkRefuses(t *testing.T) {
	t.Parallel()
	k := kafkatest.New(t)
	registry, avro := newRegistryFake(t)
	registry.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		http.Error(w, `{"error_code":409,"message":"incompatible"}`, http.StatusConflict)
		return true
	})
	rows := func(columns string, values ...any) *record.Batch { return connectortest.Batch(t, columns, values) }
	for _, c := range []struct {
		topic, settings string
		batch           *record.Batch
		code            fault.Code
	}{
		{k.Name(), `,"write":"upsert"`, rows("a:int", 1), fault.SinkKey},
		{k.Name(), `,"write":"upsert"`, rows("*a:int *b:int", 1, nil), fault.SinkRejected},
		{k.Name(), `,"key":"b"`, rows("a:int", 1), fault.SinkKey},
		{k.Name(), `,"format":"text"`, rows("a:int b:int", 1, 2), fault.SinkDrift},
		{k.Name(), "", rows("_value:string b:int", "", 2), fault.ColumnConflict},
		{k.Name(), "", rows("_headers:json", `{"a":"b"}`), fault.SinkRejected},
		{k.Name(), `,"create_topic":false`, rows("a:int", 1), fault.SinkFailed},
		{k.Name(), `,"format":"avro"` + avro, rows("a:int", 1), fault.SinkDrift},
		{k.Topic(1, "cleanup.policy", "compact"), "", rows("a:int", 1), fault.SinkRejected},
	} {
		_, err := connectortest.Write(t.Context(), newSink(t, at(k, c.topic)+c.settings), c.batch)
		connectortest.WantCode(t, err, c.code)
	}
	_, err := newSink(t, at(k, "t")+`,"positions_topic":"`+k.Topic(1)+`"`).Open(t.Context(), resuming("p"))
	equal(t, connectortest.WantCode(t, err, fault.SinkFailed).ConfigPath, "/positions_topic")
}

func TestAKeyIsSpeltAlikeWhateverTheOtherRowsHold(t *testing.T) {
	t.Parallel()
	k := kafkatest.New(t)
	topic, mixed := k.Topic(1), connectortest.Batch(t, "*id:json", []any{`"a"`}, []any{"1"})
	mixed.Schema.Fields[0].Mixed = true
	_, err := connectortest.Write(t.Context(), newSink(t, at(k, topic)), connectortest.Batch(t, "*id:string", []any{"a"}), mixed)
	must(t, err)
	equal(t, kafkatest.Shown(k.Messages(topic)), []string{"`a` `{\"id\":\"a\"}`", "`a` `{\"id\":\"a\"}`", "`1` `{\"id\":1}`"})
}

package test

import (
	"crypto/tls"
	"crypto/x509"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/kafkatest"
)

func TestKafkaLogsInOverTLS(t *testing.T) {
	w := newWorkspace(t)
	pool := func(name string) *x509.CertPool {
		pool := x509.NewCertPool()
		pool.AppendCertsFromPEM([]byte(w.get(name)))
		return pool
	}
	server, client := w.certify(""), w.certify("client")
	k := kafkatest.NewFake(t, []kgo.Opt{kgo.SASL(plain.Auth{User: "plain", Pass: "pass word"}.AsMechanism()), kgo.DialTLSConfig(&tls.Config{RootCAs: pool("cert.pem"), Certificates: []tls.Certificate{client}})},
		kfake.TLS(&tls.Config{Certificates: []tls.Certificate{server}, ClientCAs: pool("clientcert.pem"), ClientAuth: tls.RequireAndVerifyClientCert}), kfake.EnableSASL(), kfake.EnableACLs(),
		kfake.Superuser("PLAIN", "plain", "pass word"), kfake.Superuser("SCRAM-SHA-256", "scram-sha-256", "pass word"), kfake.Superuser("SCRAM-SHA-512", "scram-sha-512", "pass word"),
		kfake.User("PLAIN", "reader", "pass word", kfake.ACL{Resource: kmsg.ACLResourceTypeTopic, Name: "in", Pattern: kmsg.ACLResourcePatternTypeLiteral, Operation: kmsg.ACLOperationRead, Allow: true}))
	k.Send(k.Create("in", 1), kafkatest.Numbered(0, 1, 2)...)
	const verified, certified = ", ca_cert: '${file:cert.pem}'", ", client_cert: '${file:clientcert.pem}', client_key: '${file:clientkey.pem}'"
	login := func(sasl, name, password string) string {
		return ", sasl: " + sasl + ", username: " + name + ", password: " + password
	}
	for _, sasl := range []string{"plain", "scram-sha-256", "scram-sha-512"} {
		access := verified + certified + login(sasl, sasl, "pass word")
		config := pipeline(topicOf(k, "in")+access, topicOf(k, sasl)+access)
		w.good(w.ask(config, "doctor", "-"))
		w.equal([]any{w.good(w.ask(config, "run", "-")).Summary.Written, len(k.Messages(sasl))}, []any{2, 2})
	}
	preview := func(access string) answer {
		return w.ask(pipeline(topicOf(k, "in")+", timeout: 200ms"+access, toLog), "preview", "-")
	}
	right := login("plain", "plain", "pass word")
	w.good(preview(", insecure_skip_verify: true" + certified + right))
	w.equal(w.refused(preview(certified+right), fault.SourceDenied).ConfigPath, "/source/ca_cert")
	// The stand-in hangs up on a wrong password, where Kafka answers.
	for _, access := range []string{right, verified + right, verified + certified, verified + certified + login("scram-sha-256", "scram-sha-256", "wrong")} {
		refusal := preview(access).Error
		w.equal([]any{access, refusal.Code.Describe().Exit, refusal.Suggestion != ""}, []any{access, fault.ExitUnavailable, true})
	}

	reader := verified + certified + login("plain", "reader", "pass word")
	w.contains(w.good(w.ask(pipeline(topicOf(k, "in")+reader, toLines), "run", "-")).text, "may not use the group")
	w.refused(w.ask(pipeline(topicOf(k, "plain")+reader, toLog), "preview", "-"), fault.SourceDenied)
	for _, command := range []string{"doctor", "run"} {
		w.refused(w.ask(pipeline("type: generator", topicOf(k, "in")+reader), command, "-"), fault.SinkDenied)
	}
}

func TestKafkaBrokersThatTheClusterNamesAreScreenedToo(t *testing.T) {
	w, k := newWorkspace(t), kafkatest.NewFake(t, nil)
	topic := k.Topic(1)
	k.Send(topic, kafkatest.Numbered(0, 1, 1)...)
	w.must(k.Fake.MoveTopicPartition(topic, 0, 1))
	source := "type: kafka, " + kafkatest.Settings(k.Brokers[:1]) + ", topic: " + topic
	preview := func(source string, hosts ...string) answer {
		flags := []string{"--auth-token", strings.Repeat("t", 32)}
		for _, host := range hosts {
			flags = append(flags, "--allow-host", host)
		}
		server := (&workspace{T: t, dir: t.TempDir()}).serveStrictly(flags...)
		w.put("token", flags[1])
		return w.ask(pipeline(source, toLog), "preview", "-", "--api-address", server.address, "--api-token-file", "token")
	}
	w.refused(preview(source, k.Brokers[0]), fault.TrustHost)
	w.good(preview(source, k.Brokers...))
	w.equal(w.refused(preview(source+", format: avro, schema_registry: "+w.registry().URL(), k.Brokers...), fault.TrustHost).ConfigPath, "/source/schema_registry")
}

func TestKafkaAConnectionsStreamsAndMasksHold(t *testing.T) {
	w, k := onKafka(t)
	people, pay := k.Topic(1), k.Topic(1)
	first := keyed(maskedValue, `{"id":1,"email":"`+maskedValue+`"}`)
	first.Headers = []kgo.RecordHeader{{Key: "from", Value: []byte(maskedValue)}}
	k.Send(people, first, keyed("2", `{"email":"`+maskedValue+`"`))
	connect := func(more string) {
		w.put("penstock.yaml", "connections: {bus: {type: kafka, "+k.Settings()+", access: read-write, streams: ["+people+"], mask_key: "+strings.Repeat("k", 32)+", "+more+"}}")
	}
	connect("mask: {email: hash}")
	source, a := "connection: bus, topic: "+people, w.agent()
	config := pipeline(source, toLines) + "dlq: {max: 5}\n"
	for _, tool := range []string{"preview", "dry_run", "doctor", "discover"} {
		w.lacks(a.call(tool, arguments{"config": config}).text, maskedValue, pay, k.Brokers[0])
	}
	for _, setting := range []string{"brokers: [localhost]", "group: theirs", "format: raw", "metadata: [key]", "key_column: k", "schema_registry: 'http://localhost'", "insecure_skip_verify: true"} {
		w.refused(a.call("preview", arguments{"config": pipeline(source+", "+setting, toLog)}), fault.TrustOverride)
	}
	w.refused(a.call("preview", arguments{"config": pipeline("connection: bus, topic: "+pay, toLog)}), fault.TrustStream)
	w.refused(w.ask(pipeline("type: generator", "connection: bus, topic: "+pay), "run", "-"), fault.TrustStream)
	w.good(w.ask(config, "run", "-"))
	w.lacks(w.get("out.jsonl")+w.ask("", "dlq", "list", "p").text, maskedValue, "_key", "_headers")

	// Messages that only lack the column pass. One that has a new column in its place does not.
	k.Send(people, tombstone(maskedValue), keyed("3", `{"id":3}`))
	w.equal(w.good(w.ask(config, "run", "-")).Summary.Written, 2)
	k.Send(people, keyed("4", `{"id":4,"email":"x"}`), keyed("5", `{"id":5,"contact":"`+maskedValue+`"}`), keyed("6", `{"note":""}`))
	w.refused(w.ask(config, "run", "-"), fault.TrustMask)
	connect("mask: {email: hash, contact: redact, _key: hash}")
	w.refused(w.ask(config, "run", "-"), fault.TrustMask)
	connect("mask: {email: hash, contact: redact, _key: hash}, columns: {note: string}")
	w.good(w.ask(config, "run", "-"))
	w.good(w.ask(config, "run", "-", "--resync"))
	w.contains(w.get("out.jsonl"), `"contact":"***"`, `"_key":"`)
	w.lacks(w.get("out.jsonl"), maskedValue)

	connect("format: raw, mask: {email: hash}")
	w.refused(a.call("preview", arguments{"config": config}), fault.TrustMask)
}

func TestKafkaMasksHoldForDebeziumsKeysAndOldRows(t *testing.T) {
	w, k := onKafka(t)
	topic, row := k.Topic(1), `{"email":"`+maskedValue+`"}`
	deleted := keyed(row, `{"op":"d","before":`+row+`}`)
	deleted.Headers = []kgo.RecordHeader{{Key: "__debezium.newkey", Value: []byte(row)}}
	k.Send(topic, keyed(row, `{"op":"u","before":`+row+`,"after":`+row+`}`), deleted, tombstone(row))
	w.put("penstock.yaml", "connections: {bus: {type: kafka, "+k.Settings()+", format: debezium, mask: {email: redact}}}")
	w.equal(w.good(w.ask(pipeline("connection: bus, topic: "+topic, toLines), "run", "-")).Summary.Written, 2)
	w.equal(strings.Count(w.get("out.jsonl"), `{"email":"***","_op"`), 2)
}

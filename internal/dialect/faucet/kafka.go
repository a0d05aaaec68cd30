package faucet

import (
	"cmp"
	"strings"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/dialect"
)

// cluster starts a native block with the brokers and the login.
func (k *keys) cluster(entry *setting.Value) dialect.Block {
	k.need("brokers")
	k.refuse("Use the keys for what it sets, if there are any.", "extra_client_config")
	k.tuning("batch_size=1000")
	native := typed(entry, "kafka").Set("brokers", k.text("brokers"))
	if auth := k.value("auth"); auth != nil {
		k.open(auth).brokerLogin(native)
	}
	return native
}

func (k *keys) brokerLogin(native dialect.Block) {
	kind := k.variant([]string{"none", "sasl_plain", "sasl_scram", "ssl", "sasl_ssl"})
	if kind == "none" || kind == "" {
		return
	}
	switch config := k.block("config"); kind {
	case "sasl_ssl":
		config.need("sasl", "ssl")
		for _, layer := range []string{"sasl", "ssl"} {
			if v := config.value(layer); v != nil {
				k.open(v).brokerLogin(native)
			}
		}
	case "ssl":
		config.refuse("Store the key unencrypted.", "key_password")
		native.Set("ca_cert", config.contentOf("ca_path")).Set("client_cert", config.contentOf("cert_path")).Set("client_key", config.contentOf("key_path"))
	default:
		config.need("username", "password")
		if native.SetText("sasl", "plain"); kind == "sasl_scram" {
			config.need("mechanism")
			native.SetText("sasl", "scram-sha-"+strings.TrimPrefix(config.choice("mechanism", "sha256", "sha512"), "sha"))
		}
		native.Set("username", config.text("username")).Set("password", config.text("password"))
	}
}

// messageFormat gives "" if the key is missing.
func (k *keys) messageFormat(name string, supported ...string) string {
	if k.value(name) == nil {
		return ""
	}
	others := []string{"confluent_avro", "confluent_protobuf", "confluent_json_schema"}
	if len(supported) == 1 {
		others = append(others, map[string]string{"json": "raw_string", "raw_string": "json"}[supported[0]], "bytes")
	}
	return k.block(name).variant(supported, others...)
}

func (c sourceConfig) kafka() source {
	c.need("topics", "group_id")
	c.tuning("idle_timeout", "poll_timeout", "session_timeout")
	c.refuse("Use a dlq, which keeps such messages.", "on_decode_error=fail")
	c.unusual([]string{"max_messages"}, func(_ string, v *setting.Value) {
		c.differs(v, "a run reads all the messages that are there when it starts").Suggest("Remove it.")
	})
	c.differs(c.entry, "a message without a value also gets the column _tombstone or, if the sink upserts, deletes its key's row").Suggest("Nothing, unless the topics have such messages.")
	start := map[string]string{"latest": "group_or_latest", "earliest": "group"}[c.choice("auto_offset_reset", "latest", "earliest")]
	native := c.cluster(c.entry).Set("topics", listOf(c.where("topics"), c.texts("topics"))).Set("group", c.text("group_id")).SetText("start", start)

	value, key := cmp.Or(c.messageFormat("value_format", "json", "raw_string", "bytes"), "json"), c.messageFormat("key_format", "json", "raw_string", "bytes")
	native.SetText("format", "text").SetText("key_format", "string")
	if value == "bytes" {
		native.SetText("format", "raw")
	}
	if key == "bytes" {
		native.SetText("key_format", "bytes")
	}
	decoded := func(column, format string) string {
		if format == "json" {
			return "fromJSON($env?." + column + ")"
		}
		return "string($env?." + column + ")"
	}
	envelope := dialect.NewBlock(c.entry).SetText("key", decoded("_key", key)).SetText("value", decoded("_value", value)).
		SetText("topic", "_topic").SetText("partition", "_partition").SetText("offset", "_offset").
		SetText("timestamp", `int(seconds(_timestamp - timestamptz("1970-01-01T00:00:00Z")) * 1000)`).
		SetText("headers", "fromPairs(map($env?._headers ?? [], [.key, .value ?? .base64]))")
	metadata, kept := dialect.List(c.entry), dialect.List(c.entry)
	for _, entry := range envelope.Entries {
		if kept.Items = append(kept.Items, dialect.Text(c.entry, entry.Key)); entry.Key != "value" {
			metadata.Items = append(metadata.Items, dialect.Text(c.entry, entry.Key))
		}
	}
	return source{native: native.Set("metadata", metadata).Value, resumes: true, replays: true,
		steps: []*setting.Value{typed(c.entry, "set").Set("columns", envelope.Value).Value, typed(c.entry, "select").Set("columns", kept).Value}}
}

func (c sinkConfig) kafka() dialect.Block {
	c.need("topic")
	c.tuning("acks=all", "idempotent=true", "linger", "message_timeout", "max_in_flight", "queue_full_backoff", "queue_full_max_retries",
		"exactly_once", "transactional_id_prefix", "commit_token_topic", "commit_token_topic_partitions", "commit_token_topic_replication")
	c.refuse(goNative, "partition_path", "headers_path", "value_schema", "key_schema")
	c.messageFormat("value_format", "json")
	c.messageFormat("key_format", "raw_string")
	native := c.cluster(c.entry).Set("compression", cmp.Or(c.text("compression"), dialect.Text(c.at, "none")))
	if topic := c.block("topic"); topic.variant([]string{"fixed"}, "from_path") != "" {
		topic.need("name")
		native.Set("topic", topic.text("name"))
	}
	key, keyless := c.topLevel("key_path"), c.choice("on_key_error", "fail", "round_robin", "skip")
	if key == nil {
		return native
	}
	// A native sink sends a row without a key as a message without one.
	switch hasKey := cellOf(key.Text) + " != nil"; {
	case keyless == "round_robin":
	case c.guards == nil:
		c.unsupported(key, "here, a record without the key can only be sent without one").Suggest("Set on_key_error: round_robin.")
	case keyless == "skip":
		*c.guards = steps{filterStep(key, hasKey)}
	default:
		*c.guards = steps{checkStep(key, hasKey, "there is no "+key.Text+" for the message's key", false)}
	}
	return native.Set("key", dialect.List(key, key))
}

package kafka

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

type sinkSettings struct {
	address
	Topic      setting.Template    `json:"topic" plain:"true" default:"${stream}" scaffold:"true" example:"orders" doc:"The topic to write. ${stream} stands for the stream's name."`
	Format     valueFormat         `json:"format" plain:"true" default:"json" doc:"What a value holds. text and raw write the rows' one column. connect is JSON with Kafka Connect's schema beside it, and debezium has changes in that form."`
	Write      connector.WriteMode `json:"write" plain:"true" enum:"append,upsert,delete" example:"upsert" doc:"append adds a message for each row. upsert keeps the topic a table of its keys, with tombstones for deletes, and is the default for changes in Debezium's format. delete sends a tombstone for each row."`
	Key        []string            `json:"key" plain:"true" example:"[id]" doc:"The columns that make a message's key, which picks its partition. Left out, it is the source's key, or else _key."`
	KeyFormat  keyFormat           `json:"key_format" plain:"true" doc:"How a key is written. By default a format with a schema gives its keys one too; otherwise one column is written as it is, and several as a JSON object."`
	Decimals   string              `json:"decimals" plain:"true" enum:"precise,string" default:"precise" doc:"In a format with a schema: precise uses its decimal type where a column has a fixed scale. string writes text, which can also be NaN."`
	WithSchema bool                `json:"with_schema" plain:"true" default:"true" doc:"debezium: put the schema beside each key and value. Without it a reader must be told the types."`

	Create      bool                  `json:"create_topic" address:"true" default:"true" doc:"Create a topic that is missing."`
	Partitions  int                   `json:"partitions" min:"1" max:"10000" example:"6" doc:"How many a new topic gets. By default the brokers decide."`
	Replicas    int                   `json:"replication_factor" min:"1" max:"100" example:"3" doc:"How many copies a new topic gets. By default the brokers decide."`
	TopicConfig setting.Pairs[string] `json:"topic_config" example:"{cleanup.policy: compact}" doc:"Kafka's own settings for a new topic."`

	Compression     string `json:"compression" plain:"true" enum:"none,gzip,snappy,lz4,zstd" default:"snappy" doc:"How batches are compressed."`
	MaxMessageBytes int    `json:"max_message_bytes" plain:"true" min:"1024" max:"67108864" example:"1048588" formerly:"batch_bytes,batchBytes" doc:"The largest message, and batch, before compression. A larger row is refused. By default the topic's max.message.bytes."`
	Timeout         string `json:"transaction_timeout" default:"10m" doc:"How long sending one commit may take, and so how long a run that dies in it can hold up the topic's readers. Brokers allow 15m by default."`
	Prefix          string `json:"transactional_prefix" address:"true" default:"penstock." maxbytes:"100" doc:"What the transactional id starts with, before the pipeline's name."`
	PositionsTopic  string `json:"positions_topic" address:"true" default:"_penstock_positions" doc:"The compacted topic that keeps the pipelines' positions."`
}

// Sink writes topics.
func Sink() connector.Definition[connector.Sink] {
	info := connector.Info{Name: system, Tier: connector.Tested, Description: "Writes Kafka topics in transactions, as JSON, text, raw bytes, Avro or Debezium's changes, partitioned by key."}
	return connector.Define(info, func(settings sinkSettings, env *connector.Env) (connector.Sink, error) {
		site, findings := newSite(settings.address, env, sinkSide)
		s := &sink{site: site, settings: settings, owner: rand.Text()}
		s.timeout = setting.Duration("transaction_timeout", settings.Timeout, 100*time.Millisecond, &findings)
		site.checkRegistry(settings.Format, settings.KeyFormat, &findings)
		return s, append(findings, s.check()...).Err()
	})
}

type sink struct {
	*site
	settings sinkSettings
	timeout  time.Duration
	// owner marks its commits, and opened has the last offset of the positions that each transactional id found.
	// Opening again after a failure must not take the topics back from a later run.
	owner  string
	opened sync.Map
}

func (s *sink) check() (findings fault.List) {
	if refusal := s.checkTopic(s.settings.Topic.For("stream")); refusal != nil {
		findings = append(findings, refusal)
	}
	if refusal := checkTopicName(s.settings.PositionsTopic, ""); refusal != nil {
		findings = append(findings, refusal.At("positions_topic"))
	}
	if s.timeout > 24*time.Hour {
		findings = append(findings, fault.New(fault.FieldInvalid, "transaction_timeout is more than a day").At("transaction_timeout").Suggest("Give at most 24h."))
	}
	for i, name := range s.settings.Key {
		if slices.Index(s.settings.Key, name) < i {
			findings = append(findings, fault.New(fault.FieldInvalid, "key names %s twice", fault.Quote(name)).At("key", strconv.Itoa(i)).Suggest("Name each column once."))
		}
	}
	if !s.settings.WithSchema && s.settings.Format != debeziumValues {
		findings = append(findings, fault.New(fault.FieldInvalid, "with_schema is only for format: debezium").At("with_schema").Suggest("Leave it out."))
	}
	return findings
}

func (s *sink) checkTopic(name string) *fault.Error {
	if name == s.settings.PositionsTopic || strings.HasPrefix(name, "_penstock_") || strings.HasPrefix(name, "__") {
		return fault.New(fault.FieldInvalid, "the topic %s is Penstock's or the cluster's own", fault.Quote(name)).At("topic").Suggest("Choose another name.")
	}
	return checkTopicName(name, "")
}

// admit returns the name of a stream's topic.
func (s *sink) admit(stream string) (string, error) {
	name := s.settings.Topic.For(stream)
	if refusal := s.env.Admit(*objectOf(name)); refusal != nil {
		return "", refusal.At("topic")
	} else if refusal := s.checkTopic(name); refusal != nil {
		return "", refusal
	}
	return name, nil
}

func (s *sink) Mode(read connector.ReadMode) connector.WriteMode {
	if read == connector.CDC && s.settings.Format.debezium() {
		return cmp.Or(s.settings.Write, connector.Upsert)
	}
	return cmp.Or(s.settings.Write, connector.Append)
}

func (*sink) Resumes() bool { return true }

func (s *sink) Target(stream record.Object) string { return s.settings.Topic.For(stream.Name) }

func (s *sink) Key() []string { return s.settings.Key }

func (s *sink) Place() string {
	return "kafka " + strings.Join(slices.Sorted(slices.Values(s.seeds)), ",")
}

func (*sink) Contended() bool { return false }

// transactionalID is the same for the writers that must fence each other, and for no others.
func (s *sink) transactionalID(request connector.OpenRequest) string {
	id := sha256.Sum256(fmt.Appendf(nil, "%q %q", request.Part, s.settings.Topic.For("${stream}")))
	return fmt.Sprintf("%s%s.%.6x", s.settings.Prefix, cmp.Or(request.Pipeline, s.owner), id)
}

func (s *sink) codec() kgo.CompressionCodec {
	switch s.settings.Compression {
	case "gzip":
		return kgo.GzipCompression()
	case "snappy":
		return kgo.SnappyCompression()
	case "lz4":
		return kgo.Lz4Compression()
	case "zstd":
		return kgo.ZstdCompression()
	}
	return kgo.NoCompression()
}

func (s *sink) Open(ctx context.Context, request connector.OpenRequest) (connector.Writer, error) {
	return s.open(ctx, request, nil)
}

func (s *sink) Rehearse(ctx context.Context, request connector.OpenRequest, report func(connector.Effect)) (connector.Writer, error) {
	return s.open(ctx, request, report)
}

func (s *sink) open(ctx context.Context, request connector.OpenRequest, report func(connector.Effect)) (connector.Writer, error) {
	w := &writer{sink: s, request: request, mode: s.Mode(request.Read), id: s.transactionalID(request), report: report,
		targets: map[string]*target{}, streams: map[string]*stream{}}
	if request.Tolerant && w.mode == connector.Append && request.Read == connector.CDC && s.settings.Format.debezium() {
		request.Warn(fault.New(fault.DLQHeld, "under append, a dead letter that is replayed comes after the later changes to its row, and readers would apply it last").
			At("write").Suggest("Leave write out, so that later changes supersede their letters."))
	}
	var options []kgo.Opt
	if report == nil {
		options = []kgo.Opt{kgo.TransactionalID(w.id), kgo.TransactionTimeout(s.timeout), kgo.ProducerBatchCompression(s.codec()),
			kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil)), kgo.ProducerBatchMaxBytesFn(w.batchBytes), kgo.StopProducerOnDataLossDetected()}
	}
	var err error
	if w.cluster, err = s.connect(options...); err != nil {
		return nil, err
	}
	if err := w.start(ctx); err != nil {
		_ = w.Close() // it holds nothing yet
		return nil, err
	}
	return w, nil
}

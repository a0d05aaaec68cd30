package kafka

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
)

// system is also the Native one of a column that came from a key with members or a schema. Its name is that key's format.
const system = "kafka"

type sourceSettings struct {
	address
	Topic  string             `json:"topic" plain:"true" scaffold:"true" example:"orders" doc:"The topic to read. Give one of topic and topics."`
	Topics []string           `json:"topics" plain:"true" example:"[orders, \"shop.*\"]" doc:"Names or globs of topics, each read as its own stream. A glob leaves out names that start with an underscore."`
	Read   connector.ReadMode `json:"read" plain:"true" enum:"incremental,cdc,full" doc:"incremental, the default, reads each message once, as a row. cdc takes them for changes to the rows of their keys, and is the default for Debezium. full reads the whole topic on every run."`
	Start  string             `json:"start" plain:"true" enum:"earliest,latest,group,group_or_latest" default:"earliest" doc:"Where a topic without a position starts. group takes over from the offsets that group has committed, and starts a partition without one at its beginning; group_or_latest, at its end."`
	decoding
	Group  string `json:"group" address:"true" maxbytes:"255" example:"orders-copy" formerly:"group_id,groupID,group.id,consumer_group" doc:"The consumer group that is told the offsets, for lag tools. It is never joined. By default penstock. and the pipeline's name."`
	Commit bool   `json:"commit_offsets" address:"true" default:"true" doc:"Tell the group how far the sink has got."`
	Poll   string `json:"poll" plain:"true" default:"5s" doc:"How often a read that follows looks for new partitions and topics. Messages come at once."`
}

// Source reads topics.
func Source() connector.Definition[connector.Source] {
	info := connector.Info{Name: system, Tier: connector.Tested, Description: "Reads Kafka topics as JSON, text, raw bytes, Avro or Debezium's changes, with keys, headers and tombstones."}
	return connector.Define(info, func(settings sourceSettings, env *connector.Env) (connector.Source, error) {
		site, findings := newSite(settings.address, env, sourceSide)
		s := &source{site: site, settings: settings, poll: setting.Duration("poll", settings.Poll, 10*time.Millisecond, &findings)}
		s.decoder = newDecoder(site, settings.decoding, s.ReadMode(), &findings)
		return s, append(findings, s.check()...).Err()
	})
}

type source struct {
	*site
	settings sourceSettings
	decoder  *decoder
	poll     time.Duration
}

const globs = "*?[]^"

func isGlob(name string) bool { return strings.ContainsAny(name, globs) }

func (s *source) check() (findings fault.List) {
	switch topic, topics := s.settings.Topic, s.settings.Topics; {
	case topic == "" && len(topics) == 0:
		findings = append(findings, nothingPicked())
	case topic != "" && len(topics) > 0:
		findings = append(findings, fault.New(fault.FieldInvalid, "topic and topics cannot be used together").At("topics").Suggest("Keep one of them."))
	case isGlob(topic):
		findings = append(findings, fault.New(fault.FieldInvalid, "topic takes no glob").At("topic").Suggest("List it under topics."))
	case topic != "":
		if refusal := checkTopicName(topic, ""); refusal != nil {
			findings = append(findings, refusal)
		}
	}
	for i, name := range s.settings.Topics {
		refusal := checkTopicName(name, globs)
		if _, err := path.Match(name, ""); err != nil {
			refusal = fault.New(fault.FieldInvalid, "%s is not a valid glob", fault.Quote(name)).Suggest("Close its brackets.")
		}
		if refusal != nil {
			findings = append(findings, refusal.At("topics", strconv.Itoa(i)))
		}
	}
	if s.settings.Format.debezium() && s.ReadMode() != connector.CDC {
		findings = append(findings, fault.New(fault.FieldInvalid, "Debezium's messages are changes, so read must be cdc").At("read").
			Suggest("Leave read out. For a log of the changes, set write to append on the sink."))
	}
	if s.startsAtGroup() && s.settings.Group == "" {
		findings = append(findings, fault.New(fault.FieldRequired, "start: %s needs the group's name", s.settings.Start).At("group").Suggest("Add group."))
	}
	return findings
}

func (s *source) startsAtGroup() bool { return strings.HasPrefix(s.settings.Start, "group") }

func nothingPicked() *fault.Error {
	return fault.New(fault.FieldRequired, "one of topic and topics is required").At("topic").Suggest("Add topic. discover lists them.")
}

func (s *source) Streams() []string {
	if s.settings.Topic != "" {
		return []string{s.settings.Topic}
	}
	return s.settings.Topics
}

func (s *source) ReadMode() connector.ReadMode {
	if s.settings.Format.debezium() {
		return cmp.Or(s.settings.Read, connector.CDC)
	}
	return cmp.Or(s.settings.Read, connector.Incremental)
}

func (s *source) pickedBy() string {
	if s.settings.Topic != "" {
		return "topic"
	}
	return "topics"
}

func (s *source) matches(name string) bool {
	return slices.ContainsFunc(s.Streams(), func(pattern string) bool {
		matched, _ := path.Match(pattern, name) // the constructor has checked it
		return pattern == name || (matched && (name[0] != '_' || pattern[0] == '_'))
	})
}

// offered lists the topics that the Env admits.
func (s *source) offered(ctx context.Context, c *cluster) ([]*topic, error) {
	topics, err := c.topics(ctx, nil)
	return slices.DeleteFunc(topics, func(t *topic) bool { return s.env.Admit(*objectOf(t.name)) != nil }), err
}

// selected returns the topics that the settings pick, but for those to skip. One that is named must be there.
func (s *source) selected(ctx context.Context, c *cluster, skipped func(string) bool) (topics []*topic, err error) {
	if len(s.Streams()) == 0 {
		return nil, nothingPicked()
	} else if slices.ContainsFunc(s.Streams(), isGlob) {
		if topics, err = s.offered(ctx, c); err != nil {
			return nil, err
		}
		if topics = slices.DeleteFunc(topics, func(t *topic) bool { return !s.matches(t.name) }); len(topics) == 0 && !slices.ContainsFunc(s.Streams(), func(name string) bool { return !isGlob(name) }) {
			return nil, s.notFound(ctx, c, strings.Join(s.Streams(), ", "))
		}
	}
	for _, name := range s.Streams() {
		if isGlob(name) || skipped(name) || slices.ContainsFunc(topics, func(t *topic) bool { return t.name == name }) {
			continue
		} else if refusal := s.env.Admit(*objectOf(name)); refusal != nil {
			return nil, ofStream(refusal.At(s.pickedBy()), name)
		}
		t, err := c.topic(ctx, name)
		if t == nil {
			return nil, err
		} else if t.missing() {
			err = s.notFound(ctx, c, name)
		}
		if err != nil {
			return nil, ofStream(err, name)
		}
		topics = append(topics, t)
	}
	return slices.DeleteFunc(topics, func(t *topic) bool { return skipped(t.name) }), nil
}

func (s *source) notFound(ctx context.Context, c *cluster, name string) error {
	topics, _ := s.offered(ctx, c) // they only serve as a hint
	var names []string
	for _, t := range topics {
		if t.name[0] != '_' {
			names = append(names, t.name)
		}
	}
	refusal := fault.New(fault.SourceNotFound, "there is no topic %s", fault.Quote(name)).At(s.pickedBy())
	if len(names) == 0 {
		return refusal.Suggest("Create it. The cluster has no topics that this login may see.")
	}
	return refusal.Suggest("%s", fault.Choose(name, names))
}

func (s *source) Read(ctx context.Context, request connector.ReadRequest, out connector.Output) error {
	if request.Stream != "" && !s.matches(request.Stream) {
		return fault.New(fault.NotFound, "the source has no stream %s", fault.Quote(request.Stream)).Suggest("%s", fault.Choose(request.Stream, s.Streams()))
	}
	c, err := s.connect()
	if err != nil {
		return err
	}
	defer c.Close()
	defer s.registry.release()
	r := &reading{source: s, cluster: c, ReadRequest: request, out: out}
	topics, err := s.selected(ctx, c, r.skips)
	switch {
	case err != nil:
		return err
	case request.Stream != "" && len(topics) == 0:
		return fault.New(fault.NotFound, "the source has no stream %s", fault.Quote(request.Stream)).Suggest("discover lists the topics.")
	case request.Sync != nil:
		return r.sync(ctx, topics)
	}
	for i := 0; i < len(topics) && err == nil; i++ {
		r.feeds = nil
		if err = r.open(ctx, topics[i], false); err == nil {
			err = r.move(ctx)
		}
	}
	return err
}

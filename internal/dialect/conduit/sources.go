package conduit

import (
	"cmp"
	"strings"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/dialect"
)

const streamName = "${stream}"

// feed is a native source, and the steps that make records of its rows.
type feed struct {
	connector
	arrival
	source dialect.Block
	wrap   []dialect.Block
}

// feeds has several only for a generator with collections. Place tells a pipeline's sources apart.
func (c *connector) feeds(place int) []*feed {
	switch c.plugin {
	case "generator":
		return c.generatorFeeds(place)
	case "file":
		return []*feed{c.fileFeed()}
	case "postgres":
		return []*feed{c.postgresFeed()}
	case "kafka":
		return []*feed{c.kafkaFeed()}
	case "s3":
		return []*feed{c.s3Feed()}
	}
	c.refusePlugin("source", "file", "generator", "kafka", "postgres", "s3")
	return nil
}

func (c *connector) refusePlugin(kind string, known ...string) {
	if c.plugin != "" && !hasVariable(c.plugin) {
		c.at("plugin").unsupported("%s is not one of Conduit's built-in %ss, and its other plugins cannot be loaded", fault.Quote(c.plugin), kind).
			Suggest("%s For another system, write a native file: list_connectors has the connectors.", fault.Choose(c.plugin, known))
	}
}

// wrapper starts the step that makes records. Metadata has names and expressions in turn.
func (c *connector) wrapper(metadata ...string) dialect.Block {
	entries := c.block().SetText("conduit.source.connector.id", quoted(c.id))
	for i := 0; i < len(metadata); i += 2 {
		entries.SetText(metadata[i], metadata[i+1])
	}
	return c.typed("opencdc_wrap").Set("metadata", entries.Value)
}

// nanoseconds is the expression for a time as Conduit's metadata has it.
func nanoseconds(moment string) string {
	return `int(seconds(` + moment + ` - timestamptz("1970-01-01T00:00:00Z")) * 1000000000)`
}

type fileSourceKeys struct {
	sourceSDK
	Path string `json:"path" required:"true" example:"./example.in"`
}

func (c *connector) fileFeed() *feed {
	keys := decode[fileSourceKeys](c.settings)
	c.settings.checkSDK()
	source := c.typed("file").Set("path", c.settings.at("path").copy()).SetText("format", "text").SetText("compression", "none").
		SetText("read", "incremental").SetText("poll", "250ms").SetText("last_row", "take").SetText("on_replace", "read")
	return &feed{connector: *c, source: source, wrap: []dialect.Block{c.wrapper("file.path", quoted(keys.Path)).SetText("payload", "_value")}}
}

type postgresSourceKeys struct {
	sourceSDK
	URL          string `json:"url" required:"true" secret:"true" example:"$DATABASE_URL"`
	Tables       string `json:"tables"`
	Table        string `json:"table"`
	SnapshotMode string `json:"snapshotMode" enum:"initial,never"`
	FetchSize    int64  `json:"snapshot.fetchSize"`
	CDCMode      string `json:"cdcMode" enum:"auto,logrepl"`
	Slot         string `json:"logrepl.slotName"`
	Publication  string `json:"logrepl.publicationName"`
	AutoCleanup  bool   `json:"logrepl.autoCleanup"`
	Avro         bool   `json:"logrepl.withAvroSchema"`
}

func (c *connector) postgresFeed() *feed {
	keys, at := decode[postgresSourceKeys](c.settings, "snapshotMode"), c.settings.at
	c.settings.checkSDK()
	for key, usual := range map[string]string{"logrepl.slotName": "conduitslot", "logrepl.publicationName": "conduitpub"} {
		at(key).unused("Penstock makes a slot and a publication of its own, and neither uses nor drops Conduit's", usual)
	}
	at("snapshot.fetchSize").unused("a snapshot is streamed", "50000")
	at("logrepl.autoCleanup").unused("removing the pipeline drops its slot and publication", "true")
	source := c.typed("postgres").Set("url", at("url").copy()).Set("tables", c.settings.names("tables", "table", cmp.Or(keys.Tables, keys.Table))).SetText("read", "cdc")
	if keys.SnapshotMode == "never" {
		source.Set("snapshot", dialect.Bool(at("snapshotMode").near, false))
	}
	return &feed{*c, arrival{streamName, true}, source, []dialect.Block{c.wrapper(collectionKey, streamName)}}
}

// names makes the list that a required setting holds, under its present key or its older one.
func (n node) names(key, older, text string) *setting.Value {
	at := n.at(key)
	switch {
	case at.given() && n.at(older).given():
		n.at(older).invalid("%s is the older name of %s, which is given too", older, key).Suggest("Keep %s.", key)
	case n.at(older).given():
		at = n.at(older)
	case !at.given():
		at.fail(fault.FieldRequired, "%s is required", key).Suggest("Add %s, with commas between the names.", key)
	}
	return at.list(eachWithDirectives(commaList(text))...)
}

type kafkaSourceKeys struct {
	sourceSDK
	kafkaKeys
	Topics        string `json:"topics"`
	Topic         string `json:"topic"`
	Group         string `json:"groupID"`
	FromBeginning bool   `json:"readFromBeginning"`
	CommitDelay   string `json:"commitOffsetsDelay"`
	CommitSize    int64  `json:"commitOffsetsSize"`
	RetryJoin     bool   `json:"retryGroupJoinErrors"`
}

func (c *connector) kafkaFeed() *feed {
	keys, at := decode[kafkaSourceKeys](c.settings, "readFromBeginning", "saslMechanism"), c.settings.at
	c.settings.checkSDK()
	at("commitOffsetsDelay").unused("offsets are kept with the rows, and the group is told once a second", "5s")
	at("commitOffsetsSize").unused("offsets are kept with the rows, and the group is told once a second", "1000")
	at("retryGroupJoinErrors").unused("the group is never joined", "true")
	start, inGroup := "latest", "group_or_latest"
	if keys.FromBeginning {
		start, inGroup = "earliest", "group"
	}
	if keys.Group != "" {
		start = inGroup
	}
	source := c.kafka(keys.kafkaKeys).Set("topics", c.settings.names("topics", "topic", cmp.Or(keys.Topics, keys.Topic))).
		Set("group", at("groupID").copy()).Set("start", at("readFromBeginning").text(start)).
		SetText("format", "raw").Set("metadata", c.list("key", "headers", "timestamp"))
	wrap := c.wrapper(collectionKey, streamName, "opencdc.createdAt", nanoseconds("$env?._timestamp")).
		SetText("operation", `"create"`).SetText("key", "_key").SetText("payload", "_value").SetText("headers", "_headers")
	return &feed{*c, arrival{streamName, true}, source, []dialect.Block{wrap}}
}

type s3SourceKeys struct {
	sourceSDK
	s3Keys
	Poll string `json:"pollingPeriod" default:"1s"`
}

func (c *connector) s3Feed() *feed {
	keys := decode[s3SourceKeys](c.settings)
	c.settings.checkSDK()
	c.at("plugin").differs("each object, and each new version of one, is read as a snapshot record, without its own metadata. Deletes, and empty or hidden objects, are not read").
		Suggest("If the destination needs those, keep this pipeline in Conduit.")
	// A prefix need not end where a folder does.
	prefix := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "{", `\{`).Replace(keys.Prefix)
	source := c.s3().Set("path", c.settings.at("prefix").text(directives(prefix)+"{*,*/**}")).SetText("format", "raw").SetText("compression", "none").
		SetText("file_column", "_key").SetText("read", "incremental").Set("poll", c.settings.at("pollingPeriod").text(directives(keys.Poll))).SetText("on_replace", "read")
	return &feed{connector: *c, source: source, wrap: []dialect.Block{c.wrapper().SetText("operation", `"snapshot"`).SetText("key", "_key").SetText("payload", "_value")}}
}

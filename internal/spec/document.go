package spec

import (
	"sync"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/schedule"
	"github.com/penstock-io/penstock/internal/selection"
	"github.com/penstock-io/penstock/internal/trust"
)

// document is the top of a pipeline file.
type document struct {
	Name         string                             `json:"name" required:"true" maxbytes:"128" example:"orders" formerly:"id" doc:"Names the pipeline in its runs, and says which files are its own. Letters, digits, spaces and _ - ."`
	Description  string                             `json:"description" maxbytes:"8192" clamp:"true" example:"Paid orders" doc:"What the pipeline is for."`
	Status       string                             `json:"status" enum:"running,stopped" default:"running" doc:"The state to leave the pipeline in once it is deployed. A single run ignores it."`
	Schedule     *setting.Value                     `json:"schedule" example:"\"*/5 * * * *\"" doc:"When a deployed pipeline runs: a cron expression in UTC, or cron and timezone. Without it, it follows its source. A single run ignores it."`
	Params       setting.Pairs[param]               `json:"params" example:"{floor: {type: int, default: 0}}" doc:"Values that each run may supply, used as ${param.NAME}."`
	Kind         Kind                               `json:"kind" default:"pipeline" doc:"What the file is as a template: a whole pipeline, its source's or its sink's half, or an overlay."`
	Source       *setting.Value                     `json:"source" example:"{type: file, path: in.csv}" formerly:"input,from" doc:"Where rows come from: a connector's type or a connection, with its settings beside it. A pipeline has this or sources."`
	Sources      []*setting.Value                   `json:"sources" example:"[{id: eu, connection: eu, table: orders}]" doc:"Several sources, each with an id and perhaps transforms of its own."`
	Transforms   []*setting.Value                   `json:"transforms" example:"[{type: filter, where: amount > 0}]" formerly:"processors,steps" doc:"What is done to the rows, in order: each a transform's type, with its settings beside it."`
	Sink         *setting.Value                     `json:"sink" example:"{type: file, path: out.jsonl}" formerly:"destination,output,target,to" doc:"Where rows go: a connector's type or a connection, with its settings beside it. A pipeline has this or sinks."`
	Sinks        []*setting.Value                   `json:"sinks" example:"[{id: copy, type: sqlite, path: copy.db}]" doc:"Several sinks, each with an id, and perhaps from and transforms of its own."`
	Streams      []streamKeys                       `json:"streams" formerly:"matrix" example:"[{name: orders, key: [id]}]" doc:"Named streams, each with settings of its own. Without it the source's settings say what the streams are."`
	WriteAliases setting.Pairs[connector.WriteMode] `json:"write_aliases" enum:"append,overwrite,upsert,delete" example:"{overwrite: append}" doc:"For a write mode that a stream asks for and the sink lacks, the one that serves for it."`
	Concurrency  int                                `json:"concurrency" default:"4" min:"1" max:"64" doc:"How many independent streams or sinks run at once. Those that follow their source are not counted."`
	DLQ          *dlqKeys                           `json:"dlq" example:"{max: 100}" doc:"Keeps the rows that cannot be read, transformed or written as dead letters. Without it the first one fails its stream."`
	Retry        engine.Retry                       `json:"retry" example:"{attempts: 20}" doc:"How long a run outlasts a passing failure, such as a lost connection."`
}

type streamKeys struct {
	Name        string                `json:"name" required:"true" maxbytes:"128" example:"orders" formerly:"id" doc:"Names the stream, and by default its table at both ends. Letters, digits and _ - ."`
	Description string                `json:"description" maxbytes:"8192" clamp:"true" example:"One row for each order" doc:"What it holds."`
	Source      *setting.Value        `json:"source" example:"{table: orders}" doc:"Settings that are merged over the pipeline's source. Maps merge, and lists replace."`
	Sink        *setting.Value        `json:"sink" example:"{table: sales}" doc:"The same for the sink."`
	Key         []string              `json:"key" formerly:"primary_keys" example:"[id]" doc:"The columns that identify a row, in place of the source's."`
	Write       []connector.WriteMode `json:"write" enum:"append,overwrite,upsert,delete" example:"[upsert, append]" doc:"Write modes, of which it takes the first that the sink supports."`
	Tags        []string              `json:"tags" maxbytes:"128" example:"[core]" doc:"Words by which a selection may pick it."`
	Status      selection.Status      `json:"status" default:"active" doc:"mandatory always runs, active unless a selection picks others, and the rest only when it asks for them."`
	DependsOn   []string              `json:"depends_on" example:"[customers]" doc:"Streams that come first. If one fails, this is skipped."`
	Parent      string                `json:"parent" example:"orders" doc:"A stream for each of whose rows this is read, with ${parent.FIELD}."`
	Concurrency int                   `json:"concurrency" default:"4" min:"1" max:"64" doc:"With parent: for how many of its rows the source is read at once."`
	Transforms  []*setting.Value      `json:"transforms" example:"[{type: drop, columns: [notes]}]" doc:"Its own, after the pipeline's."`
}

// sourceKeys is what an entry of sources takes beside its connector's settings, and sinkKeys one of sinks.
type sourceKeys struct {
	ID         string           `json:"id" required:"true" maxbytes:"64" example:"shop" doc:"Names it. Letters, digits, _ and -."`
	Transforms []*setting.Value `json:"transforms" example:"[{type: drop, columns: [notes]}]" doc:"Its own. Rows pass a source's transforms, the pipeline's, then a sink's."`
}

type sinkKeys struct {
	sourceKeys
	From []string `json:"from" example:"[shop]" doc:"The ids of the sources that it gets. By default all."`
}

type param struct {
	Type        string         `json:"type" default:"string" enum:"string,int,float,bool" doc:"What the value must be."`
	Required    bool           `json:"required" default:"false" doc:"A run must supply it, whether or not it is used."`
	Default     *setting.Value `json:"default" example:"0" doc:"The value when a run supplies none."`
	Secret      bool           `json:"secret" default:"false" doc:"The value is never shown or stored."`
	Values      []string       `json:"values" example:"[eu, us]" doc:"The only values allowed."`
	Description string         `json:"description" maxbytes:"8192" clamp:"true" example:"The least amount" doc:"What the param is for."`
}

// stepKeys is what every transform takes beside its own settings.
type stepKeys struct {
	ID      string           `json:"id" maxbytes:"128" example:"paid-only" doc:"Names the transform in errors."`
	When    setting.Template `json:"when" role:"expression" example:"country == \"GB\"" formerly:"condition" doc:"An expression. Rows for which it does not hold pass by unchanged."`
	Workers int              `json:"workers" min:"1" max:"1024" clamp:"true" example:"1" doc:"The most batches that the transform works on at once. By default one for each core."`
}

// The field trees of the pipeline file's and the operator's own keys.
var (
	DocumentFields = sync.OnceValue(func() *setting.Field { return new(setting.Describe[document]()) })
	OperatorFields = sync.OnceValue(func() *setting.Field { return new(setting.Describe[operatorDocument]()) })
	TermsFields    = sync.OnceValue(func() *setting.Field { return new(setting.Describe[trust.Terms]()) })
	ScheduleFields = sync.OnceValue(func() *setting.Field { return new(setting.Describe[schedule.Cron]()) })
	SourceFields   = sync.OnceValue(func() *setting.Field { return new(setting.Describe[sourceKeys]()) })
	SinkFields     = sync.OnceValue(func() *setting.Field { return new(setting.Describe[sinkKeys]()) })
	StepFields     = sync.OnceValue(func() *setting.Field { return new(setting.Describe[stepKeys]()) })
)

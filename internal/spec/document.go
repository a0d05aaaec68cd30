package spec

import (
	"sync"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/schedule"
	"github.com/penstock-io/penstock/internal/trust"
)

// document is the top of a pipeline file.
type document struct {
	Name        string               `json:"name" required:"true" maxbytes:"128" example:"orders" formerly:"id" doc:"Names the pipeline in its runs, and says which files are its own. Letters, digits, spaces and _ - ."`
	Description string               `json:"description" maxbytes:"8192" clamp:"true" example:"Paid orders" doc:"What the pipeline is for."`
	Status      string               `json:"status" enum:"running,stopped" default:"running" doc:"The state to leave the pipeline in once it is deployed. A single run ignores it."`
	Schedule    *setting.Value       `json:"schedule" example:"\"*/5 * * * *\"" doc:"When a deployed pipeline runs: a cron expression in UTC, or cron and timezone. Without it, it follows its source. A single run ignores it."`
	Params      setting.Pairs[param] `json:"params" example:"{floor: {type: int, default: 0}}" doc:"Values that each run may supply, used as ${param.NAME}."`
	Source      *setting.Value       `json:"source" required:"true" example:"{type: file, path: in.csv}" formerly:"input,from" doc:"Where rows come from: a connector's type or a connection, with its settings beside it."`
	Transforms  []*setting.Value     `json:"transforms" example:"[{type: filter, where: amount > 0}]" formerly:"processors,steps" doc:"What is done to the rows, in order: each a transform's type, with its settings beside it."`
	Sink        *setting.Value       `json:"sink" required:"true" example:"{type: file, path: out.jsonl}" formerly:"destination,output,target,to" doc:"Where rows go: a connector's type or a connection, with its settings beside it."`
	DLQ         *dlqKeys             `json:"dlq" example:"{max: 100}" doc:"Keeps the rows that cannot be read, transformed or written as dead letters. Without it the first one fails its stream."`
	Retry       engine.Retry         `json:"retry" example:"{attempts: 20}" doc:"How long a run outlasts a passing failure, such as a lost connection."`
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
	StepFields     = sync.OnceValue(func() *setting.Field { return new(setting.Describe[stepKeys]()) })
)

package conduit

import (
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/dialect"
)

type dlqKeys struct {
	Plugin    string         `json:"plugin" default:"builtin:log"`
	Settings  *setting.Value `json:"settings"`
	Window    int64          `json:"window-size" default:"1" min:"0"`
	Threshold int64          `json:"window-nack-threshold" min:"0"`
}

// deadLetters is nil where the first bad record stops the pipeline.
func (p *pipeline) deadLetters() *setting.Value {
	at := p.at("dead-letter-queue")
	if !at.given() {
		return nil
	}
	keys, threshold := structure[dlqKeys](at, "plugin", "window-size", "window-nack-threshold"), at.at("window-nack-threshold")
	to := &connector{node: at, plugin: at.at("plugin").plugin(keys.Plugin), settings: at.at("settings")}
	o := to.outlet([]arrival{{}})
	switch {
	case keys.Window > 0 && keys.Threshold >= keys.Window:
		threshold.invalid("window-nack-threshold must be below window-size, which is %d", keys.Window).Suggest("Lower it, or set window-size to 0 for no limit.")
		return nil
	case o == nil || (keys.Window > 0 && keys.Threshold == 0):
		return nil
	}
	if to.plugin != "log" {
		at.at("plugin").differs("a dead letter is written as a row with its code, message and record, not as an OpenCDC record").Suggest("Have its readers take those columns.")
	}
	if format := to.settings.at("sdk.record.format"); format.written() == "template" {
		format.unsupported("dead letters cannot be written by a template").Suggest("Remove sdk.record.format.")
	}
	queue := at.block().Set("max", at.count(dialect.MostDeadLetters))
	if keys.Window > 0 {
		queue.Set("window", at.block().Set("rows", at.at("window-size").count(keys.Window)).Set("max", threshold.count(keys.Threshold)).Value)
	}
	return queue.Set("sink", o.sink.Value).Value
}
